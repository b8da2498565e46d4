"""One image to its outcome. This is what a worker process runs."""

import functools
from collections.abc import Callable

import numpy as np
from threadpoolctl import ThreadpoolController

from nfr_jax.faces import resnet
from nfr_jax.faces.align import dlib_chip
from nfr_jax.faces.decode import decode
from nfr_jax.faces.detect import Detector, Face
from nfr_jax.faces.outcome import Outcome, UnusableImage
from nfr_jax.faces.settings import Extractor


def embed_image(content: bytes, extractor: Extractor) -> Outcome:
    """Decodes, detects, aligns and embeds the bytes of an image file."""
    detect, embed = _models(extractor)
    try:
        face = detect(decode(content))
    except UnusableImage as error:
        return Outcome(fault=str(error), code=error.code)
    embedding = embed(face).astype("<f4")
    if not np.isfinite(embedding).all() or not embedding.any():
        return Outcome(
            fault="gives an embedding that is NaN, infinite or all zeros", code="unreadable"
        )
    return Outcome(embedding.tobytes(), central=face.central, bystanders=face.bystanders)


@functools.lru_cache(maxsize=1)
def _models(extractor: Extractor) -> tuple[Detector, Callable[[Face], np.ndarray]]:
    detector = Detector(extractor.landmarks)
    if extractor.onnx:
        from nfr_jax.faces.onnx_model import OnnxModel  # dlib's model needs no onnxruntime

        return detector, OnnxModel(extractor.weights, extractor.onnx)
    network = resnet.ResNet(extractor.weights)

    # The products are small: on a busy machine BLAS's threads make them many times slower.
    @ThreadpoolController().wrap(limits=1, user_api="blas")
    def embed(face: Face) -> np.ndarray:
        return network(dlib_chip(face, resnet.SIZE, resnet.PADDING))

    return detector, embed
