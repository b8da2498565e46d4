"""The audit: what anybody's labelled templates leak, with no knowledge of how they were made."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from tqdm import tqdm

from nfr_jax.data.dataset import Dataset
from nfr_jax.errors import InputError
from nfr_jax.evaluation import splits
from nfr_jax.evaluation.attack_stage import Outcomes, attack, check_settings
from nfr_jax.evaluation.attacker import attackers
from nfr_jax.evaluation.evidence import UninformedEvidence
from nfr_jax.experiments import provenance, summary
from nfr_jax.experiments.stages import Stages, derived_rng, derived_seed


def run(config: ConfigDict, data: Dataset, workdir: Path) -> dict[str, Any]:
    """The contents of `results.json`. The attackers learn from all folds but the test fold."""
    if not data.attributes:
        raise InputError("An audit needs labels, such as a gender column, beside the templates.")
    check_settings(config.attack)
    if not any(UninformedEvidence.offers(one.view) for one in attackers(config.attack.attackers)):
        raise InputError("Those attackers need the model, which an audit does not have.")
    fold_of = splits.assign_folds(derived_rng(config.seed, "folds"), data, config.folds)
    data = splits.usable_labels(data, fold_of)
    stages = Stages.open(workdir, data.digest(), config.seed, config.folds, config.attack.to_dict())

    def attack_fold(split: splits.Split, seed: int, tuned: Outcomes | None) -> Outcomes:
        exposed = data.take(np.concatenate([split.attacker, split.test]))
        evidence = UninformedEvidence(exposed.embeddings, len(split.attacker))
        return attack(seed, evidence, exposed, config.attack, tuned)

    outcomes: list[Outcomes] = []
    tests = []
    for fold in tqdm(range(config.folds), desc="audit", unit="fold"):
        split = splits.split(derived_rng(config.seed, "roles", fold), data, fold_of, fold, "paper")
        tuned = outcomes[0] if outcomes and not config.attack.tune_each_fold else None
        compute = functools.partial(attack_fold, split, derived_seed(config.seed, fold), tuned)
        outcomes.append(stages.result(["audit", fold], compute))
        tests.append(data.take(split.test))
    row = {"method": "audited", "label": "audited templates", "options": {}}
    row |= summary.of_attacks(config.seed, outcomes, tests)
    return provenance.header("audit", config, data) | {"rows": [row]}
