"""A gallery of a million generated people: verification, open-set identification and theory.

python launch.py --config=configs/simulate.py [--config.simulation.identities=10000000]

With --config.data.path=FILE, the generated people are modelled on those embeddings.
"""

from ml_collections import ConfigDict

from nfr_jax.experiments.config import default_config, is_quick


def get_config(argument: str = "") -> ConfigDict:
    config = default_config()
    config.experiment = "simulation"
    config.title = "Simulated gallery of synthetic identities"
    config.synthetic.update(people=2000, width=128, noise=0.75)
    if is_quick(argument):
        config.title += " (quick)"
        config.simulation.update(identities=20_000, probes=500)
    return config
