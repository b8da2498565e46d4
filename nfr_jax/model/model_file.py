"""The model file: an `.npz` of arrays, with a JSON header and a checksum."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from nfr_jax.atomic import PathLike
from nfr_jax.data.files.npz import read_arrays, write_arrays
from nfr_jax.errors import InputError
from nfr_jax.model import trees

FORMAT_VERSION = 2
HEADER = "nfr_jax_model"
PROFILE = "nfr_jax_profile/"  # starts the names of the arrays that are not parameters


def digest(header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> str:
    """SHA-256 of a header and its arrays, with their names, types and shapes."""
    forms = {name: [array.dtype.str, array.shape] for name, array in arrays.items()}
    total = hashlib.sha256(json.dumps([header, forms], sort_keys=True).encode())
    for name in sorted(arrays):
        total.update(arrays[name].tobytes())
    return total.hexdigest()


def write(path: PathLike, fields: Mapping[str, Any]) -> None:
    """Writes a model's fields to `path`, replacing any file there atomically."""
    header = dict(fields)
    params, profile = header.pop("params"), header.pop("profile")
    header["outline"] = trees.outline(params)
    arrays = trees.flattened(params) | {PROFILE + name: array for name, array in profile.items()}
    text = json.dumps({"format": FORMAT_VERSION, "sha256": digest(header, arrays), "model": header})
    write_arrays(Path(path).expanduser(), {HEADER: np.array(text), **arrays})


def read(path: PathLike) -> dict[str, Any]:
    """The fields that `write` was given."""
    arrays = read_arrays(Path(path).expanduser())
    try:
        envelope = json.loads(str(arrays.pop(HEADER)))
        newer = envelope["format"] > FORMAT_VERSION
        whole = newer or envelope["sha256"] == digest(envelope["model"], arrays)
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{path} is not a model file.") from None
    if newer:
        raise InputError(
            f"{path} has model format {envelope['format']}, newer than this release's "
            f"{FORMAT_VERSION}. Upgrade nfr-jax."
        )
    if not whole:
        raise InputError(f"{path} is damaged: its checksum does not match.")
    fields = envelope["model"]
    if envelope["format"] == 1:  # its parameters are flat, and it has no other arrays
        return fields | {"params": arrays}
    profile = {name[len(PROFILE) :]: arrays[name] for name in arrays if name.startswith(PROFILE)}
    params = trees.nested(fields.pop("outline"), arrays)
    return fields | {"params": params, "profile": profile}
