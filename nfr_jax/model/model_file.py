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

FORMAT_VERSION = 1
HEADER = "nfr_jax_model"


def digest(header: Mapping[str, Any], params: Mapping[str, np.ndarray]) -> str:
    """SHA-256 of a header and its arrays, with their names, types and shapes."""
    forms = {name: [array.dtype.str, array.shape] for name, array in params.items()}
    total = hashlib.sha256(json.dumps([header, forms], sort_keys=True).encode())
    for name in sorted(params):
        total.update(params[name].tobytes())
    return total.hexdigest()


def write(path: PathLike, header: Mapping[str, Any], params: Mapping[str, np.ndarray]) -> None:
    """Replaces `path` with a whole model file."""
    text = json.dumps({"format": FORMAT_VERSION, "sha256": digest(header, params), "model": header})
    write_arrays(Path(path).expanduser(), {HEADER: np.array(text), **params})


def read(path: PathLike) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header and arrays that `write` was given."""
    params = read_arrays(Path(path).expanduser())
    try:
        envelope = json.loads(str(params.pop(HEADER)))
        newer = envelope["format"] > FORMAT_VERSION
        whole = newer or envelope["sha256"] == digest(envelope["model"], params)
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{path} is not a model file.") from None
    if newer:
        raise InputError(
            f"{path} has model format {envelope['format']}, newer than this release's "
            f"{FORMAT_VERSION}. Upgrade nfr-jax."
        )
    if not whole:
        raise InputError(f"{path} is damaged: its checksum does not match.")
    return envelope["model"], params
