"""The paper's study on Adience: its part of Tables I, III and IV and Figures 2 and 7.

python launch.py --config=configs/adience.py   # with the data in data/adience
"""

from ml_collections import ConfigDict

from nfr_jax.experiments.config import paper_config


def get_config(argument: str = "") -> ConfigDict:
    return paper_config("adience", "Adience", argument)
