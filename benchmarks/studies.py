"""Runs the studies behind docs/results.md, into runs/docs/NAME.

python -m benchmarks.studies FOLDER [NAME ...]

FOLDER holds lfw_dlib128.npz, lfw_arcface128.npz, the same two for utkface, and lfw/pairs.txt.
"""

import sys
from pathlib import Path

from benchmarks.measure import RUNS
from nfr_jax.cli.main import main

NO_LINKAGE = {"linkage": False}
EQUALISERS = {
    "methods": "nfr_eq,nfr_learned",
    "grid.nfr_eq.bins": 3,
    "grid.nfr_learned.privacy": 1.0,
}
SMALL = {"own.people": 50, "own.least_photos": 3, "own.most_photos": 4} | NO_LINKAGE
ASIDE = {"protocol": "set_aside"} | NO_LINKAGE
# Every method at one setting of its dial, and then most of them at others.
ALL_METHODS = EQUALISERS | {
    "methods": "nfr,nfr_eq,nfr_eq_strict,nfr_learned,csn,esn,pe_miu,ive,leace,pfrnet,polyprotect",
    "grid.nfr.bins": 3,
    "grid.nfr_eq_strict.bins": 3,
    "grid.csn.theta": 0.9,
    "grid.esn.radius": 0.5,
    "grid.pe_miu.block": 16,
    "grid.ive.share": 0.5,
    "grid.pfrnet.weight": 10.0,
}
DIALS = NO_LINKAGE | {
    "methods": "nfr_learned,csn,esn,ive,pfrnet",
    "grid.nfr_learned.privacy": "0.5,2.0",
    "grid.csn.theta": 0.7,
    "grid.esn.radius": 1.0,
    "grid.ive.share": 0.875,
    "grid.pfrnet.weight": 1.0,
}


def studies(folder):
    """Each run's config and keys, by name."""
    found = {"paper": ("lfw", {"data.path": folder / "lfw_dlib128.npz"})}
    found["simulation"] = "simulate", {}
    for model in ("dlib", "arcface"):
        lfw, utk = (folder / f"{name}_{model}128.npz" for name in ("lfw", "utkface"))
        on_lfw = {"data.path": lfw, "population.path": utk}
        on_utk = on_lfw | {"data.path": utk, "train.path": lfw, "data.identities": False}
        on_utk |= {"data.age_edges": "13,25,35,50,65", "data.note": ""}
        pairs = {"protocol": "pairs", "data.pairs": folder / "lfw/pairs.txt", "methods": "none"}
        pairs |= {"attack.attackers": "naive", "attack.trials": 1, "data.attributes": "gender"}
        keys = {
            model: on_lfw | ALL_METHODS | {"linkage": model == "dlib"},
            f"{model}_aside": on_lfw | EQUALISERS | ASIDE,
            f"{model}_utkface": on_utk | ALL_METHODS | ASIDE,
            f"{model}_pairs": {"data.path": lfw} | pairs | NO_LINKAGE,
        }
        if model == "dlib":
            keys |= {"dlib_dials": on_lfw | DIALS}
            small = on_lfw | EQUALISERS | SMALL
            keys |= {"dlib_small": small, "dlib_small_aside": small | ASIDE}
        found |= {name: ("compare", settings) for name, settings in keys.items()}
    return found


def run(folder, names):
    known = studies(folder)
    (RUNS / "stages").mkdir(parents=True, exist_ok=True)
    for name in names or known:
        config, keys = known[name]
        stages = RUNS / name / "stages"
        if not stages.exists():  # the runs have rows in common, which are computed once
            stages.parent.mkdir(exist_ok=True)
            stages.symlink_to(Path("..", "stages"))
        flags = (f"--config.{key}={value}" for key, value in keys.items())
        if status := main([f"--config={config}", f"--workdir={RUNS / name}", *flags]):
            return status
    return 0


if __name__ == "__main__":
    sys.exit(run(Path(sys.argv[1]), sys.argv[2:]))
