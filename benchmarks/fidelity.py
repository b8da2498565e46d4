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


def compared(folder, face_model):
    given, other = nfr_jax.split(lfw(folder, face_model), (1, 1), seed=1)
    own = nfr_jax.split(given, (1, 1))[0]
    for method, population in (("nfr_eq", None), ("nfr_learned", folder / FILES[face_model][1])):
        model = nfr_jax.fit(own.embeddings, own.subjects, method, 0, population=population)
        found = nfr_jax.run_simulation(model, given, identities=30_000).details
        real = pair_scores(all_scores(jax.random.key(0), model, other), other.subjects)
        rows = found.verification[1:4]  # FMRs of 1e-3, 1e-4 and 1e-5
        yield {
            "method": method,
            "fnmr": [rows[0].fnmr.value, metrics.fnmr_at_fmr(**real, fmr=rows[0].target)],
            "interval": rows[0].fnmr.interval,
            "fmr": [
                [r.fmr.value, float(metrics.rates(**real, threshold=r.threshold).fmr)] for r in rows
            ],
            "passed": all(check.passed for check in found.self_check),
        }


if __name__ == "__main__":
    for name in sys.argv[2:] or FILES:
        save_rows(f"fidelity_{name}", compared(Path(sys.argv[1]), name))
