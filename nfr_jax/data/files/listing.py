"""The files of a folder or an archive, which are read where they lie."""

import dataclasses
import gzip
import hashlib
import os
import posixpath
import re
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from nfr_jax.atomic import atomic_write
from nfr_jax.data.files.limits import check_size
from nfr_jax.downloads import cache_folder
from nfr_jax.errors import InputError, reading

ARCHIVE = re.compile(r"(.*?)\.(tar|tgz|tar\.gz|zip)", re.IGNORECASE)
IMAGE_NAME = re.compile(
    r".*\.(jpe?g|jfif|jp2|png|bmp|gif|tiff?|webp|avif|hei[cf]|p[pgn]m(\.bz2)?)", re.IGNORECASE
)


@dataclasses.dataclass(frozen=True)
class Entry:
    """A file, or a stretch of an uncompressed tar file."""

    name: str  # with forward slashes, relative to what was listed
    file: str
    offset: int = 0
    size: int = -1  # -1 is the whole file

    def __post_init__(self) -> None:  # A file's name need not be text; the name we show must be.
        object.__setattr__(self, "name", self.name.encode(errors="backslashreplace").decode())

    def read(self) -> bytes:
        with Path(self.file).open("rb") as file:
            file.seek(self.offset)
            return file.read(self.size)

    def text(self) -> str:
        with reading(Path(self.file), "text"):
            return self.read().decode("utf-8-sig")

    @property
    def is_image(self) -> bool:
        return bool(IMAGE_NAME.fullmatch(self.name))


def list_files(path: Path, archives: str = "") -> list[Entry]:
    """The visible files under a folder or in an archive, in the order of their names.

    Args:
        path: a folder or an archive. An absent one has no files.
        archives: a pattern. Archives at the top of the folder whose stem matches are listed too,
            unless they stand beside their unpacked folder.
    """
    if not path.is_dir():
        entries = _members(path) if path.exists() else []
        return _unwrapped(sorted(entries, key=lambda entry: entry.name))
    entries = list(_walk(path.absolute(), "", frozenset()))
    for entry in tuple(entries):
        match = ARCHIVE.fullmatch(entry.name)
        if match and re.fullmatch(archives, match[1]) and not (path / match[1]).is_dir():
            entries += _members(Path(entry.file))
    return sorted(entries, key=lambda entry: entry.name)


def stamp(*files: str) -> str:
    """A digest that changes whenever one of `files` does."""
    digest = hashlib.sha256()
    for file in files:
        status = Path(file).stat() if Path(file).exists() else None
        state = status and (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        digest.update(ascii((file, state)).encode())
    return digest.hexdigest()[:16]


def slot(path: Path) -> str:
    """A short name for what the cache keeps about `path`."""
    return hashlib.sha256(os.fsencode(path.absolute())).hexdigest()[:16]


def _visible(name: str) -> bool:
    return not any(part.startswith((".", "__MACOSX", "@eaDir")) for part in name.split("/"))


def _walk(folder: Path, prefix: str, above: frozenset[Path]) -> Iterator[Entry]:
    """Follows links, except one that leads back to a folder above."""
    if (real := folder.resolve()) in above:
        return
    try:
        with os.scandir(folder) as scan:
            children = [child for child in scan if _visible(child.name)]
    except OSError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}.") from None
    for child in children:
        if child.is_dir():
            yield from _walk(Path(child.path), f"{prefix}{child.name}/", above | {real})
        elif child.is_file() or child.is_symlink():
            yield Entry(prefix + child.name, child.path)


def _members(path: Path) -> list[Entry]:
    with reading(path, "an archive"):
        if not ARCHIVE.fullmatch(path.name):
            raise InputError(f"{path} is neither a folder nor a .tar, .tgz, .tar.gz or .zip file.")
        tar = path.absolute() if path.suffix.lower() == ".tar" else _as_plain_tar(path)
        with tarfile.open(tar, "r:") as archive:
            return [
                Entry(name, str(tar), member.offset_data, member.size)
                for member in archive
                if member.isfile() and _visible(name := posixpath.normpath(member.name))
            ]


def _unwrapped(entries: list[Entry]) -> list[Entry]:
    """Without the one folder that an archive may wrap around its other folders."""
    names = [entry.name.split("/", 1) for entry in entries]
    if len({parts[0] for parts in names}) != 1 or not any("/" in parts[-1] for parts in names):
        return entries
    pairs = zip(entries, names, strict=True)
    return [dataclasses.replace(entry, name=parts[-1]) for entry, parts in pairs]


def _as_plain_tar(path: Path) -> Path:
    """A cached copy that allows seeking. No member is ever written under its own name."""
    tar = cache_folder("archives") / f"{slot(path)}-{stamp(str(path.absolute()))}.tar"
    if not tar.exists():
        for outdated in tar.parent.glob(f"{slot(path)}-*.tar"):
            outdated.unlink(missing_ok=True)
        with atomic_write(tar) as file:
            (_repack_zip if path.suffix.lower() == ".zip" else _gunzip)(path, file)
    return tar


def _gunzip(path: Path, output: IO[bytes]) -> None:
    with gzip.open(path) as packed:
        while block := packed.read(2**20):
            output.write(block)
            check_size(path, size=output.tell())


def _repack_zip(path: Path, output: IO[bytes]) -> None:
    with zipfile.ZipFile(path) as packed, tarfile.open(fileobj=output, mode="w") as tar:
        check_size(path, size=sum(member.file_size for member in packed.infolist()))
        for member in packed.infolist():
            if not member.is_dir():
                header = tarfile.TarInfo(member.filename)
                header.size = member.file_size
                tar.addfile(header, packed.open(member))
