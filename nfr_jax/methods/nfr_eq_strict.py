"""The setting of `nfr_eq` that gives up recognition for more privacy."""

from nfr_jax.methods.nfr_eq import NfrEq


class NfrEqStrict(NfrEq):
    strict = True


METHOD = NfrEqStrict
