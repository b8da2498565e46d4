"""Chooses the kind of device that JAX computes on, and how large functions are compiled for it."""

import jax

from nfr_jax.common.errors import InputError, unknown

PLATFORMS = ("cpu", "gpu", "tpu")
# Use 512-bit vectors where the processor has them. LLVM's higher optimisation levels take longer
# to compile, and the code runs no faster. On a GPU, XLA's own matrix products take ten seconds to
# tune, and are no faster than cuBLAS.
COMPILER = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_backend_optimization_level": 1,
    "xla_gpu_enable_triton_gemm": False,
}


def select_platform(name: str) -> None:
    """Makes JAX use the named kind of device, or raises if there is none. "" changes nothing.

    Call it before any other use of JAX.
    """
    if not name:
        return
    if name not in PLATFORMS:
        raise unknown("platform", name, PLATFORMS)
    if name == "cpu":
        jax.config.update("jax_platforms", "cpu")
    elif jax.default_backend() != name:
        raise InputError(f"No {name} was found. Install JAX for it, or leave config.platform out.")
