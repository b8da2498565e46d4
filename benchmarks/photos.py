"""Photos to embeddings, against plain loops over dlib and over OpenCV and onnxruntime.

$NFR_PHOTOS names a folder of real `person/image.jpg` photos. $NFR_ONNX names an ArcFace model of
112 pixels, with YuNet's file beside it.
"""

import os
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.measure import Result, seconds, timed
from nfr_jax.common.parallel import cores
from nfr_jax.data.file_or_folder import read_input
from nfr_jax.faces import pipeline
from nfr_jax.faces.align import FIVE_POINTS
from nfr_jax.faces.settings import LANDMARKS, NETWORK, YUNET, extractor_config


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


def opencv_loop(photos, weights):
    """Both libraries use every core. A large photo is shrunk for the detector, as it must be."""
    import cv2
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = cores()
    network = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
    detector = cv2.FaceDetectorYN.create(str(weights.parent / YUNET), "", (320, 320), 0.6)
    template = np.stack([FIVE_POINTS.real, FIVE_POINTS.imag], 1)
    rows = []
    for path in sorted(photos.rglob("*.jpg")):
        image = cv2.imread(str(path))
        scale = min(1, 640 / max(image.shape))
        small = cv2.resize(image, None, fx=scale, fy=scale) if scale < 1 else image
        detector.setInputSize(small.shape[1::-1])
        if (faces := detector.detect(small)[1]) is not None:
            points = max(faces, key=lambda face: face[2])[4:14].reshape(5, 2) / scale
            matrix, _ = cv2.estimateAffinePartial2D(points, template, method=cv2.LMEDS)
            chip = cv2.warpAffine(image, matrix, (112, 112))
            batch = cv2.dnn.blobFromImage(chip, 1 / 127.5, mean=(127.5,) * 3, swapRB=True)
            rows.append(network.run(None, {network.get_inputs()[0].name: batch})[0])
    return rows


def compare_yunet(photos, weights, kind):
    extractor = extractor_config()
    extractor.update(weights=str(weights), detector=str(weights.parent / YUNET))
    counts = {}

    def ours():
        pipeline.loaded.cache_clear()  # Both sides load their networks each time.
        counts["ours"] = len(read_input(photos, extractor))

    def theirs():
        counts["theirs"] = len(opencv_loop(photos, weights))

    costs = seconds(ours, 3), seconds(theirs, 3)
    note = f"the peer embeds {counts['theirs']}"
    case = f"YuNet and ONNX, {counts['ours']} {kind}"
    return Result(case, costs[0], "OpenCV and onnxruntime loop", costs[1], 2, note)


def enlarge(photos, folder, count=48):
    """Writes 12-megapixel copies, with grain so that each takes about 3 MB, as a phone's does."""
    grain = np.random.default_rng(0).integers(-7, 8, (3024, 4032, 1), dtype=np.int16)
    for number, path in enumerate(sorted(photos.rglob("*.jpg"))[:count]):
        frame = Image.new("RGB", (4032, 3024), "grey")
        frame.paste(Image.open(path).resize((2800, 2800)), (100 + 20 * number, 100))
        pixels = (np.asarray(frame) + grain).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(folder / path.name, quality=90)
    return folder


def run():
    if not (folder := os.environ.get("NFR_PHOTOS")):
        print("photos: not run, since NFR_PHOTOS names no folder.", file=sys.stderr)
        return
    yield compare(min(path for path in Path(folder).iterdir() if path.is_dir()))
    yield compare(Path(folder))
    if not (weights := os.environ.get("NFR_ONNX")):
        print("photos: YuNet not run, since NFR_ONNX names no model.", file=sys.stderr)
        return
    yield compare_yunet(Path(folder), Path(weights), "real photos")
    with tempfile.TemporaryDirectory() as scratch:
        large = enlarge(Path(folder), Path(scratch))
        yield compare_yunet(large, Path(weights), "photos enlarged to 12 megapixels")
