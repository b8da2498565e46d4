"""What the two equalisers share: their bin edges, and the option `patterns`."""

from collections.abc import Mapping
from typing import Any

from nfr_jax.common.errors import InputError
from nfr_jax.data.dataset import Dataset
from nfr_jax.enlargement.rotations import check_patterns, output_edges
from nfr_jax.model.base import Params
from nfr_jax.model.negative import NegativeModel, overridden

STEPS = ("enlarge", "discretise", "negate", "compare", "transform", "protect")


class Equalised(NegativeModel):
    """A method whose `enlarge` applies `rotations.rotated` to an equaliser's output."""

    @classmethod
    def with_edges(cls, params: Params, data: Dataset, bins: int, length: int) -> Params:
        """Adds bin edges. They come from the outputs' moments where `params` has those."""
        if "output_mean" not in params or changed(cls, "enlarge"):
            return super().with_edges(params, data, bins, length)
        return {**params, "edges": output_edges(params, bins)}

    @classmethod
    def check_options(cls, options: Mapping[str, Any]) -> None:
        super().check_options(options)
        check_patterns(patterns := options.get("patterns"))
        if (patterns or 1) > 1 and (step := changed(cls, *STEPS)):
            raise InputError(
                f"Sign patterns are scored by undoing the package's steps, but {cls.__name__} "
                f"overrides {step}. Use patterns=1."
            )


def changed(kind: type[Equalised], *steps: str) -> str:
    """The first of `steps` that a subclass of an equaliser overrides, or ""."""
    equaliser = next(base for base in kind.mro() if Equalised in base.__bases__)
    return overridden(kind, *steps, base=equaliser)
