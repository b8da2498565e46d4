"""Color FERET (NIST), from the user's licensed copy."""

import dataclasses
import re
from collections.abc import Iterator

import numpy as np
from ml_collections import ConfigDict

from nfr_jax.common.errors import InputError, unknown
from nfr_jax.data.attributes import age_classes, class_names
from nfr_jax.data.builder import Example, FaceBuilder
from nfr_jax.data.dataset import Dataset
from nfr_jax.data.files.listing import Entry
from nfr_jax.data.photos import Photos

AGE_EDGES = (30, 40, 50)
POSES = ("fa", "fb", "hl", "hr", "pl", "pr", "ql", "qr", "ra", "rb", "rc", "rd", "re")
RACES = (
    "white",
    "asian",
    "asian-middle-eastern",
    "asian-southern",
    "black-or-african-american",
    "hispanic",
    "native-american",
    "pacific-islander",
    "other",
)
_IMAGE = re.compile(
    r"(?:.*/)?(?P<stem>(?P<subject>\d{5})_(?P<year>\d\d)\d{4}_(?P<pose>[a-z]{2})(?:_[a-z])?)"
    r"\.ppm(?:\.bz2)?"
)
_SKIPPED = re.compile(r"(^|/)(thumbnails|smaller|gray_feret_cd\d)/")
_TRUTH = re.compile(r"(?:.*/)?name_value/\d{5}/(\w+)\.txt")


class ColorFeret(FaceBuilder):
    """The full-size colour images, with NIST's gender and race, and the age in years."""

    LABELS = ("gender", "age", "race", "pose")
    ARCHIVES = "colorferet"
    ADVICE = (
        "Request Color FERET at nist.gov/itl/products-and-services/color-feret-database and put "
        "colorferet.tar, or its dvd1 and dvd2 folders, in {path}."
    )

    def examples(self) -> Iterator[Example]:
        files = [entry for entry in self.files if not _SKIPPED.search(entry.name)]
        truths = {match[1]: entry for entry in files if (match := _TRUTH.fullmatch(entry.name))}
        # Reversed, so that an unpacked .ppm replaces its slower .ppm.bz2.
        matches = ((_IMAGE.fullmatch(entry.name), entry) for entry in reversed(files))
        for match, entry in {m["stem"]: (m, entry) for m, entry in matches if m}.values():
            person, image = (_truth(truths.get(match[key])) for key in ("subject", "stem"))
            year = image.get("capture_date", f"19{match['year']}")[-4:]
            born = person.get("yob", "")
            age = int(year) - int(born) if year.isdecimal() and born.isdecimal() else -1
            labels = {name: person.get(name, "") for name in ("gender", "race")}
            labels |= {"subject": match["subject"], "pose": match["pose"]}
            named = dataclasses.replace(entry, name=f"{match['subject']}/{match['stem']}.ppm")
            yield named, labels | {"age": str(age) if 0 <= age <= 120 else ""}


def load(config: ConfigDict) -> Dataset:
    photos = ColorFeret(config.data.path or "data/colorferet").photos()
    return with_classes(_with_poses(photos, config.data.poses), config.data).to_dataset(config)


def with_classes(photos: Photos, data: ConfigDict) -> Photos:
    """Maps years and NIST's races to the configured classes, and says so in the notes."""
    edges = data.age_edges or AGE_EDGES
    ages, races = class_names(edges), _race_classes(data.race_classes)
    columns = {
        "gender": photos.columns["gender"],
        "age": age_classes(photos.columns["age"], edges),
        "race": np.array([races.get(race, "") for race in photos.columns["race"]]),
    }
    notes = [
        f"The paper does not give its classes. Here the ages are {', '.join(ages)}, "
        f"and the races are {', '.join(data.race_classes)}."
    ]
    for name, labels in columns.items():
        if count := np.sum(labels == ""):
            notes.append(f"The {name} is unknown for {count:,} of {len(labels):,} images.")
    return photos.with_columns(columns, *notes)


def _with_poses(photos: Photos, poses: tuple[str, ...]) -> Photos:
    """Keeps the photos in `poses`, or all if it is empty, and drops the pose column.

    A pose is not an attribute of a person, so it must not be studied as one.
    """
    for pose in poses:
        if pose not in POSES:
            raise unknown("pose", pose, POSES)
    columns = dict(photos.columns)
    kept = np.isin(columns.pop("pose"), poses) | (not poses)
    if not kept.any():
        raise InputError(f"No image has one of the poses {', '.join(poses)}.")
    return dataclasses.replace(photos, columns=columns).take(kept)


def _truth(entry: Entry | None) -> dict[str, str]:
    """A file's `name=value` lines. An absent or damaged one leaves its labels unknown."""
    try:
        lines = [line.partition("=") for line in (entry.text() if entry else "").splitlines()]
    except InputError:
        return {}
    return {name.strip(): value.strip() for name, _, value in lines}


def _race_classes(rules: tuple[str, ...]) -> dict[str, str]:
    classes: dict[str, str] = {}
    for rule in rules:
        name, _, members = rule.lower().partition("=")
        for race in map(str.strip, (members or name).split("+")):
            if race not in RACES:
                raise unknown("Color FERET race", race, RACES)
            if classes.setdefault(race, name.strip()) != name.strip():
                raise InputError(f"data.race_classes puts {race!r} in two classes.")
    return classes
