"""Opens the model that `--model` names."""

from absl.flags import FlagValues

from nfr_jax.devices import select_platform
from nfr_jax.model.base import Model
from nfr_jax.model.registry import load, method_names


def load_model(flags: FlagValues) -> Model:
    """Loads `--model` on the device of `config.platform`.

    If the model's method is not in the package, `config.method` must name it.
    """
    config = flags.config if "config" in flags else {}
    select_platform(config.get("platform", ""))
    method = config.get("method", "")
    return load(flags.model, None if method in ("", *method_names()) else method)
