"""Files of named arrays: NumPy's, MATLAB's, HDF5 and safetensors. None is unpickled."""

from pathlib import Path
from typing import Any

import numpy as np

from nfr_jax.common.errors import InputError
from nfr_jax.common.limits import check_size
from nfr_jax.data.files.columns import NAME_IT, ROLES, Naming, as_cells, standard_names
from nfr_jax.data.files.listing import IMAGE_NAME
from nfr_jax.data.files.meaning import PARTS
from nfr_jax.data.files.npz import read_arrays

BY_ARRAY = "@array"


def _matlab(path: Path) -> dict[str, np.ndarray]:
    from scipy.io import loadmat, matlab

    if matlab.matfile_version(path)[0] == 2:
        raise InputError(f"{path} is of MATLAB's format 7.3. Save it again with the option -v7.")
    check_size(path, size=8 * sum(np.prod(shape) for _, shape, _ in matlab.whosmat(path)))
    found = loadmat(path, simplify_cells=True)
    return {name: np.array(found[name]) for name in found if not name.startswith("__")}


def _hdf5(path: Path) -> dict[str, np.ndarray]:
    import h5py

    def keep(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and not (item.external or item.is_virtual):
            found[name] = item  # the other two kinds would read other files

    found: dict[str, Any] = {}
    with h5py.File(path) as file:
        file.visititems(keep)
        check_size(path, size=sum(item.nbytes for item in found.values()))
        texts = {name: item.asstr() for name, item in found.items() if item.dtype.kind in "OS"}
        return {name: np.array(item[()]) for name, item in (found | texts).items()}


def _safetensors(path: Path) -> dict[str, np.ndarray]:
    import ml_dtypes  # noqa: F401 (teaches NumPy bfloat16)
    from safetensors.numpy import load_file

    check_size(path, size=path.stat().st_size)
    return {
        n: a.astype(np.float32) if a.dtype.kind == "V" else a for n, a in load_file(path).items()
    }


READERS = {".npz": read_arrays, ".mat": _matlab, ".safetensors": _safetensors}
READERS |= dict.fromkeys((".h5", ".hdf5"), _hdf5)


def read_named(path: Path, naming: Naming) -> tuple:
    """The file's `Contents`, and notes on what is left out."""
    stored = READERS[path.suffix.lower()](path)
    arrays = dict(zip(standard_names(stored, path, naming), stored.values(), strict=True))
    shapes = {(array.dtype.kind, *array.shape[-1:]) for array in stored.values()}
    alike = len(shapes) == 1 and min(shapes)[0] == "f" and not arrays.keys() & ROLES.keys()
    keys = [name.removesuffix(".npy") for name in stored]
    many = len(keys) > 2 and not any(map(PARTS.fullmatch, keys))
    if naming.get("subject") == BY_ARRAY or (alike and many):
        rows = [array.reshape(-1, array.shape[-1]) for array in stored.values()]
        role = (
            "image" if all("/" in key or IMAGE_NAME.fullmatch(key) for key in keys) else "subject"
        )
        return np.vstack(rows), {role: as_cells(np.repeat(keys, list(map(len, rows))))}, keys, []
    matrices = [name for name, array in arrays.items() if array.ndim > 1 and array.shape[-1] > 1]
    if len(found := ["embedding"] if "embedding" in arrays else matrices or list(arrays)) != 1:
        each = f" If each is one person's, use --columns=subject={BY_ARRAY}." * alike
        raise InputError(f"{path} holds the arrays {str(keys)[:200]}. {NAME_IT}{each}")
    count, columns, notes = len(np.atleast_2d(values := arrays.pop(found[0]))), {}, []
    for name, array in ((name, array) for name, array in arrays.items() if name):
        one_for_all = array.size == 1 and name in ROLES and (name == "extractor" or not array.ndim)
        if one_for_all or array.shape in ((count,), (count, 1)):
            cells = as_cells(array.ravel())
            columns[name] = cells.repeat(count) if one_for_all and name != "extractor" else cells
        elif name in ROLES:
            raise InputError(f"{path}: {name!r} has shape {array.shape} for {count:,} embeddings.")
        else:
            notes.append(f"The array {name!r} of {path.name} is not one label per row; left out.")
    return values, columns, keys, notes
