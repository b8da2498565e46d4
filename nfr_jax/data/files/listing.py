"""Lists the files of a folder or an archive, and reads them without extracting them to a folder."""

import contextlib
import dataclasses
import errno
import gzip
import hashlib
import io
import os
import posixpath
import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from nfr_jax.common.atomic import atomic_write
from nfr_jax.common.downloads import cache_folder
from nfr_jax.common.errors import InputError, reading
from nfr_jax.common.limits import MAX_PHOTO, check_size

ARCHIVE = re.compile(r"(.*?)\.(tar|tgz|tar\.gz|zip)", re.IGNORECASE)
IMAGE_NAME = re.compile(
    r".*\.(jpe?g|jfif|jp2|png|bmp|gif|tiff?|webp|avif|hei[cf]|p[pgn]m(\.bz2)?)", re.IGNORECASE
)
_MAX_LINKS = 40


@dataclasses.dataclass(frozen=True)
class Entry:
    """A file, or a byte range of an uncompressed tar file."""

    name: str  # with forward slashes, relative to what was listed
    file: str  # "" if its archive does not hold its bytes
    offset: int = 0
    size: int = -1  # -1 is the whole file
    fault: str = ""  # if set, why files may be missing here; the entry is then not a file

    def __post_init__(self) -> None:  # Escape any bytes of the name that are not UTF-8.
        object.__setattr__(self, "name", self.name.encode(errors="backslashreplace").decode())

    def read(self) -> bytes:
        """The bytes. Raises `OSError` for anything but a regular file of up to `MAX_PHOTO`."""
        if not self.file:
            raise OSError(errno.ENOENT, "it is damaged, too large or a broken link in its archive")
        status = Path(self.file).stat()
        if not stat.S_ISREG(status.st_mode):  # Opening a pipe would wait for ever.
            raise OSError(errno.EINVAL, "it is not a regular file")
        if (size := self.size if self.size >= 0 else status.st_size) > MAX_PHOTO:
            raise OSError(errno.EFBIG, f"it is over the limit of {MAX_PHOTO // 2**20} MiB")
        with Path(self.file).open("rb") as file:
            file.seek(self.offset)
            return file.read(size)

    def text(self) -> str:
        with reading(Path(self.file), "text"):
            return self.read().decode("utf-8-sig")

    @property
    def is_image(self) -> bool:
        return not self.fault and bool(IMAGE_NAME.fullmatch(self.name))


def list_files(path: Path, archives: str = "") -> list[Entry]:
    """The visible files under a folder or in an archive, in the order of their names.

    Args:
        path: a folder or an archive. An absent one has no files.
        archives: a pattern. Archives at the top of the folder whose stem matches are listed too,
            unless a folder with the same stem exists.
    """
    if not path.is_dir():
        entries = _members(path) if path.exists() else []
        return _unwrapped(sorted(entries, key=lambda entry: entry.name))
    entries = list(walk(path.absolute()))
    for entry in tuple(entries):
        match = ARCHIVE.fullmatch(entry.name)
        if match and re.fullmatch(archives, match[1]) and not (path / match[1]).is_dir():
            entries += _members(Path(entry.file))
    return sorted(entries, key=lambda entry: entry.name)


def listing_notes(files: list[Entry]) -> tuple[str, ...]:
    """A sentence for each place that could not be listed in full."""
    return tuple(f"{entry.name} {entry.fault}." for entry in files if entry.fault)


def stamp(*files: str) -> str:
    """A digest that changes whenever one of `files` does."""
    digest = hashlib.sha256()
    for file in files:
        state = None
        with contextlib.suppress(OSError):
            status = Path(file).stat()
            state = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        digest.update(ascii((file, state)).encode())
    return digest.hexdigest()[:16]


def slot(path: Path) -> str:
    """A short hash of the absolute `path`, which names its files in the cache."""
    return hashlib.sha256(os.fsencode(path.absolute())).hexdigest()[:16]


def _visible(name: str) -> bool:
    return not any(part.startswith((".", "__MACOSX", "@eaDir")) for part in name.split("/"))


def walk(folder: Path, prefix: str = "", above: frozenset[Path] = frozenset()) -> Iterator[Entry]:
    """The visible files under a folder. It follows links, except back to a folder above."""
    if (real := folder.resolve()) in above:
        return
    try:
        with os.scandir(folder) as scan:
            children = [child for child in scan if _visible(child.name)]
    except OSError as error:
        if not prefix:
            raise InputError(f"Cannot list {folder}: {error.strerror}.") from None
        yield Entry(prefix, str(folder), fault=f"cannot be listed: {error.strerror}")
        return
    for child in children:
        name, linked = prefix + child.name, child.is_symlink()
        # Unlike the entry's own tests, these are false for a loop of links, and never raise.
        if os.path.isdir(child) if linked else child.is_dir():  # noqa: PTH112
            yield from walk(Path(child.path), f"{name}/", above | {real})
        elif linked and not os.path.exists(child) and not IMAGE_NAME.fullmatch(name):  # noqa: PTH110
            yield Entry(name, child.path, fault="is a link that leads nowhere")
        else:
            yield Entry(name, child.path)


