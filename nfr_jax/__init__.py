"""Negative face recognition (Terhörst et al. 2020) in JAX."""

import lazy_loader

# Names load on first use, so that a verb such as `list` starts without JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
