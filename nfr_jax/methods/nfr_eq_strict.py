"""A variant of `nfr_eq` that leaks less, at the cost of more recognition errors."""

from nfr_jax.methods.nfr_eq import NfrEq


class NfrEqStrict(NfrEq):
    strict = True


METHOD = NfrEqStrict
