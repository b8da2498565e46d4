"""Face extraction against a plain dlib loop, on the real `person/image` photos in $NFR_PHOTOS."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

from benchmarks.measure import Result, timed
from nfr_jax.data.file_or_folder import read_input
from nfr_jax.faces.settings import LANDMARKS, NETWORK, extractor_config


def peer(photos, weights):
    import dlib

    detect, mark = dlib.get_frontal_face_detector(), dlib.shape_predictor(str(weights / LANDMARKS))
    network = dlib.face_recognition_model_v1(str(weights / NETWORK))
    for path in photos.rglob("*.jpg"):
        image = dlib.load_rgb_image(str(path))
        for box in list(detect(image))[:1]:
            network.compute_face_descriptor(image, mark(image, box))


def compare(photos):
    weights, extractor = (
        Path(find_spec("face_recognition_models").origin).parent / "models",
        extractor_config(),
    )
    extractor.weights = str(weights)
    ours, data = timed(lambda: read_input(photos, extractor))
    theirs, _ = timed(lambda: peer(photos, weights))
    return Result(
        f"embed {len(data)} real photos", ours, "dlib loop", theirs, 2 if len(data) > 99 else None
    )


def run():
    if not (folder := os.environ.get("NFR_PHOTOS")):
        print("photos: not run, since NFR_PHOTOS names no folder.", file=sys.stderr)
        return
    yield compare(min(path for path in Path(folder).iterdir() if path.is_dir()))
    yield compare(Path(folder))
