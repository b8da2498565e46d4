"""Runs the studies behind docs/results.md, into runs/docs/NAME.

python -m benchmarks.studies FOLDER [NAME ...]

FOLDER holds the embeddings files that `measure.FILES` names, and lfw/pairs.txt.
"""

import sys
from pathlib import Path

from benchmarks.measure import FILES, RUNS
from nfr_jax.cli.main import main

DEFAULT = {"methods": "nfr_learned", "grid.nfr_learned.privacy": 1.0, "linkage": False}
EQUALISERS = DEFAULT | {"methods": "nfr_eq,nfr_learned", "grid.nfr_eq.bins": 3}
PATTERNS = EQUALISERS | {"grid.nfr_eq.patterns": 256, "grid.nfr_learned.patterns": 256}
SMALL = {"own.people": 50, "own.least_photos": 3, "own.most_photos": 4}
ASIDE = {"protocol": "set_aside"}
RIVALS = {
    "methods": "nfr,csn,esn,pe_miu,ive,leace,pfrnet,polyprotect",
    "grid.nfr.bins": 3,
    "grid.csn.theta": 0.9,
    "grid.esn.radius": 0.5,
    "grid.pe_miu.block": 16,
    "grid.ive.share": 0.5,
    "grid.pfrnet.weight": 10.0,
}
DLIB_DIALS = {
    "methods": "csn,esn,ive,pfrnet",
    "grid.csn.theta": 0.7,
    "grid.esn.radius": 1.0,
    "grid.ive.share": 0.875,
    "grid.pfrnet.weight": 1.0,
    "linkage": False,
}
# For EdgeFace: each dial near an FNMR of 2.5%, or of 6%, on the people who are not set aside.
TUNED_RIVALS = {
    "methods": RIVALS["methods"] + ",multi_ive,kram,nfr_eq,nfr_eq_strict",
    "grid.nfr.bins": 3,
    "grid.nfr_eq.bins": 3,
    "grid.nfr_eq_strict.bins": 3,
    "grid.csn.theta": 0.42,
    "grid.esn.radius": 1.7,
    "grid.pe_miu.block": 64,
    "grid.ive.share": 0.85,
    "options.ive.step": 32,
    "grid.multi_ive.share": "0.55,0.7",
    "options.multi_ive.step": 12,
    "grid.kram.learning_rate": 1e-4,
    "grid.pfrnet.weight": 0.05,
    "options.pfrnet.steps": 300,
    "options.polyprotect.overlap": 0,
    "linkage": False,
}


def studies(folder):
    """Each run's config and keys, by name."""
    found = {"paper": ("lfw", {"data.path": folder / FILES["dlib"][0]})}
    for model, (lfw, public, *_) in FILES.items():
        runs = {"": DEFAULT if model == "dlib" else EQUALISERS, "_aside": DEFAULT | ASIDE}
        runs |= {"_rivals": RIVALS | {"linkage": model == "dlib"}}
        if model != "arcface":
            runs |= {"_small": DEFAULT | SMALL, "_small_aside": DEFAULT | SMALL | ASIDE}
            others = {"data.path": folder / public, "train.path": folder / lfw, "data.note": ""}
            others |= ASIDE | {"data.identities": False, "data.subjects": 9000}
            runs |= {"_fairface": DEFAULT | others}
        if model == "dlib":  # with another population, and at other settings of the dials
            other = {"population.path": folder / FILES[model][2], "grid.nfr_eq.bins": 3}
            ours = {"methods": "nfr_eq,nfr_eq_strict,nfr_learned", "grid.nfr_eq_strict.bins": 3}
            runs |= {"_dials": DLIB_DIALS}
            runs |= {"_equalisers": other | ours | {"grid.nfr_learned.privacy": "0.5,1.0,2.0"}}
        if model == "edgeface":
            runs |= {"_patterns": PATTERNS, "_patterns_aside": PATTERNS | ASIDE}
            runs |= {
                "_patterns_fairface": PATTERNS | DEFAULT | others,
                "_rivals": TUNED_RIVALS | ASIDE,
            }
            links = {"linkage": True, "attack.attackers": "axes_qda", "attack.trials": 1}
            runs |= {"_links": DEFAULT | ASIDE | links}
            runs |= {"_dial": runs["_small_aside"] | {"grid.nfr_learned.privacy": "0.5,0.7"}}
        else:
            pairs = {"protocol": "pairs", "data.pairs": folder / "lfw/pairs.txt", "methods": "none"}
            pairs |= {"attack.attackers": "naive", "attack.trials": 1, "data.attributes": "gender"}
            runs |= {"_pairs": pairs | {"linkage": False}}
        on_lfw = {"data.path": folder / lfw, "population.path": folder / public}
        found |= {model + name: ("compare", on_lfw | keys) for name, keys in runs.items()}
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
