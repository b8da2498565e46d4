"""The false match rate among the damaged photos that the quality checks accept.

python -m benchmarks.poor_photos NAME PHOTOS EMBEDDINGS_FILE WEIGHTS

PHOTOS holds `person/image.jpg` files of LFW's size. The model is fitted on the other people in
EMBEDDINGS_FILE, which the same WEIGHTS made. Both sides of every comparison are damaged alike.
The results go to runs/docs/poor_NAME, where the docs expect the names dlib and arcface.
"""

import contextlib
import io
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter
from scipy.ndimage import uniform_filter1d

import nfr_jax
from benchmarks.measure import save_rows
from nfr_jax.gallery.enrolment import People
from nfr_jax.gallery.thresholds import for_gallery


def on_pixels(change):
    """A damage, from a function of an array of floats."""

    def damage(image, strength):
        pixels = change(np.asarray(image, float), strength)
        return Image.fromarray(np.rint(pixels).clip(0, 255).astype(np.uint8))

    return damage


def blur(image, radius):
    return image.filter(ImageFilter.GaussianBlur(radius))


@on_pixels
def noise(pixels, spread):
    return pixels + np.random.default_rng(int(pixels.sum())).normal(0, spread, pixels.shape)


@on_pixels
def motion(pixels, length):
    return uniform_filter1d(pixels, length, 1)


@on_pixels
def contrast(pixels, share):
    return 128 + (pixels - 128) * share


def jpeg(image, quality):
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


def small(image, side):
    return image.resize((side, side), Image.Resampling.LANCZOS)


def enlarged(image, side):
    return small(image, side).resize(image.size)


def pixelated(image, side):
    return small(image, side).resize(image.size, Image.Resampling.NEAREST)


def crop(image, side):
    left, top = (image.width - side) // 2, (image.height - side) // 2 + 5
    return image.crop((left, top, left + side, top + side))


# Each damage's function, its description, and its strengths: one at which the checks begin to
# refuse photos and, for some, one far past it.
DAMAGE = {
    "none": (lambda image, _: image, "none", [0]),
    "blur": (blur, "blur of radius {}", [2, 6]),
    "motion": (motion, "motion over {} pixels", [7]),
    "brightness": (on_pixels(np.multiply), "{:.0%} brightness", [0.25, 0.06, 2]),
    "contrast": (contrast, "{:.0%} contrast", [0.3]),
    "noise": (noise, "noise of {} grey levels", [15]),
    "blur+noise": (
        lambda image, by: noise(blur(image, by), 5),
        "blur of radius {}, noise of 5",
        [1.5],
    ),
    "jpeg": (jpeg, "JPEG of quality {}", [6]),
    "small": (small, "shrunk from 250 to {} pixels", [70]),
    "enlarged": (enlarged, "shrunk to {} pixels, then enlarged", [48, 28]),
    "pixelated": (pixelated, "pixelated to {} pixels", [100]),
    "cropped": (crop, "cropped to the middle {} pixels", [80]),
    "turned": (lambda image, degrees: image.rotate(degrees), "turned by {}°", [45, 180]),
}


def accepted(faces, images, subjects):
    """The embeddings and the subjects of the photos that pass."""
    embeddings, kept = [], []
    for image, subject in zip(images, subjects, strict=True):
        with contextlib.suppress(nfr_jax.InputError):
            embeddings.append(faces.embed(image))
            kept.append(subject)
    return np.array(embeddings), np.array(kept)


def false_matches(model, embeddings, subjects):
    """(false matches, impostor comparisons): with one photo per template, then with them all."""
    if len(set(subjects)) < 2:
        return [(0, 0), (0, 0)]
    probes, threshold = model.probe(embeddings), for_gallery(model.calibration).value
    ((people, templates),) = People.of(subjects).templates(model, embeddings)
    counts = []
    for owners, references in ((subjects, model.reference(embeddings)), (people, templates)):
        impostor = np.asarray(model.scores(probes, references))[subjects[:, None] != owners]
        counts.append((int((impostor >= threshold).sum()), impostor.size))
    return counts


def fit_without(embeddings_file, paths):
    """A gallery's model that has seen none of the people in `paths`."""
    data = nfr_jax.read_embeddings(embeddings_file)
    seen = np.isin(data.subjects, [path.parent.name for path in paths])
    return nfr_jax.fit_calibrated(data.take(~seen))


def outcomes(paths, embeddings_file, weights):
    model, faces = fit_without(embeddings_file, paths), nfr_jax.FaceModel(weights)
    images, people = [Image.open(p).convert("RGB") for p in paths], [p.parent.name for p in paths]
    for damage, words, strengths in DAMAGE.values():
        for strength in strengths:
            embeddings, subjects = accepted(
                faces, (damage(one, strength) for one in images), people
            )
            counts = false_matches(model, embeddings, subjects)
            row = {"damage": words.format(strength), "passed": len(subjects), "counts": counts}
            print(model.method, row, file=sys.stderr, flush=True)
            yield row


def main(name, photos, embeddings_file, weights):
    paths = sorted(Path(photos).glob("*/*.jpg"))
    save_rows(f"poor_{name}", outcomes(paths, embeddings_file, weights))


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    main(*sys.argv[1:])
