"""The study on a generated population, with no download. A few minutes on two cores.

python launch.py --config=configs/demo.py
"""

from ml_collections import ConfigDict

from nfr_jax.experiments.config import default_config, is_quick


def get_config(argument: str = "") -> ConfigDict:
    config = default_config()
    config.title = "Demo"
    config.data.source = "synthetic"
    config.methods = ("none", "nfr", "csn", "esn", "nfr_eq")
    config.grid.nfr.bins = (3, 4)
    config.options.nfr.update(length=1024, epochs=20)
    config.options.nfr_eq.length = 1024
    config.folds = 3
    config.attack.update(trials=3, inner_folds=2, sample=300)
    if is_quick(argument):
        config.title += " (quick)"
        config.synthetic.people = 240
        config.options.nfr.epochs = 5
        config.attack.trials = 1
    return config
