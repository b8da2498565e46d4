"""Trees in the layouts of data sets, filled with LFW photos. Ages and races are made up."""

import bz2
import contextlib
import functools
import http.server
import importlib.util
import io
import os
import tarfile
import threading
from pathlib import Path
from unittest import mock

import pytest
from ml_collections import ConfigDict
from PIL import Image

from nfr_jax.data.selection import data_config
from nfr_jax.faces.settings import extractor_config

RACES = ("White", "Asian", "Black-or-African-American", "Hispanic")
BIRTH_YEARS = (1970, 1960, 1950, 1930)
SHOTS = (("930831", "fa_a"), ("930831", "fb"), ("940128", "fa"), ("960530", "hl"))
ADIENCE_AGES = ("(25, 32)", "(38, 43)", "(48, 53)", "(60, 100)")
ADIENCE_HEADER = (
    "user_id original_image face_id age gender x y dx dy tilt_ang fiducial_yaw_angle fiducial_score"
)


def dlib_weights():
    """The folder with dlib's weights, or None. Importing their package fails, so it is found."""
    package = importlib.util.find_spec("face_recognition_models")
    return package and Path(package.origin).parent / "models"


def lfw_people(real_data, people=80, images=4):
    """(gender, photos) of each person, women and men by turns."""
    women = set((real_data / "lfw/female_names.txt").read_text().split())
    groups = {"female": [], "male": []}
    for folder in sorted((real_data / "lfw/images").iterdir()):
        photos = sorted(folder.glob("*.jpg"))[:images]
        gender = "female" if photos[0].name in women else "male"
        groups[gender].append((gender, photos))
    return [person for pair in zip(*groups.values(), strict=False) for person in pair][:people]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def colorferet_tree(root, real_data, people=80, images=4, packed=True):
    """Fills `root` with dvd1 and dvd2, with the decoys that a real copy has. Returns `root`."""
    for index, (gender, photos) in enumerate(lfw_people(real_data, people, images)):
        subject = f"{index + 1:05d}"
        data = root / f"dvd{1 + 2 * index // people}/data"
        truths = data / "ground_truths/name_value" / subject
        born, race = BIRTH_YEARS[index // 2 % 4], RACES[(index // 2 + index // 8) % 4]
        person = f"id=cfrS{subject}\ngender={gender.title()}\nyob={born}\nrace={race}\n"
        write(truths / f"{subject}.txt", person)
        for photo, (date, pose) in zip(photos, SHOTS, strict=False):
            stem = f"{subject}_{date}_{pose}"
            taken = f"{date[2:4]}/{date[4:]}/19{date[:2]}"
            write(truths / f"{stem}.txt", f"capture_date={taken}\npose={pose[:2]}\nglasses=No\n")
            ppm = io.BytesIO()
            Image.open(photo).save(ppm, "PPM")
            name = f"{subject}/{stem}.ppm" + ".bz2" * packed
            write(
                data / "images" / name, bz2.compress(ppm.getvalue()) if packed else ppm.getvalue()
            )
            for decoy in ("thumbnails", "smaller"):
                write(data / decoy / name, "not the full-size image")
    write(root / "dvd2/gray_feret_cd1/data/images/09999_930831_fa.ppm.bz2", "not a colour image")
    return root


def adience_tree(root, real_data, people=80, images=4, aligned=True):
    """Fills `root` with five fold files and `aligned` or `faces`. Returns `root`."""
    folder, prefix = ("aligned", "landmark") if aligned else ("faces", "coarse_tilt")
    folds = [[ADIENCE_HEADER.split()] for _ in range(5)]
    for index, (gender, photos) in enumerate(lfw_people(real_data, people, images)):
        user, face = f"{1000 + index // 2}@N03", str(index + 1)
        for number, photo in enumerate(photos):
            original = f"{index}{number}_0a1b2c_o.jpg"
            name = f"{prefix}_aligned_face.{face}.{original}"
            write(root / folder / user / name, photo.read_bytes())
            row = [user, original, face, ADIENCE_AGES[index // 2 % 4], gender[0], *"0000000"]
            folds[index % 5].append(row)
    for number, rows in enumerate(folds):
        ending = "\r\n" if number % 2 else "\n"
        write(root / f"fold_{number}_data.txt", "".join("\t".join(row) + ending for row in rows))
    return root


def fairface_tree(root, real_data, people=80):
    """Fills `root` with train, val and their tables, one photo per person. Returns `root`."""
    tables = {part: ["file,age,gender,race,service_test"] for part in ("train", "val")}
    for index, (gender, photos) in enumerate(lfw_people(real_data, people, 1)):
        part = "train" if 2 * index < people else "val"
        name = f"{part}/{len(tables[part])}.jpg"
        write(root / name, photos[0].read_bytes())
        age = ("3-9", "10-19", "20-29", "more than 70")[index % 4]
        tables[part].append(f"{name},{age},{gender.title()},East Asian,True")
    for part, (header, *rows) in tables.items():
        write(root / f"fairface_label_{part}.csv", "\n".join([header, *reversed(rows)]))
    return root


def celeba_tree(root, real_data, people=80, images=4, kaggle=False):
    """Fills `root` as CelebA's authors do, or as Kaggle does, with no people. Returns `root`."""
    folder = root / "img_align_celeba" / ("img_align_celeba" * kaggle)
    rows, identities = [], []
    for index, (gender, photos) in enumerate(lfw_people(real_data, people, images)):
        for photo in photos:
            name = f"{len(rows) + 1:06d}.jpg"
            write(folder / name, photo.read_bytes())
            rows.append([name, "-1", "1" if gender == "male" else "-1", "1"])
            identities.append(f"{name} {2880 + index}\n")
    names = ["5_o_Clock_Shadow", "Male", "Young"]
    if kaggle:
        lines = map(",".join, [["image_id", *names], *rows])
        return write(root / "list_attr_celeba.csv", "\n".join(lines)).parent
    lines = [" ".join(cell.rjust(2) for cell in row) for row in rows]
    text = "\r\n".join([str(len(rows)), " ".join(names) + " ", *lines])
    write(root / "Anno/list_attr_celeba.txt", text)
    write(root / "Anno/identity_CelebA.txt", "".join(identities))
    return root


def pack(folder, archive):
    """Writes `folder`, under its own name, to a .tar, .tgz or .tar.gz file. Returns `archive`."""
    archive.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(archive, "w" if archive.suffix == ".tar" else "w:gz") as tar:
        tar.add(folder, folder.name)
    return archive


def make_config(cache, monkeypatch):
    """A configuration with a cache of its own, local weights, and no address but loopback."""
    pytest.importorskip("dlib")
    if not dlib_weights():
        pytest.skip("install face_recognition_models for dlib's weights")
    monkeypatch.setenv("NFR_CACHE", str(cache))
    config = ConfigDict({"data": data_config(), "extractor": extractor_config(), "seed": 0})
    config.extractor.weights = str(dlib_weights())
    config.data.url = config.extractor.url = "http://127.0.0.1:0/unset"
    return config


@contextlib.contextmanager
def serve(folder):
    """Serves `folder` on loopback. Yields its URL and the list of the paths requested."""
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    handler = functools.partial(Handler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            with mock.patch.dict(os.environ, no_proxy="127.0.0.1"):
                yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()
