"""What a result was computed with."""

import json
import platform
from importlib import metadata
from typing import Any

import jax
from ml_collections import ConfigDict

from nfr_jax.data.dataset import Dataset
from nfr_jax.experiments.results import DataFacts
from nfr_jax.version import __version__

LIBRARIES = ("jax", "jaxlib", "flax", "optax", "numpy", "scipy", "scikit-learn", "scikit-optimize")


def versions() -> dict[str, str]:
    """The versions of Python, this package and the libraries that affect results."""
    own = {"python": platform.python_version(), "nfr-jax": __version__}
    return own | {name: metadata.version(name) for name in LIBRARIES}


def device() -> str:
    """The devices that JAX computes on, in words."""
    return f"{jax.device_count()} × {jax.local_devices()[0].device_kind}"


def header(kind: str, config: ConfigDict, data: Dataset, **more_facts: Any) -> dict[str, Any]:
    """The fields of `Results`, which every kind of run has."""
    facts = DataFacts(
        samples=len(data),
        subjects=len(set(data.subjects.tolist())),
        width=data.width,
        sha256=data.digest(),
        extractor=data.extractor,
        failures=data.failures,
        notes=tuple(note for note in (config.data.note, *data.notes) if note),
        **more_facts,
    )
    text = json.dumps(config.to_dict(), default=_name)
    return {
        "kind": kind,
        "config": json.loads(text),
        "versions": versions(),
        "device": device(),
        "data": facts,
    }


def _name(value: Any) -> str:
    """A method may be a class or a file, and an attacker a function."""
    return getattr(value, "__name__", None) or getattr(value, "name", type(value).__name__)
