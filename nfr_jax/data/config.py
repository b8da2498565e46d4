"""The `data` and `extractor` sections of a configuration."""

from ml_collections import ConfigDict


def data_config() -> ConfigDict:
    """Where the faces come from."""
    return ConfigDict(
        {
            "source": "folder",  # a module of nfr_jax.data.sources
            "path": "",  # an embeddings file, or the source's folder or archive
            "labels": "",  # a label table
            "per_subject": 10,  # images kept a person; 0 keeps all
            "subjects": 0,  # people kept; 0 keeps all
            "attributes": (),  # attributes studied; empty studies all
            "note": "",  # printed in the report
        }
    )


def extractor_config() -> ConfigDict:
    """How an image becomes an embedding."""
    return ConfigDict({"weights": ""})
