"""Atomic file writes, with guards against overwriting a model, a gallery or an input."""

import contextlib
import os
import uuid
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from nfr_jax.common.errors import InputError
from nfr_jax.common.sqlite_files import is_gallery

PathLike = str | os.PathLike[str]

MODEL_MARK = "nfr_jax_model"  # the name of the array that holds a model's header


def check_output(output: PathLike, *inputs: PathLike | None, replace_model: bool = False) -> None:
    """Raises `InputError` if writing `output` would replace a gallery, a model or an input.

    Links are followed, and inputs that are "" or None are ignored. Call this before a long
    computation: `atomic_write` also guards models and galleries, but only once the file is written.
    """
    path = Path(output).expanduser()
    if is_gallery(path) or is_gallery(Path(str(path).removesuffix("-journal"))):
        raise _refusal(path, "belongs to a gallery")
    if not replace_model and _is_model(path):
        raise _refusal(path, "is a model")
    for source in (Path(name).expanduser() for name in inputs if name):
        if path.exists() and source.exists() and _is_read_from(path, source):
            raise _refusal(path, "is an input of this command")


@contextlib.contextmanager
def atomic_write(path: PathLike, *, private: bool = True) -> Iterator[IO[bytes]]:
    """Like `atomic_path`, but yields the temporary file opened for binary writing."""
    with atomic_path(path, private=private) as partial, partial.open("wb") as file:
        yield file


@contextlib.contextmanager
def atomic_path(path: PathLike, *, private: bool = True) -> Iterator[Path]:
    """Yields the path of an empty temporary file, and moves that file to `path` on success.

    It never replaces a gallery, and it replaces a model only if it is a model itself.

    Args:
        path: the destination. Missing folders are made.
        private: whether only its owner may read it.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.touch(0o600 if private else 0o666, exist_ok=False)
        yield partial
        _flush(partial, os.O_RDWR)
        check_output(path, replace_model=_is_model(partial))
        partial.replace(path)
        with contextlib.suppress(OSError):  # Windows and some shares cannot flush a folder
            _flush(path.parent, os.O_RDONLY)
    except OSError as error:
        if error.errno and error.filename in (None, partial, str(partial)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        partial.unlink(missing_ok=True)


def _flush(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _is_model(path: Path) -> bool:
    if path.is_file():
        with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            return f"{MODEL_MARK}.npy" in archive.namelist()
    return False


def _is_read_from(path: Path, source: Path) -> bool:
    """Whether `path` is `source`, or a file inside that folder.

    An .npz file inside the folder does not count, since it may be an earlier output of `embed`.
    """
    inside = source.resolve() in path.resolve().parents
    return path.samefile(source) or (inside and path.is_file() and path.suffix != ".npz")


def _refusal(path: Path, reason: str) -> InputError:
    return InputError(f"{path} {reason}, so it is not overwritten. Choose another name.", "exists")
