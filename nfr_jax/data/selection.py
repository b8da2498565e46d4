"""The `data` section of a configuration, and the faces that it selects."""

import dataclasses
from collections.abc import Mapping

import numpy as np
from ml_collections import ConfigDict

from nfr_jax.common import plugins
from nfr_jax.common.atomic import PathLike
from nfr_jax.common.errors import InputError, unknown
from nfr_jax.data.attributes import class_names, with_age_classes
from nfr_jax.data.dataset import Dataset, checked
from nfr_jax.data.files.columns import Naming, plain_name
from nfr_jax.data.files.embeddings import checked_subjects, is_embeddings_file, read_embeddings
from nfr_jax.data.look_alikes import with_groups
from nfr_jax.data.people import sample_rows

SOURCES = "nfr_jax.data.sources"


def data_config() -> ConfigDict:
    """The default `data` section, which says where the faces come from."""
    return ConfigDict(
        {
            "source": "folder",  # a module of nfr_jax.data.sources, or a .py file
            "path": "",  # an embeddings file, or the source's folder or archive
            "labels": "",  # a label table
            "columns": "",  # which column or array is which, as in "subject=name,embedding=vec"
            "pairs": "",  # LFW's pairs.txt, for the pairs protocol
            "per_subject": 10,  # images kept per person; 0 keeps all
            "subjects": 0,  # people kept; 0 keeps all
            "attributes": (),  # attributes studied; empty studies all
            "identities": True,  # false if the subjects are only groups of look-alike photos
            "age_edges": (),  # the ages at which a new age class starts, such as (30, 50)
            "note": "",  # printed in the report
            # Color FERET. The paper does not name its race classes.
            "poses": (),  # poses kept, such as ("fa", "fb"); empty keeps all
            "race_classes": (  # class=race+race; any other race is unknown
                "white=White",
                "asian=Asian+Asian-Southern",
                "black=Black-or-African-American",
                "other=Asian-Middle-Eastern+Hispanic+Native-American+Pacific-Islander+Other",
            ),
            # LFW
            "url": "https://ndownloader.figshare.com/files/5976018",
            "sha256": "055f7d9c632d7370e6fb4afc7468d40f970c34a80d4c6f50ffec63f5a8d536c0",
            "male_names": "",  # a file with the name of an image or a person on each line
            "female_names": "",
        }
    )


def parse_naming(text: str) -> Naming:
    """`data.columns` or `--columns`, such as `subject=name,embedding=vec`, as a mapping."""
    pairs = [pair.partition("=") for pair in text.split(",") if pair.strip()]
    if not all(name.strip() and column.strip() for name, _, column in pairs):
        raise InputError(f"Name columns as in --columns=subject=name,embedding=vec, not {text!r}.")
    return {name.strip(): column.strip() for name, _, column in pairs}


def load_dataset(config: ConfigDict, given: Dataset | None = None) -> Dataset:
    """The selected rows of `given`, or else of the file `data.path` or of `data.source`."""
    data = config.data
    if data.age_edges:
        class_names(data.age_edges)  # Catch a typo before spending an hour on embedding.
    if given is not None:
        dataset = with_groups(checked(given))
    elif is_embeddings_file(data.path) and data.source in plugins.names(SOURCES):
        dataset = named_or_grouped(
            read_embeddings(
                data.path, data.labels, parse_naming(data.columns), need_subjects=False
            ),
            data.path,
        )
    elif load := getattr(plugins.find(SOURCES, "data source", data.source), "load", None):
        dataset = with_groups(checked(load(config)))
    else:
        raise InputError(f"The data source {data.source} must define load(config).")
    dataset = dataclasses.replace(dataset, attributes=kept_attributes(dataset.attributes, config))
    dataset = as_configured(dataset, data)
    rows = kept_rows(dataset.subjects, config, dataset.has_identities)
    return dataset if rows.all() else dataset.take(rows)


def named_or_grouped(dataset: Dataset, path: PathLike) -> Dataset:
    """Refuses rows without a subject, unless all lack one: look-alikes are then grouped."""
    if any(dataset.subjects) or not dataset.attributes:
        return checked_subjects(dataset, path)
    hint = "If a column says who is in each row, name it with subject=NAME in the columns setting."
    grouped = with_groups(dataset)
    return dataclasses.replace(grouped, notes=(*grouped.notes, hint))


def as_configured(dataset: Dataset, data: ConfigDict) -> Dataset:
    """`dataset` with the settings `data.identities` and `data.age_edges` applied."""
    dataset = dataclasses.replace(
        dataset, has_identities=dataset.has_identities and data.identities
    )
    return with_age_classes(dataset, data.age_edges)


def kept_rows(subjects: np.ndarray, config: ConfigDict, has_identities: bool = True) -> np.ndarray:
    """A mask of at most `data.subjects` people and `data.per_subject` images of each.

    Groups of look-alikes are kept whole, since one may hold many people.
    """
    for key in ("subjects", "per_subject"):
        if config.data[key] < 0:
            raise InputError(f"data.{key} must be 0 (all) or more, not {config.data[key]}.")
    people, photos = (config.data[key] or len(subjects) for key in ("subjects", "per_subject"))
    photos = photos if has_identities else len(subjects)
    return sample_rows(np.random.default_rng(config.seed), subjects, people, photos)


def kept_attributes(
    attributes: Mapping[str, np.ndarray], config: ConfigDict
) -> dict[str, np.ndarray]:
    """The attributes named in `data.attributes`, or all of them if it is empty."""
    names = [plain_name(name) for name in config.data.attributes] or list(attributes)
    for name in names:
        if not attributes:
            raise InputError(f"The data has no labels for {name!r}: name a table in data.labels.")
        if name not in attributes:
            raise unknown("attribute", name, attributes)
    return {name: attributes[name] for name in names}
