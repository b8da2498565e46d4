"""What the loaders of published data sets share."""

import re
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from nfr_jax.common.errors import InputError, not_found, reading
from nfr_jax.data.dataset import Dataset
from nfr_jax.data.files.columns import Columns, Naming, tidy
from nfr_jax.data.files.listing import Entry, list_files, listing_notes
from nfr_jax.data.photos import Photos

Finder = Callable[[list[Entry]], Photos | None]  # the labelled photos among files, if there are any


def load_layout(config: ConfigDict, name: str, find: Finder, archives: str, advice: str) -> Dataset:
    """Loads the data set that `find` locates in `data.path`, or by default in data/`name`.

    `archives` is a pattern for the names, without suffix, of archives to look inside. `advice` is
    added to the error if nothing is found.
    """
    path = Path(config.data.path or f"data/{name}").expanduser()
    files = list_files(path, archives)
    if not (photos := find(files)):
        raise not_found(path, advice)
    return photos.with_columns({}, *listing_notes(files)).to_dataset(config)


def unlabelled(
    files: list[Entry], pattern: re.Pattern, name: str = r"\1", centred: bool = False
) -> Photos | None:
    """The first image of each `name` whose path matches `pattern`, or None if there are none."""
    images = [entry for entry in files if entry.is_image]
    named = {m.expand(name): one for one in images[::-1] if (m := pattern.fullmatch(one.name))}
    if not (names := sorted(named)):
        return None
    columns = {"image": tidy("image", np.array(names)), "subject": np.full(len(names), "")}
    others = len(images) - len(names)
    notes = [f"{others:,} images are left out: further copies, or not named as in this data set."]
    entries = [named[name] for name in names]
    return Photos(entries, columns, (), tuple(notes[:others]), centred, has_identities=False)


def with_tables(
    photos: Photos, tables: Iterable[Entry], naming: Naming, needed: tuple[str, ...]
) -> Photos:
    """`photos` with labels from tables that each cover some images, and notes on unmatched rows."""
    read = {entry.name: _read(entry, naming, ("image", *needed)) for entry in tables}
    shared = [name for name in next(iter(read.values())) if all(name in t for t in read.values())]
    table = {name: np.concatenate([part[name] for part in read.values()]) for name in shared}
    place = {image: row for row, image in enumerate(table.pop("image").tolist())}
    rows = np.array([place.get(image, -1) for image in photos.columns["image"].tolist()])
    labels = {
        name: np.where(rows < 0, "", tidy(name, cells[rows])) for name, cells in table.items()
    }
    names, matched = " or ".join(read), np.count_nonzero(rows >= 0)
    gaps = {
        f"images have no row in {names}": len(rows) - matched,
        f"rows of {names} have no image": len(place) - matched,
    }
    notes = [f"{count:,} {gap}." for gap, count in gaps.items() if count]
    return photos.with_columns(labels, *notes)


def _read(entry: Entry, naming: Naming, needed: tuple[str, ...]) -> Columns:
    from nfr_jax.data.files.tables import read_table  # pyarrow is slow to import

    with tempfile.TemporaryDirectory() as folder, reading(Path(entry.file), "a table"):
        path = Path(entry.file)
        if entry.size >= 0:  # It lies in an archive.
            path = Path(folder, Path(entry.name).name)
            path.write_bytes(entry.read())
        columns = read_table(path, naming, width=64)[1]
    if absent := [name for name in needed if name not in columns]:
        raise InputError(f"{entry.name} has no {absent[0]!r} column.")
    return columns
