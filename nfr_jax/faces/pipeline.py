"""One image to its outcome: decode, find the face, check it, align it and embed it."""

import functools
from collections.abc import Callable

import numpy as np
from PIL import Image

from nfr_jax.faces.align import dlib_chip
from nfr_jax.faces.decode import Photo
from nfr_jax.faces.detector import LOCK, Detector, Face
from nfr_jax.faces.outcome import Outcome, UnusableImage
from nfr_jax.faces.quality import fault_of
from nfr_jax.faces.search import find_face
from nfr_jax.faces.settings import Extractor


class Pipeline:
    """An extractor's loaded detector and embedding network. Threads may share it."""

    def __init__(self, extractor: Extractor) -> None:
        self.detector = _detector(extractor)
        self.network = _network(extractor)

    def __call__(self, image: bytes | Image.Image, quality: bool, closer: bool = True) -> Outcome:
        """The image's outcome. With `quality`, it says if the photo is too poor to recognise."""
        try:
            found = find_face(Photo(image), self.detector, quality, quality and closer)
        except UnusableImage as error:
            return Outcome(fault=str(error), code=error.code)
        face, central, bystanders = found
        poor = fault_of(face, self.detector.fair) if quality else ""
        embedding = self.network(face).astype("<f4")
        if not np.isfinite(embedding).all() or not embedding.any():
            fault = "gives an embedding that is NaN, infinite or all zeros"
            return Outcome(fault=fault, code="unreadable")
        return Outcome(embedding.tobytes(), poor, central, bystanders, poor and "poor_quality")


# Cached, because a worker process is sent its extractor again with every batch.
loaded = functools.lru_cache(maxsize=1)(Pipeline)


def _detector(extractor: Extractor) -> Detector:
    """Imports only the library that is needed, as `_network` does."""
    if extractor.yunet:
        from nfr_jax.faces.yunet import YuNet

        return YuNet(extractor.detector)
    from nfr_jax.faces.hog import Hog

    return Hog(extractor.detector)


def _network(extractor: Extractor) -> Callable[[Face], np.ndarray]:
    if extractor.onnx:
        from nfr_jax.faces.onnx_model import OnnxModel

        # With HOG the graph is not rewritten, so embeddings match stored models bit for bit.
        return OnnxModel(extractor.weights, extractor.onnx, rewrite=extractor.yunet)
    from threadpoolctl import ThreadpoolController

    from nfr_jax.faces import resnet

    network, pools = resnet.ResNet(extractor.weights), ThreadpoolController()

    def embed(face: Face) -> np.ndarray:
        chip = dlib_chip(face, resnet.SIZE, resnet.PADDING)
        # The products are small: on a busy machine BLAS's threads make them many times slower.
        with LOCK, pools.limit(limits=1, user_api="blas"):
            return network(chip)

    return embed
