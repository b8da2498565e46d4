"""The paper's study on LFW, from images or from an embeddings file.

python launch.py --config=configs/lfw.py [--config.data.path=FILE_OR_FOLDER]
"""

from ml_collections import ConfigDict

from nfr_jax.experiments.config import LFW_NOTE, default_config, is_quick, make_quick


def get_config(argument: str = "") -> ConfigDict:
    config = default_config()
    config.title = "The paper's study on LFW"
    config.data.update(source="lfw", path="data/lfw", note=LFW_NOTE)
    config.grid.nfr.bins = (3, 4)
    if is_quick(argument):
        make_quick(config)
    return config
