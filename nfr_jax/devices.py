"""Chooses the kind of device that JAX computes on."""

import jax

from nfr_jax.errors import InputError, unknown

PLATFORMS = ("cpu", "gpu", "tpu")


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
