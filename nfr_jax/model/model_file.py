"""The model file: an `.npz` of arrays, with a JSON header and a checksum."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

import jax
import numpy as np

from nfr_jax.common.atomic import MODEL_MARK, PathLike
from nfr_jax.common.errors import InputError
from nfr_jax.data.files.npz import read_arrays, write_arrays
from nfr_jax.model.params import ReadOnlyDict, flattened, frozen, path_name

FORMAT_VERSION = 2
PROFILE = "nfr_jax_profile/"  # starts the names of the profile's arrays
MARKS = "nfr_jax_marks"


class Extras(NamedTuple):
    """What the package keeps with a model, and no method needs.

    Attributes:
        profile: statistics of its training embeddings, used to detect those of another face model.
        marks: a checksum of each training row, by which an audit leaves those people out.
        secret: part of the input from which a gallery's encryption key is derived.
        outside: the name of its class, if that is not in `nfr_jax.methods`.
    """

    profile: Mapping[str, np.ndarray] = ReadOnlyDict()
    marks: np.ndarray = np.zeros(0, np.uint32)
    secret: str = ""
    outside: str = ""


def digest(header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> str:
    """SHA-256 of a header and its arrays, with their names, types and shapes."""
    forms = {name: [array.dtype.str, array.shape] for name, array in arrays.items()}
    total = hashlib.sha256(json.dumps([header, forms], sort_keys=True).encode())
    for name in sorted(arrays):
        total.update(arrays[name].tobytes())
    return total.hexdigest()


def fingerprint(model: Any) -> str:
    """A digest of everything that determines templates: method, options, width and arrays."""
    identity = {"method": model.method, "options": model.options, "width": model.width}
    return digest(identity, flattened(model.params))


def as_stored(fields: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """A model's fields apart from its parameters, as a JSON header and arrays."""
    header = {**fields, **fields["extras"]._asdict()}
    header.pop("params", None)
    del header["extras"]
    arrays = {PROFILE + name: array for name, array in header.pop("profile").items()}
    return header, arrays | {MARKS: header.pop("marks")}


def write(path: PathLike, fields: Mapping[str, Any]) -> None:
    """Writes a model's fields to `path`, replacing any file there atomically."""
    header, arrays = as_stored(fields)
    header["outline"] = _outline(fields["params"])
    arrays |= flattened(fields["params"])
    text = json.dumps({"format": FORMAT_VERSION, "sha256": digest(header, arrays), "model": header})
    write_arrays(Path(path).expanduser(), {MODEL_MARK: np.array(text), **arrays})


def read(path: PathLike, stream: IO[bytes] | None = None) -> dict[str, Any]:
    """The fields that `write` was given."""
    arrays = read_arrays(Path(path).expanduser(), stream)
    try:
        envelope = json.loads(str(arrays.pop(MODEL_MARK)))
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
    if envelope["format"] == 1:  # its parameters are flat, and it has no extras
        return fields | {"params": arrays, "extras": Extras()}
    profile = {name[len(PROFILE) :]: arrays[name] for name in arrays if name.startswith(PROFILE)}
    marks = arrays.get(MARKS, Extras().marks)
    extras = Extras(frozen(profile), marks, fields.pop("secret"), fields.pop("outside"))
    nesting = _nesting(fields.pop("outline"))
    params = jax.tree.map_with_path(lambda path, _: arrays[path_name(path)], nesting)
    return fields | {"params": params, "extras": extras}


def _outline(node: Any) -> Any:
    """The nesting without its arrays, in a form that JSON keeps."""
    if isinstance(node, Mapping):
        return {"dict": [[key, _outline(child)] for key, child in node.items()]}
    if type(node) in (list, tuple):
        return {type(node).__name__: list(map(_outline, node))}
    return None if node is None else "array"


def _nesting(outline: Any) -> Any:
    """Undoes `_outline`, with the text "array" in place of each array."""
    if not isinstance(outline, dict):
        return outline
    ((kind, children),) = outline.items()
    if kind == "dict":
        return {key: _nesting(child) for key, child in children}
    return (tuple if kind == "tuple" else list)(map(_nesting, children))
