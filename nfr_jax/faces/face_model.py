"""Photos to embeddings from Python, one at a time."""

import os
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image

from nfr_jax.common.atomic import PathLike
from nfr_jax.common.errors import InputError, reading
from nfr_jax.common.limits import MAX_PHOTO
from nfr_jax.common.settings import set_key
from nfr_jax.faces.settings import extractor_config, resolve

PhotoLike = PathLike | IO[bytes] | bytes | bytearray | memoryview | Image.Image | np.ndarray


class FaceModel:
    """Finds, checks and embeds the face in a photo. Threads and forked children may share it.

    Args:
        weights: a folder with dlib's two files, or an .onnx file. If empty, dlib's are downloaded.
        quality: whether to refuse photos too poor to tell people apart.
        made_by: a model's `extractor`. This selects the pipeline that the model was made with.
        **keys: the other keys of `extractor_config`, such as `detector` and `preset`.

    Attributes:
        identity: what to pass to a `Gallery`'s methods as `extractor`.
    """

    def __init__(
        self, weights: PathLike = "", *, quality: bool = True, made_by: str = "", **keys: Any
    ) -> None:
        config = extractor_config()
        for key, value in {"weights": weights, **keys}.items():
            if value is not None:
                set_key(config, key, value)
        self._extractor = resolve(config, made_by)
        self._quality = quality
        self.identity = self._extractor.identity
        if made_by not in ("", self.identity):
            raise InputError(
                f"These weights and keys give the extractor {self.identity!r}, not {made_by!r}."
            )
        from nfr_jax.faces.pipeline import Pipeline  # `resolve` has checked the optional imports.

        self._load = Pipeline
        self._pipelines = {os.getpid(): Pipeline(self._extractor)}

    def embed(self, photo: PhotoLike) -> np.ndarray:
        """The (d,) embedding of a path, a file object, its bytes, a Pillow image or an RGB array.

        Raises:
            InputError: its `code` is no_face, several_faces, poor_quality or unreadable.
        """
        # A forked child reloads the networks, since another thread may have held their locks.
        if (process := os.getpid()) not in self._pipelines:
            self._pipelines[process] = self._load(self._extractor)
        outcome = self._pipelines[process](_source(photo), self._quality)
        if outcome.fault:
            name = photo if isinstance(photo, str | os.PathLike) else "The photo"
            raise InputError(f"{name!s} {outcome.fault}.", outcome.code)
        return np.frombuffer(outcome.embedding, "<f4").copy()


def _source(photo: PhotoLike) -> bytes | Image.Image:
    if isinstance(photo, str | os.PathLike):
        if len(name := str(photo)) > 4096 or name.startswith("data:"):
            cause = f"{name[:30]!r}... is no path. If it is a photo, decode it to bytes first."
            raise InputError(cause, "unreadable")
        return _read(Path(photo).expanduser())
    if hasattr(photo, "read"):
        photo = photo.read(MAX_PHOTO + 1)
        if not isinstance(photo, bytes) or len(photo) > MAX_PHOTO:
            cause = f"A photo's file must be binary, and at most {MAX_PHOTO >> 20} MiB."
            raise InputError(cause, "unreadable")
    if isinstance(photo, bytes | bytearray | memoryview):
        return bytes(photo)
    if isinstance(photo, Image.Image):
        return photo
    pixels = np.asarray(photo)
    if pixels.dtype != np.uint8 or pixels.shape[2:] not in ((), (3,), (4,)) or pixels.ndim < 2:
        raise InputError(
            "A photo is a path, a file's bytes, a Pillow image or a (height, width, 3) array of "
            f"uint8, not a {type(photo).__name__} of shape {pixels.shape} and type {pixels.dtype}.",
            "unreadable",
        )
    return Image.fromarray(pixels)


def _read(path: Path) -> bytes:
    try:
        with reading(path, "a photo"):  # It refuses a pipe or a device without opening it.
            if path.stat().st_size > MAX_PHOTO:
                raise InputError(f"{path} is over {MAX_PHOTO >> 20} MiB, a photo's limit.")
            return path.read_bytes()
    except InputError as error:
        raise InputError(str(error), "unreadable") from None
