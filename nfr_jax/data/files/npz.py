"""NumPy files, read without pickle and without trusting their headers."""

import io
import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy
from numpy.typing import ArrayLike

from nfr_jax.common.atomic import PathLike, atomic_write
from nfr_jax.common.errors import InputError, parsing, reading
from nfr_jax.common.limits import check_size
from nfr_jax.data.dataset import MAX_WIDTH
from nfr_jax.data.files.columns import ROLES


def read_arrays(path: PathLike, stream: IO[bytes] | None = None) -> dict[str, np.ndarray]:
    """Every array of an .npz file, by name. With a `stream` to read, `path` is only its name."""
    path, guard = Path(path), parsing if stream else reading
    with (
        guard(path, "an .npz file"),
        zipfile.ZipFile(io.BytesIO(stream.read()) if stream else path) as archive,
    ):
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        check_size(path, size=sum(member.file_size for member in members))
        arrays = {}
        for member in members:
            name = member.filename.removesuffix(".npy")
            with archive.open(member) as file:
                arrays[name] = _read_checked(file, member.file_size, path, name)
        return arrays


def read_array(path: PathLike) -> np.ndarray:
    """The array of an .npy file."""
    path = Path(path)
    with reading(path, "an .npy file"), path.open("rb") as file:
        return _read_checked(file, path.stat().st_size, path, path.stem)


def write_arrays(path: PathLike, arrays: Mapping[str, ArrayLike]) -> None:
    """Writes an .npz file atomically. Unlike `np.savez`, it accepts any array name."""
    try:
        with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
            for name, values in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    npy.write_array(member, np.asarray(values), allow_pickle=False)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def _read_checked(file: IO[bytes], stored: int, path: Path, name: str) -> np.ndarray:
    major, _ = npy.read_magic(file)
    read_header = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise InputError(
            f"{path}: {name!r} holds pickled Python objects, which are never loaded. "
            "Save text with .astype(str) and embeddings with np.stack."
        )
    size = math.prod(shape) * max(dtype.itemsize, 1)
    as_floats = 4 * math.prod(shape) if len(shape) > 1 else 0
    check_size(path, size=max(size, as_floats), rows=shape[0] if shape else 0)
    is_embeddings = path.suffix.lower() == ".npy" or name.lower() in ROLES["embedding"]
    if is_embeddings and shape and shape[-1] > MAX_WIDTH:
        raise InputError(f"{path} has {shape[-1]:,} values per row; the limit is {MAX_WIDTH:,}.")
    if dtype.itemsize and size > stored - file.tell():
        raise InputError(f"{path} is cut short: {name!r} claims shape {shape} in {stored:,} bytes.")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)
