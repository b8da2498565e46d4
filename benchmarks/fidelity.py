"""Simulates from half of LFW, and compares with the other half, into runs/docs/fidelity_NAME.

python -m benchmarks.fidelity FOLDER [FACE_MODEL ...]

FOLDER is as for benchmarks.studies.
"""

import sys
from pathlib import Path

import jax

import nfr_jax
from benchmarks.galleries import lfw
from benchmarks.measure import FILES, save_rows
from nfr_jax import metrics
from nfr_jax.evaluation.verification import all_scores, pair_scores

HALVINGS = {"nfr_eq": 6, "nfr_learned": 1}


def compared(folder, face_model, method, seed):
    given, other = nfr_jax.split(lfw(folder, face_model), (1, 1), seed)
    own = nfr_jax.split(given, (1, 1))[0]
    population = folder / FILES[face_model][1] if method == "nfr_learned" else None
    model = nfr_jax.fit(own.embeddings, own.subjects, method, 0, population=population)
    found = nfr_jax.run_simulation(model, given, identities=30_000).details
    real = pair_scores(all_scores(jax.random.key(0), model, other), other.subjects)
    rows = found.verification[1:4]  # FMRs of 1e-3, 1e-4 and 1e-5
    fmrs = [float(metrics.rates(**real, threshold=row.threshold).fmr) for row in rows]
    return {
        "fnmr": [rows[0].fnmr.value, metrics.fnmr_at_fmr(**real, fmr=rows[0].target)],
        "fmr": [[row.fmr.value, fmr] for row, fmr in zip(rows, fmrs, strict=True)],
        "passed": all(check.passed for check in found.self_check),
    }


def halvings(folder, face_model):
    for method, count in HALVINGS.items():
        runs = [compared(folder, face_model, method, 1 + number) for number in range(count)]
        yield {"method": method} | {name: [run[name] for run in runs] for name in runs[0]}


if __name__ == "__main__":
    for name in sys.argv[2:] or FILES:
        save_rows(f"fidelity_{name}", halvings(Path(sys.argv[1]), name))
