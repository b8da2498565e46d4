"""The paper's study on Color FERET: its part of Tables I, II and IV and Figures 2 and 7.

python launch.py --config=configs/colorferet.py   # with the data in data/colorferet
"""

from ml_collections import ConfigDict

from nfr_jax.experiments.config import paper_config


def get_config(argument: str = "") -> ConfigDict:
    return paper_config("colorferet", "Color FERET", argument)
