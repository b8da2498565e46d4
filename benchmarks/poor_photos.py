"""The false match rate among the damaged photos that the quality checks accept.

python -m benchmarks.poor_photos PHOTOS EMBEDDINGS_FILE WEIGHTS [DAMAGE ...]

PHOTOS holds `person/image.jpg` files of LFW's size. The model is fitted on the other people in
EMBEDDINGS_FILE, which the same WEIGHTS made. Both sides of every comparison are damaged alike.
"""

import contextlib
import io
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter
from scipy.ndimage import uniform_filter1d

import nfr_jax
from nfr_jax.gallery.enrolment import templates_by_person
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


def jpeg(image, quality):
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


def small(image, side):
    return image.resize((side, side), Image.Resampling.LANCZOS)


def crop(image, side):
    left, top = (image.width - side) // 2, (image.height - side) // 2 + 5
    return image.crop((left, top, left + side, top + side))


# Each has strengths around the point where the checks begin to refuse, and one far past it.
DAMAGE = {
    "none": (lambda image, _: image, [0]),
    "blur": (blur, [1.5, 2, 2.5, 6]),
    "motion": (on_pixels(lambda pixels, length: uniform_filter1d(pixels, length, 1)), [5, 7, 9]),
    "brightness": (on_pixels(np.multiply), [0.06, 0.25, 2, 3]),
    "contrast": (on_pixels(lambda pixels, share: 128 + (pixels - 128) * share), [0.3, 0.15]),
    "noise": (noise, [15, 25, 50]),
    "jpeg": (jpeg, [10, 6, 3]),
    "small": (small, [85, 70, 50]),
    "enlarged": (lambda image, side: small(image, side).resize(image.size), [60, 48, 28]),
    "pixelated": (lambda image, side: small(image, side).resize(image.size, 0), [100, 80]),
    "turned": (lambda image, degrees: image.rotate(degrees), [25, 45, 90, 180]),
    "cropped": (crop, [100, 80]),
    "blur+noise": (lambda image, radius: noise(blur(image, radius), 5), [1.5, 4]),
    "turned+blur": (lambda image, radius: blur(image.rotate(180), radius), [1.5]),
}


def accepted(faces, paths, damage, strength):
    """The embeddings and the subjects of the damaged photos that pass."""
    embeddings, subjects = [], []
    for path in paths:
        with contextlib.suppress(nfr_jax.InputError), Image.open(path) as image:
            embeddings.append(faces.embed(damage(image.convert("RGB"), strength)))
            subjects.append(path.parent.name)
    return np.array(embeddings), np.array(subjects)


def false_matches(model, embeddings, subjects):
    """(false matches, impostor comparisons): with one photo per template, then with them all."""
    if len(set(subjects)) < 2:
        return [(0, 0), (0, 0)]
    probes, threshold = model.probe(embeddings), for_gallery(model.calibration).value
    ((people, templates),) = templates_by_person(model, embeddings, subjects)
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


def main(photos, embeddings_file, weights, *kinds):
    paths = sorted(Path(photos).glob("*/*.jpg"))
    model, faces = fit_without(embeddings_file, paths), nfr_jax.FaceModel(weights)
    print(f"| Damage | Strength | Accepted of {len(paths)} | FMR, one photo | FMR, all photos |")
    print("|---" * 5 + "|")
    for kind in kinds or DAMAGE:
        damage, strengths = DAMAGE[kind]
        for strength in strengths:
            embeddings, subjects = accepted(faces, paths, damage, strength)
            rates = [
                f"{wrong / total:.2%} ({wrong} of {total:,})" if total else ""
                for wrong, total in false_matches(model, embeddings, subjects)
            ]
            print(
                "|", " | ".join(map(str, [kind, strength, len(subjects), *rates])), "|", flush=True
            )


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
