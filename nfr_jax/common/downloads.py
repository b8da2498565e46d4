"""The user's cache folder, and downloads that are verified by checksum."""

import bz2
import hashlib
import os
import shutil
import sys
import tempfile
from pathlib import Path

import platformdirs

from nfr_jax.common.errors import InputError, brief


def cache_folder(name: str) -> Path:
    """Creates and returns the private folder `name`, under $NFR_CACHE or the platform's cache."""
    folder = Path(os.environ.get("NFR_CACHE") or platformdirs.user_cache_dir("nfr-jax"), name)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot make the cache folder {folder}: {brief(error)}. Name another in NFR_CACHE."
        ) from None
    return folder.absolute()


def file_digest(path: Path) -> str:
    """SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def download(url: str, name: str, sha256: str, advice: str) -> Path:
    """The path of the cached file `name`, which is downloaded if it is absent or damaged.

    A URL that ends in .bz2 is unpacked, and `sha256` is that of the unpacked file. If the
    download fails, `advice` is appended to the error message.
    """
    path = cache_folder("downloads") / name
    if path.is_file() and file_digest(path) == sha256:
        return path
    import pooch  # slow to import, and needed once

    fetch = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=30)

    def fetch_and_unpack(url: str, output: str, _: object) -> None:
        with tempfile.TemporaryFile() as packed, Path(output).open("wb") as file:
            fetch(url, packed, None)
            packed.seek(0)
            shutil.copyfileobj(bz2.BZ2File(packed), file)

    downloader = fetch_and_unpack if url.endswith(".bz2") else fetch
    try:
        pooch.retrieve(url, f"sha256:{sha256}", name, path.parent, downloader=downloader)
    except (OSError, EOFError, ValueError) as error:
        cause = "it has the wrong checksum" if "SHA256" in str(error) else brief(error)
        raise InputError(f"Cannot download {url}: {cause}.\n{advice}") from None
    return path
