"""The study: person-disjoint cross-validation of recognition and leakage for each method."""

from pathlib import Path
from typing import Any

from ml_collections import ConfigDict
from tqdm import tqdm

from nfr_jax.data.selection import load_dataset
from nfr_jax.evaluation import splits
from nfr_jax.evaluation.attack_stage import check_settings
from nfr_jax.experiments import provenance, summary
from nfr_jax.experiments.fold import Fold
from nfr_jax.experiments.rows import plan_rows
from nfr_jax.experiments.stages import Stages, derived_rng


def run(config: ConfigDict, workdir: Path) -> dict[str, Any]:
    """The contents of `results.json`. Stages that `workdir` already holds are not run again."""
    rows = plan_rows(config)
    check_settings(config.attack)
    data = load_dataset(config)
    fold_of = splits.assign_folds(derived_rng(config.seed, "folds"), data, config.folds)
    splits.require_pairs(data, config.folds)
    data = splits.usable_labels(data, fold_of)
    stages = Stages.open(workdir, data.digest(), config.seed, config.folds, config.protocol)
    roles = [
        splits.split(derived_rng(config.seed, "roles", fold), data, fold_of, fold, config.protocol)
        for fold in range(config.folds)
    ]

    measured: list[list[dict[str, Any]]] = [[] for _ in rows]
    with tqdm(total=len(rows) * config.folds, unit="stage") as progress:
        for number, split in enumerate(roles):
            fold = Fold(config, stages, data, split, number)
            for row, results in zip(rows, measured, strict=True):
                progress.set_description(f"{provenance.device()}, fold {number + 1}, {row.label}")
                results.append(fold.measure(row, results[0] if results else None))
                progress.update()

    tests = [data.take(split.test) for split in roles]
    header = provenance.header("study", config, data)
    header["data"]["rows_a_fold"] = [
        {role: len(rows) for role, rows in vars(split).items()} for split in roles
    ]
    return header | summary.of_study(config, rows, measured, tests)
