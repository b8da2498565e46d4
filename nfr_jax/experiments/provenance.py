"""What a result was computed with."""

import json
import platform
from collections.abc import Sequence
from importlib import metadata

import jax
from ml_collections import ConfigDict

from nfr_jax.data.dataset import Dataset
from nfr_jax.experiments.results import DataFacts, Results
from nfr_jax.version import __version__

LIBRARIES = ("jax", "jaxlib", "flax", "optax", "numpy", "scipy", "scikit-learn", "scikit-optimize")


def versions() -> dict[str, str]:
    """The versions of Python, this package and the libraries that affect results."""
    own = {"python": platform.python_version(), "nfr-jax": __version__}
    return own | {name: metadata.version(name) for name in LIBRARIES}


def device() -> str:
    """The devices that JAX computes on, in words."""
    return f"{jax.device_count()} × {jax.local_devices()[0].device_kind}"


def header(kind: str, config: ConfigDict, data: Dataset, notes: Sequence[str] = ()) -> Results:
    """The part of `results.json` that every kind of run has. `notes` replace the data's own."""
    facts = DataFacts(
        samples=len(data),
        subjects=len(set(data.subjects.tolist())),
        width=data.embeddings.shape[1],
        sha256=data.digest(),
        extractor=data.extractor,
        failures=data.failures,
        notes=tuple(note for note in (config.data.note, *(notes or data.notes)) if note),
    )
    settings = json.loads(json.dumps(config.to_dict(), default=str))  # a method may be a class
    return Results(kind, settings, versions(), device(), facts)
