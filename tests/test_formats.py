"""Files of every released format version must open, whole, in every later release.

`formats/1` was written once from synthetic faces, and is never regenerated.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

import nfr_jax

FIRST = Path(__file__).parent / "formats/1"


@pytest.fixture(scope="module")
def expected():
    return dict(np.load(FIRST / "expected.npz"))


@pytest.mark.parametrize("path", sorted(FIRST.glob("*.model")), ids=lambda path: path.stem)
def test_a_stored_model_gives_the_templates_it_gave(path, expected):
    probes = nfr_jax.load(path).probe(expected["faces"])
    # Another processor may round a value across a bin edge.
    assert np.isclose(probes, expected[path.stem], atol=1e-5).mean() > 0.995


def test_a_stored_gallery_knows_its_people(expected, tmp_path):
    model = nfr_jax.load(FIRST / "nfr_eq.model")
    gallery = nfr_jax.Gallery(shutil.copy(FIRST / "gallery.db", tmp_path), model)
    assert gallery.subjects() == ["007", "NA", "zoë"]
    assert gallery.threshold().value == pytest.approx(expected["threshold"])
    for subject, face in zip(gallery.subjects(), expected["faces"], strict=False):
        assert gallery.verify(face, subject).score > 0.99
    gallery.enroll(expected["faces"][3], "new")
    assert gallery.identify(expected["faces"][3])[0].candidates[0].subject == "new"
