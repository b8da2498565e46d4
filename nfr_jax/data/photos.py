"""Labelled photos, and the step that embeds them into a `Dataset`."""

import dataclasses
import itertools
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from nfr_jax.common.atomic import PathLike
from nfr_jax.data.dataset import Dataset, none_usable
from nfr_jax.data.files.columns import Columns, Naming, as_dataset
from nfr_jax.data.files.labels import join_labels
from nfr_jax.data.files.listing import Entry
from nfr_jax.data.files.meaning import BY_FILE, people_in, said
from nfr_jax.data.look_alikes import with_groups
from nfr_jax.data.selection import kept_attributes, kept_rows, parse_naming
from nfr_jax.faces.extract import extract

_NARROWEST = 64  # A label table's numbered columns are an embedding if there are this many.


@dataclasses.dataclass(frozen=True, eq=False)
class Photos:
    """Image files with their `subject`, `image` and attribute columns, and the failures so far."""

    entries: list[Entry]
    columns: Columns
    failures: tuple[tuple[str, str], ...] = ()
    notes: tuple[str, ...] = ()
    centred: bool = False  # The person is in the middle, so a face elsewhere is a bystander.
    has_identities: bool = True  # If not, look-alike photos are grouped once they are embedded.

    def take(self, mask: np.ndarray) -> "Photos":
        """The photos where `mask` holds."""
        columns = {name: values[mask] for name, values in self.columns.items()}
        entries = list(itertools.compress(self.entries, mask))
        return dataclasses.replace(self, entries=entries, columns=columns)

    def with_columns(self, columns: Columns, *notes: str) -> "Photos":
        """A copy with these columns added or replaced, and `notes` appended."""
        return dataclasses.replace(self, columns=self.columns | columns, notes=self.notes + notes)

    def with_labels(self, table: PathLike | None, naming: Naming | None = None) -> "Photos":
        """A copy with the columns of a label table added, if `table` is given."""
        if not table:
            return self
        rows = np.broadcast_to(0, (len(self.entries), _NARROWEST))
        columns, notes = join_labels((rows, self.columns, []), table, naming or {})
        named = self.has_identities or any(columns["subject"])
        return dataclasses.replace(self.with_columns(columns, *notes), has_identities=named)

    def without(self, reasons: list[str], code: str = "bad_input") -> "Photos":
        """Moves each photo whose reason is not "" to the failures. Raises if none would remain."""
        named = zip(self.columns["image"].tolist(), reasons, strict=True)
        lost = tuple((image, reason) for image, reason in named if reason)
        if lost and len(lost) == len(reasons):
            raise none_usable(lost, code)
        kept = self.take(np.array([not reason for reason in reasons], bool))
        return dataclasses.replace(kept, failures=self.failures + lost)

    def with_subjects(self) -> "Photos":
        """Moves photos with no subject to the failures, unless the data has no identities."""
        if not self.has_identities:
            return self
        reason = "is not directly inside a person's folder, and no label table names its subject"
        return self.without(["" if subject else reason for subject in self.columns["subject"]])

    def embed(self, extractor: ConfigDict, **how: Any) -> Dataset:
        """A data set with a row per photo that shows a usable face. `how` is as for `extract`."""
        identity, outcomes = extract(self.entries, extractor, **how)
        reasons = [outcome.reason(self.centred) for outcome in outcomes]
        kept = self.without(reasons, outcomes[0].code or "no_face")
        usable = [outcome for outcome in outcomes if not outcome.reason(self.centred)]
        rows = [outcome.embedding for outcome in usable]
        embeddings = np.frombuffer(bytearray().join(rows), "<f4").reshape(len(rows), -1)
        columns = kept.columns | {"extractor": np.array([identity])}
        if how.get("quality"):
            columns["photo_fault"] = np.array([outcome.fault for outcome in usable])
        dataset = as_dataset(embeddings, columns, kept.notes)
        images = zip(kept.columns["image"].tolist(), usable, strict=True)
        bystanders = tuple((image, o.bystanders) for image, o in images if o.bystanders)
        dataset = dataclasses.replace(dataset, failures=kept.failures, bystanders=bystanders)
        return dataset if self.has_identities else with_groups(dataset)

    def to_dataset(self, config: ConfigDict, *, centred: bool = False) -> Dataset:
        """Adds `data.labels`, and embeds only the photos that the configuration keeps."""
        photos = self.with_labels(
            config.data.labels, parse_naming(config.data.columns)
        ).with_subjects()
        # A mistyped attribute should not cost an hour of embedding.
        kept_attributes(as_dataset(np.empty((0, 1)), photos.columns).attributes, config)
        people = photos.columns["subject" if photos.has_identities else "image"]
        photos = dataclasses.replace(photos, centred=centred or self.centred)
        return photos.take(kept_rows(people, config)).embed(config.extractor, cache=True)


def folder_subjects(images: list[Entry], folder: str, how: str = "") -> tuple[list[str], str]:
    """Each image's person, and a note if that is its file name.

    The person is the folder in a `person/image` path, and "" for a deeper one. If no image is in a
    subfolder, they are named by their files if those look like names, and else all are `folder`.
    """
    paths = [image.name.split("/") for image in images]
    flat = all(len(parts) == 1 for parts in paths)
    if flat or how == BY_FILE:
        people, found = people_in([f"{folder}/{parts[-1]}" for parts in paths], how)
        if found == BY_FILE:
            return people, said(found) * (found != how)
        return [folder] * len(paths), ""
    return [parts[0] if len(parts) == 2 else "" for parts in paths], ""
