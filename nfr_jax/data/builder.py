"""The tensorflow-datasets builder that image data sets extend.

A prepared data set is an index: labels, and the location of each image's bytes. No image is copied.
"""

import contextlib
import inspect
import io
import logging
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

import filelock
import numpy as np
import pyarrow as pa
import pyarrow.parquet
import tensorflow_datasets as tfds
from tensorflow_datasets.core import writer

from nfr_jax.common.atomic import PathLike
from nfr_jax.common.downloads import cache_folder
from nfr_jax.common.errors import InputError, not_found
from nfr_jax.data.files.columns import tidy
from nfr_jax.data.files.listing import Entry, list_files, listing_notes, slot, stamp
from nfr_jax.data.photos import Photos

Example = tuple[Entry, Mapping[str, str]]  # an image, and its "subject" and `LABELS`


class FaceBuilder(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Subclasses implement `examples`. The index is rebuilt if their data or module changes."""

    VERSION = tfds.core.Version("1.0.0")
    LABELS: ClassVar[tuple[str, ...]] = ()
    ARCHIVES: ClassVar[str] = ""  # a pattern for the stems of archives that the folder may hold
    ADVICE: ClassVar[str] = ""  # where to get the data and where to put it; may use {path}

    def __init__(self, path: PathLike, **options: Any) -> None:
        self.path = Path(path).expanduser()
        self.files = list_files(self.path, self.ARCHIVES)
        if not self.files:
            raise self.missing()
        code = (__file__, inspect.getfile(type(self)))
        sources = sorted({*code, *(entry.file for entry in self.files)} - {""})
        self._home = cache_folder("datasets") / f"{self.name}-{slot(self.path)}"
        options.setdefault("data_dir", self._home / stamp(*sources))
        # Parquet, because array_record is not made for every platform.
        super().__init__(file_format="parquet", **options)

    def examples(self) -> Iterable[Example]:
        """Each image of the data set, with its labels. An entry whose `file` is "" is missing."""
        raise NotImplementedError

    def missing(self) -> InputError:
        """The error for a path that does not hold this data set."""
        return not_found(self.path, self.ADVICE)

    def photos(self) -> Photos:
        """Prepares the index if need be, and reads it in the order of the images' names."""
        with _quiet(), filelock.FileLock(f"{self._home}.lock"):
            for index in self._home.glob("*"):
                if index != Path(self.data_dir_root):
                    shutil.rmtree(index)
            self.download_and_prepare(
                download_config=tfds.download.DownloadConfig(try_download_gcs=False)
            )
            self.info.read_from_directory(self.data_dir)  # Another process may have prepared it.
            source = self.as_data_source(split="all_images")
            records = sorted(source.__getitems__(range(len(source))), key=lambda r: r["image"])
        entries = [
            Entry(r["image"].decode(), os.fsdecode(r["file"]), int(r["offset"]), int(r["size"]))
            for r in records
        ]
        columns = {
            name: tidy(name, np.array([record[name] for record in records]))
            for name in ("image", "subject", *self.LABELS)
        }
        return Photos(entries, columns, notes=listing_notes(self.files))

    def _info(self) -> tfds.core.DatasetInfo:
        text = dict.fromkeys(("image", "file", "subject", *self.LABELS), np.str_)
        features = tfds.features.FeaturesDict({**text, "offset": np.int64, "size": np.int64})
        return _LocalInfo(builder=self, description=self.__doc__, features=features)

    def _example_writer(self) -> writer.ExampleWriter:
        return _ParquetWriter(self.info.file_format)

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Any]:
        if not (examples := list(self.examples())):
            raise self.missing()
        return {"all_images": self._generate_examples(examples)}

    def _generate_examples(self, examples: list[Example]) -> Iterator[tuple[int, dict[str, Any]]]:
        for key, (entry, labels) in enumerate(examples):
            place = {"image": entry.name, "file": os.fsencode(entry.file), "offset": entry.offset}
            yield key, {**place, "size": entry.size, **labels}


class _LocalInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """Does not look the data set up in Google's cloud."""


class _ParquetWriter(writer.ExampleWriter):
    """The Parquet writer of tensorflow-datasets 4.9.10 silently drops examples after the 100th."""

    def write(self, path: PathLike, examples: Iterable[tuple[int, bytes]]) -> None:
        records = pa.array([record for _, record in examples], pa.binary())
        pyarrow.parquet.write_table(pa.table({"data": records}), os.fspath(path))


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Suppresses the logging and printing of tensorflow-datasets."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)
