"""LFW's `pairs.txt`: fixed pairs of images, in folds that share no person."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

import numpy as np

from nfr_jax.common.atomic import PathLike
from nfr_jax.common.errors import InputError, reading
from nfr_jax.data.dataset import Dataset


@dataclasses.dataclass(frozen=True, eq=False)
class Pairs:
    """The pairs whose two images a data set has.

    Attributes:
        rows: (pairs, 2) positions in the data set.
        folds: (pairs,) the fold of each.
        fold_of: the fold of each person that the file names.
        missing: how many pairs were left out for lack of an image.
    """

    rows: np.ndarray
    folds: np.ndarray
    fold_of: Mapping[str, int]
    missing: int


def read_pairs(path: PathLike, data: Dataset) -> Pairs:
    """Finds each pair's images in `data`, by names such as `Name_0001`."""
    path = Path(path).expanduser()
    with reading(path, "LFW's pairs.txt"):
        head, *lines = filter(None, map(str.split, path.read_text("utf-8-sig").splitlines()))
        if len(head) != 2 or len(lines) != 2 * int(head[0]) * int(head[1]):
            raise ValueError("its first line must count the folds and half of each fold's pairs")
        sides = [
            [line[:2], line[::2]] if len(line) == 3 else [line[:2], line[2:]] for line in lines
        ]
        stems = [[f"{name}_{int(number):04d}" for name, number in pair] for pair in sides]
    folds, fold_of = np.arange(len(lines)) // (2 * int(head[1])), dict[str, int]()
    for pair, fold in zip(sides, folds.tolist(), strict=True):
        for name, _ in pair:
            if fold_of.setdefault(name, fold) != fold:
                raise InputError(f"{path} puts {name} in two folds, so tests would not be unseen.")
    images = [] if data.images is None else data.images.tolist()
    row_of = {PurePosixPath(name.replace("\\", "/")).stem: row for row, name in enumerate(images)}
    rows = np.array([[row_of.get(stem, -1) for stem in pair] for pair in stems])
    whole = (rows >= 0).all(1)
    if len(np.unique(folds[whole])) < int(head[0]):
        raise InputError(
            f"The data has both images of only {whole.sum():,} pairs of {path}, and needs some in "
            f"every fold. It must name its images, as in {stems[0][0]}.jpg."
        )
    return Pairs(rows[whole], folds[whole], fold_of, int(np.sum(~whole)))
