"""One job over several processes or hosts."""

import ipaddress
import socket

import jax
import numpy as np
from jax.experimental import multihost_utils
from ml_collections import ConfigDict

from nfr_jax.common.errors import InputError


def join(settings: ConfigDict) -> None:
    """Joins the processes of `config.distributed`, if any. Call it before JAX finds its devices."""
    if settings.coordinator == "auto":
        jax.distributed.initialize()
    elif not 0 <= settings.process < settings.processes:
        raise InputError(f"distributed.process must be from 0 to {settings.processes - 1}.")
    elif settings.processes > 1:
        if not settings.coordinator:
            raise InputError("Several processes need config.distributed.coordinator=HOST:PORT.")
        _check_reachable(settings.coordinator)
        jax.distributed.initialize(
            settings.coordinator,
            settings.processes,
            settings.process,
            # JAX would otherwise listen on every interface.
            coordinator_bind_address=settings.coordinator,
            cluster_detection_method="deactivate",
        )


def _check_reachable(coordinator: str) -> None:
    """Refuses a host name that resolves to a loopback address, where no other host could join.

    Debian resolves a host's own name in that way.
    """
    name = coordinator.rpartition(":")[0].strip("[]")
    try:
        addresses = {str(found[4][0]) for found in socket.getaddrinfo(name, None)}
    except socket.gaierror as error:
        raise InputError(f"Cannot find the coordinator {name!r}: {error.strerror}.") from None
    loopback = any(ipaddress.ip_address(address).is_loopback for address in addresses)
    if loopback and name not in ("localhost", *addresses):
        raise InputError(
            f"Here {name} is a loopback address, which other hosts cannot reach. Give the "
            "coordinator's IP address, or 127.0.0.1 if all processes are on this host."
        )


def gathered(array: np.ndarray) -> np.ndarray:
    """Every process's `array`, stacked. It is sent as bytes, since JAX would cut int64 to int32."""
    copies = multihost_utils.process_allgather(np.ascontiguousarray(array).view(np.uint8))
    return np.ascontiguousarray(copies).view(array.dtype)
