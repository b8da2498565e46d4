"""Error rates whose intervals count people, since one person's trials tend to fail together."""

import numpy as np
from scipy.special import betaincinv

from nfr_jax.evaluation.records import CountedRate

MIN_ERRORS = 10  # fewer errors than this give a bound in place of a rate


def rate(
    people: np.ndarray, errors: np.ndarray, trials: np.ndarray | None = None, spread: float = 1
) -> CountedRate:
    """The rate of errors and its 95% interval, or its one-sided upper bound if errors are too few.

    The counts are divided by the factor by which the variance between people exceeds that of
    independent trials. The limits are then Clopper and Pearson's (Korn and Graubard 1998).

    Args:
        people: whose each entry is. Sets of people will do too.
        errors: each entry's number of errors.
        trials: each entry's number of trials. Without it each entry is one trial.
        spread: multiplies the variance between people.
    """
    person = np.unique(people, return_inverse=True)[1]
    own_errors, own_trials = np.bincount(person, errors), np.bincount(person, trials)
    count, total, units = round(own_errors.sum()), round(own_trials.sum()), len(own_trials)
    if 0 < count < total:
        variance = (
            np.sum((own_errors - own_trials * count / total) ** 2) * units / max(units - 1, 1)
        )
        factor = max(spread * variance / (count * (1 - count / total)), 1)
    else:  # nothing shows how alike a person's trials are, so take single ones to be all alike
        factor = total / units if trials is None else 1
    wrong, right = count / factor, (total - count) / factor

    def upper(level: float) -> float:
        return float(betaincinv(wrong + 1, right, level)) if right else 1.0

    bound = count < min(MIN_ERRORS, total)
    interval = float(betaincinv(wrong, right + 1, 0.025)) if count else 0.0, upper(0.975)
    return CountedRate(upper(0.95) if bound else count / total, bound, count, total, interval)
