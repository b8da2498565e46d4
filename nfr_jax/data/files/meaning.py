"""Decides who is in each row, whatever kind of file the rows came from."""

import re
from collections.abc import Sequence
from pathlib import PureWindowsPath

import numpy as np

from nfr_jax.data.dataset import plain_subjects
from nfr_jax.data.files.columns import ROLES, Columns
from nfr_jax.data.files.listing import IMAGE_NAME

BY_FOLDER, BY_FILE = "@folder", "@file"
CHOICE = f"--columns=subject={BY_FOLDER} or subject={BY_FILE}"
# Folders and arrays that hold a part of a data set, and words that describe a photo.
PARTS = re.compile(
    r"(?i)([xy]_)?(train|test|val|valid|dev|gallery|probe|query|part|arr)(ing|ation)?s?[_\d]*"
)
_POSE = re.compile(r"(?i)\b(front(al)?|left|right|side|profile|smil.*|neutral|selfie|photo|img)\b")
_NUMBERED = re.compile(r"[\s_(.-]*\d*\)?$")


def with_people(columns: Columns, how: str = "", sole: bool = False) -> tuple[Columns, list[str]]:
    """`columns` with `subject` and `image` found by their content too, and notes on how.

    Args:
        columns: as the file has them.
        how: the user's `subject=` setting.
        sole: whether a file's only label may be taken as the subject.
    """
    columns, others = dict(columns), [name for name in columns if name not in ROLES]
    if "subject" not in columns:
        named = ("name", "names", *["label", "labels", "id"] * (sole and len(others) == 1))
        if name := next((name for name in named if name in others), ""):
            columns["subject"] = columns.pop(name)
    for name in ("subject", *others):
        if name in columns and _are_paths(columns[name]):
            if "image" not in columns or name == "subject":
                columns.setdefault("image", paths := columns.pop(name))
            if name == "subject":
                return _by_paths(columns, paths, how)
    if "image" in columns and ("subject" not in columns or how in (BY_FOLDER, BY_FILE)):
        return _by_paths(columns, columns["image"], how)
    return columns, []


def people_in(paths: Sequence[str], how: str = "") -> tuple[list[str], str]:
    """Each path's person, and `BY_FOLDER` or `BY_FILE`. Both are empty if the paths do not say.

    Any other `how` than those two rules out `BY_FILE`.
    """
    parts = [PureWindowsPath(path) for path in paths]  # which takes either kind of slash
    folders, stems = [part.parent.name for part in parts], [part.stem for part in parts]
    names = [_NUMBERED.sub("", stem, 1) for stem in stems]
    if how in (BY_FOLDER, BY_FILE):
        worded = how == BY_FILE and all(names) and len(set(names)) > 1
        return (folders if how == BY_FOLDER else names if worded else stems), how
    above = {name for part in parts if not PARTS.fullmatch(name := part.parent.parent.name)}
    one_level = len(above) < 2 and len(set(folders)) > 1
    personal = all(folders) and not any(map(PARTS.fullmatch, set(folders)))
    if personal and (one_level or all(map(str.startswith, names, folders))):
        return folders, BY_FOLDER
    worded = all(
        re.fullmatch(r"\D+", name) and not _POSE.search(name.replace("_", " "))
        for name in set(names)
    )
    if worded and len(set(folders)) == 1 < len(set(names)) and not how:
        return names, BY_FILE
    return [], ""


def said(how: str) -> str:
    """The note on people who were taken from paths."""
    what = "folder" if how == BY_FOLDER else "file name"
    return f"Each face's person is its {what}. Choose with {CHOICE}."


def _by_paths(columns: Columns, paths: np.ndarray, how: str) -> tuple[Columns, list[str]]:
    people, found = people_in(paths.tolist(), how * how.startswith("@"))
    if not found:
        return columns, []
    return columns | {"subject": plain_subjects(np.array(people))}, [said(found)] * (found != how)


def _are_paths(cells: np.ndarray) -> bool:
    return len(cells) > 0 and all(map(IMAGE_NAME.fullmatch, cells))