def _members(path: Path) -> list[Entry]:
    with reading(path, "an archive"):
        if not ARCHIVE.fullmatch(path.name):
            raise InputError(f"{path} is neither a folder nor a .tar, .tgz, .tar.gz or .zip file.")
        tar = path.absolute() if path.suffix.lower() == ".tar" else _as_plain_tar(path)
        members: dict[str, tarfile.TarInfo] = {}
        with tar.open("rb") as file, tarfile.open(fileobj=file, mode="r:") as archive:
            with contextlib.suppress(tarfile.ReadError):
                for member in archive:
                    members[_inside(member.name)] = member
            file.seek(archive.offset)  # A whole tar ends in zeros. tarfile does not check.
            is_whole = file.read(tarfile.BLOCKSIZE) == bytes(tarfile.BLOCKSIZE)
        end = tar.stat().st_size
    entries = []
    for name in (name for name, member in members.items() if _visible(name) and not member.isdir()):
        if (held := _followed(name, members)) and held.offset_data + held.size <= end:
            entries.append(Entry(name, str(tar), held.offset_data, held.size))
        else:
            fault = "" if IMAGE_NAME.fullmatch(name) else f"is not a whole file in {path.name}"
            entries.append(Entry(name, "", fault=fault))
    cut = f"is cut short or damaged after {len(entries):,} files; any later ones are missing"
    return entries if is_whole else [*entries, Entry(path.name, str(tar), fault=cut)]


def _inside(name: str) -> str:
    """A member's name from the top of its archive."""
    return posixpath.normpath(f"/{name.lstrip('/')}")[1:]


def _followed(name: str, members: dict[str, tarfile.TarInfo]) -> tarfile.TarInfo | None:
    """The regular member that `name` is or links to. A link never leads out of the archive."""
    for _ in range(_MAX_LINKS):
        if not (member := members.get(name)) or member.isfile():
            return member
        folder = posixpath.dirname(name) if member.issym() else ""
        name = _inside(posixpath.join(folder, member.linkname))
    return None


def _unwrapped(entries: list[Entry]) -> list[Entry]:
    """Strips the top folder from the names, if it is the only one and has subfolders."""
    names = [entry.name.split("/", 1) for entry in entries if not entry.fault]
    if len({parts[0] for parts in names}) != 1 or not any("/" in parts[-1] for parts in names):
        return entries
    return [dataclasses.replace(entry, name=entry.name.split("/", 1)[-1]) for entry in entries]


def _as_plain_tar(path: Path) -> Path:
    """A cached, uncompressed tar copy of an archive, which allows seeking.

    Members are never extracted under their own names, so a malicious path cannot write elsewhere.
    """
    tar = cache_folder("archives") / f"{slot(path)}-{stamp(str(path.absolute()))}.tar"
    if not tar.exists():
        for outdated in tar.parent.glob(f"{slot(path)}-*.tar"):
            outdated.unlink(missing_ok=True)
        with atomic_write(tar) as file:
            (_repack_zip if path.suffix.lower() == ".zip" else _gunzip)(path, file)
    return tar


def _gunzip(path: Path, output: IO[bytes]) -> None:
    # A truncated file gives a truncated tar, which `_members` reports.
    with gzip.open(path) as packed, contextlib.suppress(EOFError):
        while block := packed.read1(2**20):
            output.write(block)
            check_size(path, size=output.tell())


def _repack_zip(path: Path, output: IO[bytes]) -> None:
    with zipfile.ZipFile(path) as packed, tarfile.open(fileobj=output, mode="w") as tar:
        check_size(path, size=sum(member.file_size for member in packed.infolist()))
        for member in packed.infolist():
            if not member.is_dir():
                header, content = tarfile.TarInfo(member.filename), _unzipped(packed, member)
                if content is None or stat.S_ISLNK(member.external_attr >> 16):
                    header.type, header.linkname = tarfile.SYMTYPE, os.fsdecode(content or b"/")
                    content = b""
                header.size = len(content)
                tar.addfile(header, io.BytesIO(content))


def _unzipped(packed: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes | None:
    """The member's bytes, or None if it is damaged or too large. It is then listed as missing."""
    try:
        return packed.read(member) if member.file_size <= MAX_PHOTO else None
    except (zipfile.BadZipFile, zlib.error, EOFError):
        return None
