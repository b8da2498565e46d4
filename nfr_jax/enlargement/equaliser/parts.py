"""The equaliser's gate: a Gaussian mixture that says how much a face belongs to each part.

In some face models, demographic groups have different means on the leading discriminant axes. The
*narrow* gate, on those few axes, suits them. In others, groups have nearly the same mean but
different covariances, which takes the *wide* gate, on many axes. The likelihood of left-out people
decides which gate is used.

Throughout, `rows` are coordinates on discriminant axes, with unit variance.
"""

import threading
import warnings
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from nfr_jax.data.people import person_means
from nfr_jax.enlargement.equaliser.mixture import Mixture, fit_mixture
from nfr_jax.enlargement.moments import image_weights, mean_weights

# Log odds are divided by these, so that two images of one person get similar shares and maps.
NARROW_TEMPERATURE = 2.5
MAX_WIDE_TEMPERATURE = 4.0

NARROW_EXTRA_AXES = 3  # axes used in addition to the demographic ones
NARROW_PARTS = 7
PEOPLE_PER_PART = 20

WIDE_AXES = 128
WIDE_PEOPLE = 4_000  # bounds the time that EM takes
SPLITS = 3  # each doubles the number of parts
STEPS_PER_SPLIT = 20
MIN_SAMPLES_PER_AXIS = 3  # with fewer, the likelihoods are too noisy to choose a gate by
_ONE_AT_A_TIME = threading.Lock()  # warning filters belong to the process, and folds run in threads


class Parts(NamedTuple):
    """The parts that a gate found. The softmax of the mixture's log odds gives a face's shares."""

    mixture: Mixture  # covers only the first `mixture.centres.shape[1]` axes
    shares: np.ndarray  # (n, parts) for the training rows; cross-validated if the gate is wide
    wide: bool


def fit_gate(
    rng: np.random.Generator, rows: np.ndarray, people: np.ndarray, demographic: int
) -> Parts:
    """Fits the narrow gate, or the wide one if it gives left-out people a much higher likelihood.

    `demographic` is the number of leading axes that are assumed to hold demographic attributes.
    """
    leading, rows = rows[:, : demographic + NARROW_EXTRA_AXES], rows[:, :WIDE_AXES]
    mixture = _fit_narrow(rng, leading, people)
    logits, temperature, wide = mixture.logits(leading), NARROW_TEMPERATURE, False

    sampled = people < WIDE_PEOPLE
    sample = rows[sampled], people[sampled]
    samples_per_axis = image_weights(people[sampled]).sum() / rows.shape[1]
    if samples_per_axis >= MIN_SAMPLES_PER_AXIS:
        (wide_rng,) = rng.spawn(1)
        wide_mixture, left_out = _fit_wide(wide_rng, *sample)
        narrow_gain, wide_gain = _likelihood_gains(wide_rng, *sample, [logits[sampled], left_out])
        # EM gains up to `chance` on noise, and the wide gate must win well: it harms recognition.
        found, chance = max(narrow_gain, 0), 3 / np.sqrt(samples_per_axis)
        if wide_gain > found + max(chance, min(found / 2, 1)):
            # A wide mixture is overconfident on its training people. Maps fitted to those shares
            # would not suit new people, so use the cross-validated log odds.
            logits = np.vstack([left_out, wide_mixture.logits(rows[~sampled])])
            mixture, wide = wide_mixture, True
            # A small gain means that parts overlap. Softening their shares further would hide
            # little.
            temperature = float(np.clip(1.25 * wide_gain, 1, MAX_WIDE_TEMPERATURE))

    centres, whiteners, offsets = mixture
    softened = Mixture(centres, whiteners / np.sqrt(temperature), offsets / temperature)
    return Parts(softened, softmax(logits / temperature, axis=1), wide)


def _fit_narrow(rng: np.random.Generator, rows: np.ndarray, people: np.ndarray) -> Mixture:
    """Plain EM on each person's mean, which is enough for a handful of axes."""
    means = person_means(rows, people)
    parts = int(np.clip(len(means) // PEOPLE_PER_PART, 2, NARROW_PARTS))
    fitted = GaussianMixture(parts, n_init=3, reg_covar=0.1, random_state=int(rng.integers(2**32)))
    with _ONE_AT_A_TIME, warnings.catch_warnings():
        # The parts need only cover the people smoothly, so EM need not converge.
        warnings.simplefilter("ignore", ConvergenceWarning)
        fitted.fit(means)
    whiteners = fitted.precisions_cholesky_
    offsets = np.log(fitted.weights_) + np.linalg.slogdet(whiteners)[1]
    return Mixture(fitted.means_, whiteners / np.sqrt(2), offsets)


def _fit_wide(
    rng: np.random.Generator, rows: np.ndarray, people: np.ndarray
) -> tuple[Mixture, np.ndarray]:
    """Repeatedly splits every part in two at random and runs cross-fitted EM.

    This finds the largest differences first, while each part still has many people. Returns the
    mixture and the cross-validated log odds, as `fit_mixture` does.
    """
    logits = np.zeros((len(rows), 1))
    for _ in range(SPLITS):
        shares = _person_shares(logits, people)
        halves = shares[:, :, None] * rng.dirichlet([1, 1], shares.shape)
        start = halves.reshape(len(shares), -1)
        mixture, logits = fit_mixture(rng, rows, people, start, STEPS_PER_SPLIT)
    return mixture, logits


def _likelihood_gains(
    rng: np.random.Generator, rows: np.ndarray, people: np.ndarray, gates: list[np.ndarray]
) -> list[float]:
    """For each gate's log odds, the gain of one Gaussian per part over one for everybody.

    The gain is in the mean log-likelihood of left-out people, on the same folds for all gates.
    """
    seed = rng.integers(2**32)

    def likelihood(logits: np.ndarray) -> float:
        start = _person_shares(logits, people)
        left_out = fit_mixture(np.random.default_rng(seed), rows, people, start, steps=1)[1]
        return float(mean_weights(people) @ logsumexp(left_out, axis=1))

    baseline = likelihood(np.zeros((len(rows), 1)))
    return [likelihood(logits) - baseline for logits in gates]


def _person_shares(logits: np.ndarray, people: np.ndarray) -> np.ndarray:
    return softmax(person_means(logits, people), axis=1)
