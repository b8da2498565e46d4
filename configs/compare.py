"""Every method along its dial: recognition against the best attacker.

python launch.py --config=configs/compare.py --config.data.path=FILE_OR_FOLDER
"""

from ml_collections import ConfigDict

from nfr_jax.experiments.config import LFW_NOTE, default_config, is_quick, make_quick


def get_config(argument: str = "") -> ConfigDict:
    config = default_config()
    config.title = "All methods compared"
    config.data.update(source="lfw", path="data/lfw", note=LFW_NOTE)
    config.methods = ("nfr", "nfr_eq", "nfr_eq_strict", "csn", "esn", "pe_miu", "ive", "leace")
    config.grid.nfr.bins = config.grid.nfr_eq.bins = (3, 4)
    config.grid.nfr_eq_strict.bins = (3, 4)
    config.grid.csn.theta = (0.95, 0.9, 0.8)
    config.grid.esn.radius = (0.3, 0.5, 0.75)
    config.grid.pe_miu.block = (32, 16)
    config.grid.ive.share = (0.5, 0.75, 0.875)
    config.attack.positives = False
    if is_quick(argument):
        make_quick(config)
    return config
