"""The `data` section of a configuration, and the faces that it selects."""

import dataclasses
from collections.abc import Mapping

import numpy as np
from ml_collections import ConfigDict

from nfr_jax import plugins
from nfr_jax.data.dataset import Dataset
from nfr_jax.data.files.columns import parse_naming, plain_name
from nfr_jax.data.files.embeddings import is_embeddings_file, read_embeddings
from nfr_jax.data.people import sample_rows
from nfr_jax.errors import InputError, unknown


def data_config() -> ConfigDict:
    """Where the faces come from."""
    return ConfigDict(
        {
            "source": "folder",  # a module of nfr_jax.data.sources
            "path": "",  # an embeddings file, or the source's folder or archive
            "labels": "",  # a label table
            "columns": "",  # which column or array is which, as in "subject=name,embedding=vec"
            "per_subject": 10,  # images kept a person; 0 keeps all
            "subjects": 0,  # people kept; 0 keeps all
            "attributes": (),  # attributes studied; empty studies all
            "note": "",  # printed in the report
            # Color FERET. The paper names neither its age classes nor its race classes.
            "poses": (),  # poses kept, such as ("fa", "fb"); empty keeps all
            "age_edges": (30, 40, 50),  # the age at which each class but the first starts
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


def load_dataset(config: ConfigDict) -> Dataset:
    """Reads the embeddings file in `data.path`, or else runs `data.source`, and trims the rows."""
    if is_embeddings_file(config.data.path):
        dataset = read_embeddings(
            config.data.path, config.data.labels, parse_naming(config.data.columns)
        )
    else:
        source = plugins.find("nfr_jax.data.sources", "data source", config.data.source)
        dataset = source.load(config)
    dataset = dataclasses.replace(dataset, attributes=kept_attributes(dataset.attributes, config))
    rows = kept_rows(dataset.subjects, config)
    return dataset if rows.all() else dataset.take(rows)


def kept_rows(subjects: np.ndarray, config: ConfigDict) -> np.ndarray:
    """A mask of at most `data.subjects` people and `data.per_subject` images of each."""
    for key in ("subjects", "per_subject"):
        if config.data[key] < 0:
            raise InputError(f"data.{key} must be 0 (all) or more, not {config.data[key]}.")
    people, photos = (config.data[key] or len(subjects) for key in ("subjects", "per_subject"))
    return sample_rows(np.random.default_rng(config.seed), subjects, people, photos)


def kept_attributes(
    attributes: Mapping[str, np.ndarray], config: ConfigDict
) -> dict[str, np.ndarray]:
    """Those named in `data.attributes`, or all."""
    names = [plain_name(name) for name in config.data.attributes] or list(attributes)
    for name in names:
        if not attributes:
            raise InputError(f"The data has no labels for {name!r}: name a table in data.labels.")
        if name not in attributes:
            raise unknown("attribute", name, attributes)
    return {name: attributes[name] for name in names}
