"""The paper's study on Color FERET: its part of Tables I, II and IV and Figures 2 and 7.

python launch.py --config=configs/colorferet.py   # with the data in data/colorferet
"""

from ml_collections import ConfigDict

from nfr_jax.experiments.config import default_config, is_quick, make_quick


def get_config(argument: str = "") -> ConfigDict:
    config = default_config()
    config.title = "The paper's study on Color FERET"
    config.data.update(source="colorferet", path="data/colorferet", per_subject=0)
    config.grid.nfr.bins = (3, 4)
    config.protocol = "paper"
    config.published = "colorferet"
    if is_quick(argument):
        make_quick(config)
        config.data.update(subjects=200, per_subject=4)
    return config
