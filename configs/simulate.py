"""A gallery of a million generated people: verification, open-set identification and theory.

python launch.py --config=configs/simulate.py [--config.simulation.identities=10000000]

With --config.data.path=FILE, the generated people are modelled on those embeddings, and
--model=MODEL then simulates a stored model.
"""

from ml_collections import ConfigDict

from nfr_jax.experiments.config import is_quick, simulation_config


def get_config(argument: str = "") -> ConfigDict:
    config = simulation_config()
    if is_quick(argument):
        config.title += " (quick)"
        config.simulation.update(identities=20_000, probes=500)
    return config
