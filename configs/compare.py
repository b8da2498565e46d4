"""Compares all methods, most at several strengths, by error rate and by the best attacker's score.

python launch.py --config=configs/compare.py --config.data.path=FILE_OR_FOLDER

nfr_learned takes part if --config.population.path names labelled public faces.
"""

from ml_collections import ConfigDict

from nfr_jax.experiments.config import LFW_NOTE, default_config, is_quick, make_quick


def get_config(argument: str = "") -> ConfigDict:
    config = default_config()
    config.title = "All methods compared"
    config.data.update(source="lfw", path="data/lfw", note=LFW_NOTE)
    config.methods = ("nfr", "nfr_eq", "nfr_eq_strict", "nfr_learned", "csn", "esn")
    config.methods += ("pe_miu", "ive", "multi_ive", "kram", "leace", "pfrnet", "polyprotect")
    config.grid.nfr.bins = config.grid.nfr_eq.bins = config.grid.nfr_eq_strict.bins = (3, 4)
    config.grid.nfr_learned.privacy = (1.0, 2.0)
    config.grid.pfrnet.weight = (1.0, 10.0)
    config.grid.csn.theta = (0.95, 0.9, 0.8)
    config.grid.esn.radius = (0.3, 0.5, 0.75)
    config.grid.pe_miu.block = (32, 16)
    config.grid.ive.share = (0.5, 0.75, 0.875)
    config.grid.multi_ive.share = (0.25, 0.5, 0.75)
    config.grid.kram.learning_rate = (1e-4, 1e-3)
    config.attack.positives = False
    if is_quick(argument):
        make_quick(config)
    return config
