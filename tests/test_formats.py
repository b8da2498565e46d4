"""Files of every released format version must open, whole, in every later release.

Each folder in `formats` was written once from synthetic faces, and is never regenerated.
`2/migrated.db` is `1/gallery.db`, sealed under its own model. `records` has a `Verifier`'s.
"""

import contextlib
import hmac
import json
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

import nfr_jax
from nfr_jax.model.model_file import fingerprint

FORMATS = Path(__file__).parent / "formats"


def expected(folder):
    return dict(np.load(folder / "expected.npz"))


@pytest.mark.parametrize(
    "path", sorted(FORMATS.glob("*/*.model")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_a_stored_model_gives_the_templates_it_gave(path):
    stored = expected(path.parent)
    probes = nfr_jax.load(path).probe(stored["faces"])
    # Another processor may round a value across a bin edge.
    assert np.isclose(probes, stored[path.stem], atol=1e-5).mean() > 0.995


@pytest.mark.parametrize(
    ("folder", "file"), [("1", "1/gallery.db"), ("1", "2/migrated.db"), ("2", "2/gallery.db")]
)
def test_a_stored_gallery_knows_its_people(folder, file, tmp_path):
    model, stored = nfr_jax.load(FORMATS / folder / "nfr_eq.model"), expected(FORMATS / folder)
    gallery = nfr_jax.Gallery(shutil.copy(FORMATS / file, tmp_path), model)
    if file == "1/gallery.db":
        with pytest.raises(nfr_jax.InputError, match="nfr rotate"):
            gallery.verify(stored["faces"][0], "007")
        gallery.rotate(tmp_path / "rotated")
    assert gallery.subjects() == ["007", "NA", "zoë"]
    assert gallery.threshold().value == pytest.approx(stored["threshold"])
    for subject, face in zip(gallery.subjects(), stored["faces"], strict=False):
        assert gallery.verify(face, subject).score > 0.99
    before = gallery.verify(stored["faces"][4], "NA")
    gallery.enroll(stored["faces"][3], "new")
    assert gallery.identify(stored["faces"][3])[0].candidates[0].subject == "new"
    assert gallery.verify(stored["faces"][4], "NA").score == before.score


def test_a_record_opens_as_the_docs_say(tmp_path):
    model = nfr_jax.load(FORMATS / "2/nfr_eq.model")
    with contextlib.closing(sqlite3.connect(shutil.copy(FORMATS / "2/gallery.db", tmp_path))) as db:
        header = json.loads(db.execute("SELECT model FROM gallery").fetchone()[0])
        records = dict(db.execute("SELECT subject, template FROM people NATURAL JOIN templates"))
    arrays = b"".join(model.params[name].tobytes() for name in sorted(model.params))
    secret = hmac.digest((fingerprint(model) + model.extras.secret).encode(), arrays, "sha256")
    # HKDF, as in RFC 5869.
    extracted = hmac.digest(header["salt"].encode(), secret, "sha256")
    key = hmac.digest(extracted, b"nfr-jax gallery 2\1", "sha256")
    check = hmac.digest(extracted, key + b"nfr-jax gallery 2\2", "sha256")
    assert check[:16].hex() == header["check"]
    planes = AESGCM(key).decrypt(records["zoë"][:12], records["zoë"][12:], "zoë".encode())
    low, high = np.unpackbits(np.frombuffer(planes, np.uint8), bitorder="little").reshape(2, -1)
    assert np.all((low + 2 * high)[:256] != expected(FORMATS / "2")["nfr_eq"][2])
