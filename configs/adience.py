"""The paper's study on Adience: its part of Tables I, III and IV and Figures 2 and 7.

python launch.py --config=configs/adience.py   # with the data in data/adience
"""

from ml_collections import ConfigDict

from nfr_jax.experiments.config import default_config, is_quick, make_quick


def get_config(argument: str = "") -> ConfigDict:
    config = default_config()
    config.title = "The paper's study on Adience"
    config.data.update(source="adience", path="data/adience", per_subject=0)
    config.grid.nfr.bins = (3, 4)
    config.protocol = "paper"
    config.published = "adience"
    if is_quick(argument):
        make_quick(config)
        config.data.update(subjects=200, per_subject=4)
    return config
