"""Another negation beside the paper's, in a study and in a simulation. The people are synthetic."""

import jax.numpy as jnp

import nfr_jax
from nfr_jax.methods.nfr_eq import NfrEq
from nfr_jax.model import randomness


class Sloppy(NfrEq):
    """Leaves a tenth of the symbols as they are, so that no symbol is ever ruled out."""

    def negate(self, positives, key=None):
        kept = randomness.uniform(randomness.substream(key, 0), *positives.shape) < 0.1
        return jnp.where(kept, positives, super().negate(positives, key))


data = nfr_jax.synthetic_people(people=300)
short = {"nfr_eq": {"length": 1024}, Sloppy: {"length": 1024}}

study = nfr_jax.run_study(
    data, ["nfr_eq", Sloppy], options=short, attackers=["axes_qda"], folds=3, trials=1
)
print("Synthetic people", study.table().groupby("method")[["eer", "gender"]].mean(), sep="\n")
for row in study.details.rows[1:]:
    print(f"{row.method}: 4 templates fix {row.inversion.symbols['4'][0]:.0%} of the symbols")

# Equation 4 does not describe Sloppy, so its thresholds come from the measured scores.
for method in ("nfr_eq", Sloppy):
    model = nfr_jax.fit(data.embeddings, data.subjects, method, seed=0, length=1024)
    simulation = nfr_jax.run_simulation(model, data, identities=10_000, probes=500)
    print(simulation.table()[["method", "size", "threshold", "fnir"]])
