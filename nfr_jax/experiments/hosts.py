"""One job over several processes or hosts."""

import jax
import numpy as np
from jax.experimental import multihost_utils
from ml_collections import ConfigDict

from nfr_jax.errors import InputError


def join(settings: ConfigDict) -> None:
    """Joins the processes of `config.distributed`, if any. Call it before JAX finds its devices."""
    if settings.coordinator == "auto":
        jax.distributed.initialize()
    elif not 0 <= settings.process < settings.processes:
        raise InputError(f"distributed.process must be from 0 to {settings.processes - 1}.")
    elif settings.processes > 1:
        if not settings.coordinator:
            raise InputError("Several processes need config.distributed.coordinator=HOST:PORT.")
        jax.distributed.initialize(
            settings.coordinator,
            settings.processes,
            settings.process,
            # JAX would otherwise listen on every interface.
            coordinator_bind_address=settings.coordinator,
            cluster_detection_method="deactivate",
        )


def gathered(array: np.ndarray) -> np.ndarray:
    """Every process's `array`, stacked. It travels as bytes, since JAX would narrow an int64."""
    copies = multihost_utils.process_allgather(np.ascontiguousarray(array).view(np.uint8))
    return np.ascontiguousarray(copies).view(array.dtype)
