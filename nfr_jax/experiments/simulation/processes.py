"""One job over several processes or hosts."""

import ipaddress
import os
import socket
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from ml_collections import ConfigDict

from nfr_jax.common.errors import InputError


def join(settings: ConfigDict) -> None:
    """Joins the processes of `config.distributed`, if any. Call it before JAX finds its devices."""
    if settings.coordinator == "auto":
        # JAX's own detection would go on to listen on every interface, so it is called apart.
        from jax._src.clusters import ClusterEnv

        found = ClusterEnv.auto_detect_unset_distributed_params(None, None, None, None, None, 300)
        if not found[0]:
            raise InputError("coordinator=auto found no cluster. Give HOST:PORT of process 0.")
        _start(_reachable(found[0]), *found[1:])
    elif not 0 <= settings.process < settings.processes:
        raise InputError(f"distributed.process must be from 0 to {settings.processes - 1}.")
    elif settings.processes > 1:
        if not settings.coordinator:
            raise InputError("Several processes need config.distributed.coordinator=HOST:PORT.")
        if name := _loopback_name(settings.coordinator):
            raise InputError(
                f"Here {name} is a loopback address, which other hosts cannot reach. Give the "
                "coordinator's IP address, or 127.0.0.1 if all processes are on this host."
            )
        _start(settings.coordinator, settings.processes, settings.process)


def _start(coordinator: str, processes: Any, process: Any, devices: Any = None) -> None:
    jax.distributed.initialize(
        coordinator,
        processes,
        process,
        devices,
        coordinator_bind_address=coordinator,  # and on no other interface
        cluster_detection_method="deactivate",
    )


def _reachable(coordinator: str) -> str:
    """A cluster's `coordinator`, at the one address that the job's processes need."""
    port = coordinator.rpartition(":")[2]
    if os.environ.get("SLURM_STEP_NUM_NODES") == "1":
        return f"127.0.0.1:{port}"
    if not _loopback_name(coordinator):
        return coordinator
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect(("192.0.2.1", 9))  # sends nothing: it only asks for the outward interface
        return f"{probe.getsockname()[0]}:{port}"


def _loopback_name(coordinator: str) -> str:
    """The host's name if it means loopback here, as Debian makes a host's own name do, or ""."""
    name = coordinator.rpartition(":")[0].strip("[]")
    try:
        addresses = {str(found[4][0]) for found in socket.getaddrinfo(name, None)}
    except socket.gaierror as error:
        raise InputError(f"Cannot find the coordinator {name!r}: {error.strerror}.") from None
    loopback = any(ipaddress.ip_address(address).is_loopback for address in addresses)
    return name if loopback and name not in ("localhost", *addresses) else ""


def gathered(array: np.ndarray) -> np.ndarray:
    """Every process's `array`, stacked. It is sent as bytes, since JAX would cut int64 to int32."""
    if jax.process_count() == 1:
        return array[None].copy()
    copies = multihost_utils.process_allgather(np.ascontiguousarray(array).view(np.uint8))
    return np.array(copies).view(array.dtype)
