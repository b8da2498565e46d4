"""Any folder or archive of `person/image` files, with an optional label table."""

from collections.abc import Iterator

from ml_collections import ConfigDict

from nfr_jax.common.errors import InputError
from nfr_jax.data.builder import Example, FaceBuilder
from nfr_jax.data.dataset import Dataset
from nfr_jax.data.file_or_folder import recognise
from nfr_jax.data.photos import folder_subjects


class PersonFolder(FaceBuilder):
    """Photos in one folder per person."""

    ADVICE = "Put photos in {path}/PERSON/, or name a folder or an embeddings file in data.path."

    def examples(self) -> Iterator[Example]:
        images = [entry for entry in self.files if entry.is_image]
        subjects, _ = folder_subjects(images, self.path.absolute().name)
        for image, subject in zip(images, subjects, strict=True):
            yield image, {"subject": subject}


def load(config: ConfigDict) -> Dataset:
    if not config.data.path:
        raise InputError("Name a folder of photos or an embeddings file in data.path.")
    folder = PersonFolder(config.data.path)
    return (recognise(folder.files) or folder.photos()).to_dataset(config)
