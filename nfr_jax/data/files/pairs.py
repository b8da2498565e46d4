"""Lists of fixed pairs of images, such as LFW's `pairs.txt`."""

import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from nfr_jax.common.atomic import PathLike
from nfr_jax.common.errors import InputError, reading
from nfr_jax.data.dataset import Dataset
from nfr_jax.data.files.labels import places
from nfr_jax.data.files.listing import IMAGE_NAME

FOLDS = 5  # for a list that has none of its own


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
    """Finds each pair's images in `data`, by their paths or by names such as `Name_0001`.

    A list keeps its own folds if its first line counts them, or if its tenths share no person.
    Otherwise the people are dealt to folds, and a pair goes to its first person's.
    """
    with reading(path := Path(path).expanduser(), "a list of pairs"):
        lines = [_cells(line) for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
        head = [] if _pair(lines[0]) else lines.pop(0)
        if not all(pairs := [_pair(line) for line in lines]) or not pairs:
            raise ValueError("each line needs two paths, NAME 1 2, or NAME 1 OTHER 2")
        counted = len(head) == 2 and all(map(str.isdigit, head))
        if counted and len(pairs) != 2 * int(head[0]) * int(head[1]):
            raise ValueError("its first line must count the folds and half of each fold's pairs")
    wanted, order = np.unique(pairs, return_inverse=True)
    rows = places(wanted, np.array([""]) if data.images is None else data.images, "image")[order]
    whole, people = (rows >= 0).all(1), np.where(rows >= 0, data.subjects[rows], "")
    count = int(head[0]) if counted else 10
    folds = np.arange(len(rows)) * count // len(rows)
    fold_of = dict(zip(people.ravel().tolist(), folds.repeat(2).tolist(), strict=True))
    torn = people[(np.vectorize(fold_of.get)(people) != folds[:, None]) & (people != "")]
    if counted and torn.size:
        raise InputError(f"{path} puts {torn[0]} in two folds, so tests would not be unseen.")
    if not counted and (torn.size or len(rows) % count):
        fold_of = {
            name: number % FOLDS for number, name in enumerate(sorted(fold_of.keys() - {""}))
        }
        folds, count = np.array([fold_of.get(name, 0) for name in people[:, 0]]), 1
    if len(np.unique(folds[whole])) < count:
        raise InputError(
            f"The data has both images of only {whole.sum():,} pairs of {path}, and needs some in "
            f"every fold. It must name its images, as in {pairs[0][0]}."
        )
    return Pairs(rows[whole], folds[whole], fold_of, int(np.sum(~whole)))


def _cells(line: str) -> list[str]:
    parted = re.split(r"[,;\t]" if re.search(r"[,;\t]", line) else r"\s", line)
    return [cell for part in parted if (cell := part.strip(' "'))]


def _pair(cells: list[str]) -> list[str]:
    """The two images that a line names, or nothing."""
    if len(images := list(filter(IMAGE_NAME.fullmatch, cells))) == 2:
        return images
    cells = [cell.removesuffix(".0") for cell in cells]
    if len(cells) == 3:
        cells.insert(2, cells[0])
    if len(cells) < 4 or not (cells[1].isdigit() and cells[3].isdigit()):
        return []
    return [f"{name}/{name}_{int(number):04d}.jpg" for name, number in (cells[:2], cells[2:4])]
