"""The parameter study of section 5.4 (Figures 3 to 6), with the planner's predictions.

It takes any data set: an embeddings file, or images with --config.data.source=colorferet.

python launch.py --config=configs/sweep.py --config.data.path=FILE_OR_FOLDER
"""

from ml_collections import ConfigDict

from nfr_jax.experiments.config import LFW_NOTE, default_config, is_quick, make_quick


def get_config(argument: str = "") -> ConfigDict:
    config = default_config()
    config.title = "Template length and number of bins"
    config.data.update(source="lfw", path="data/lfw", note=LFW_NOTE)
    config.methods = ("nfr",)
    config.grid.nfr.update(bins=(3, 4), length=(64, 128, 256, 512, 1024, 2048, 4096))
    config.attack.positives = False
    config.linkage = False
    if is_quick(argument):
        make_quick(config)
        config.grid.nfr.length = (64, 256, 1024)
    return config
