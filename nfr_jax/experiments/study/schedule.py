"""Runs the folds of a study or an audit side by side."""

from collections.abc import Callable

from nfr_jax.common.parallel import thread_map
from nfr_jax.evaluation.attack_stage import undisturbed

ROWS_AT_ONCE = 16_000  # the attacked rows of all running folds, which is what their memory follows

Fold = tuple[int, int]  # the seed, and the number of the fold that is tested


def each_fold[R](
    measure: Callable[[Fold, R | None], R], folds: list[Fold], rows: int, tuners: dict[Fold, Fold]
) -> list[R]:
    """`measure(fold, tuned)` for every fold. One fold alone would leave cores idle between attacks.

    Args:
        measure: `tuned` is the result whose hyperparameters it is to reuse, or None.
        folds: all that are tested.
        rows: about how many each fold attacks.
        tuners: maps a fold to the one that tunes for it. By default each tunes for itself.
    """
    first = sorted({tuner for fold, tuner in tuners.items() if tuner != fold})
    done, most = dict[Fold, R](), max(ROWS_AT_ONCE // rows, 1)

    def run(fold: Fold) -> R:
        return measure(fold, done.get(tuners.get(fold, fold)))

    with undisturbed():
        for some in (first, [fold for fold in folds if fold not in first]):
            done.update(zip(some, thread_map(run, some, most_threads=most), strict=True))
    return [done[fold] for fold in folds]
