"""What a result was computed with."""

import platform
from importlib import metadata
from typing import Any

import jax
from ml_collections import ConfigDict

from nfr_jax.data.dataset import Dataset
from nfr_jax.errors import InputError, unknown
from nfr_jax.version import __version__

LIBRARIES = ("jax", "jaxlib", "flax", "optax", "numpy", "scipy", "scikit-learn", "scikit-optimize")
PLATFORMS = ("cpu", "gpu", "tpu")


def versions() -> dict[str, str]:
    """Of Python, this package and the libraries that shape results."""
    own = {"python": platform.python_version(), "nfr-jax": __version__}
    return own | {name: metadata.version(name) for name in LIBRARIES}


def select_platform(name: str) -> None:
    """Insists on a kind of device, if one is named. Call it before any other use of JAX."""
    if not name:
        return
    if name not in PLATFORMS:
        raise unknown("platform", name, PLATFORMS)
    if name == "cpu":
        jax.config.update("jax_platforms", "cpu")
    elif jax.default_backend() != name:
        raise InputError(f"No {name} was found. Install JAX for it, or leave config.platform out.")


def device() -> str:
    """The devices that JAX computes on, in words."""
    return f"{jax.device_count()} × {jax.local_devices()[0].device_kind}"


def header(kind: str, config: ConfigDict, data: Dataset) -> dict[str, Any]:
    """The part of `results.json` that every kind of run has."""
    return {
        "kind": kind,
        "config": config.to_dict(),
        "versions": versions(),
        "device": device(),
        "data": {
            "samples": len(data),
            "subjects": len(set(data.subjects.tolist())),
            "width": data.embeddings.shape[1],
            "sha256": data.digest(),
            "extractor": data.extractor,
            "failures": data.failures,
            "notes": [note for note in (config.data.note, *data.notes) if note],
        },
    }
