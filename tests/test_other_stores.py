"""Embeddings as other tools store them. Ann, bob and cy have two faces each."""

import json
import pickle
import shlex
import subprocess
import sys
from pathlib import Path

import h5py
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import scipy.io
import trees

import nfr_jax
from nfr_jax import Dataset, InputError, read_embeddings
from nfr_jax.data.files.listing import Entry
from nfr_jax.data.files.pairs import read_pairs
from nfr_jax.data.photos import folder_subjects

FACES = np.random.default_rng(0).integers(-16, 16, (6, 32)).astype(np.float32) / 8
NAMES = ["ann", "ann", "bob", "bob", "cy", "cy"]
PATHS = [f"{name}/{name}_{n % 2 + 1:04}.jpg" for n, name in enumerate(NAMES)]
ROWS = list(zip(NAMES, PATHS, FACES.tolist(), strict=True))
EACH = {name: FACES[2 * n : 2 * n + 2] for n, name in enumerate(NAMES[::2])}
LISTS = {name: faces.tolist() for name, faces in EACH.items()}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(name, text):
    trees.write(Path(name), text.encode())
    return name


def check(data):
    np.testing.assert_array_equal(data.embeddings, FACES)
    assert data.subjects.tolist() == NAMES and str(data) == "6 faces of 3 people"


@pytest.mark.parametrize("column", ["identity", "img_name", "path", "name"])
@pytest.mark.parametrize(
    "form",
    ["db/{0}/{1}.jpg", "C:\\Users\\me\\{0}\\{1}.JPG", "/data/{0}_{1}.png", "x{1}/{0}/{0}{1}.jpg"],
)
def test_paths_give_their_people(column, form):
    paths = [form.format(name, number) for number, name in enumerate(NAMES)]
    pd.DataFrame({column: paths, "embedding": FACES.tolist()}).to_csv("f.csv")
    check(data := read_embeddings("f.csv"))
    assert data.images.tolist() == paths and "subject=@folder or subject=@file" in data.notes[0]


@pytest.mark.parametrize("form", ["db/{1}.jpg", "{0}/video{1}/1.jpg", "train/{1}.jpg"])
def test_paths_with_two_readings_name_both(form):
    paths = [form.format(name, number) for number, name in enumerate(NAMES)]
    np.savez("f.npz", embeddings=FACES, identity=[*paths[:-1], paths[-1].replace("train", "val")])
    with pytest.raises(InputError, match="subject=@folder or subject=@file"):
        read_embeddings("f.npz")
    by_folder = read_embeddings("f.npz", columns={"subject": "@folder"})
    assert by_folder.subjects[0] == paths[0].split("/")[-2]


BOX = {"facial_area": {"x": 1, "y": 2}, "landmarks": [[1, 2], [3, 4]], "confidence": 0.9}
DOCUMENTS = {
    "wrapped": {"results": [{"subject": n, "embedding": v} | BOX for n, _, v in ROWS]},
    "twice, with facts": {
        "ok": True,
        "data": {"n": 6, "faces": [{"name": n, "v": v} for n, _, v in ROWS]},
    },
    "under any key": {"staff": [{"subject": n, "embedding": v} for n, _, v in ROWS]},
    "batch axis": [{"subject": n, "embedding": [v]} for n, _, v in ROWS],
    "face-api.js": [{"label": name, "descriptors": faces} for name, faces in LISTS.items()],
    "nested": [{"person": {"name": n}, "face": {"embedding": v} | BOX} for n, _, v in ROWS],
    "faces of each": [{"name": n, "faces": [{"vector": v} for v in vs]} for n, vs in LISTS.items()],
    "by name, wrapped": {"version": 2, "people": LISTS},
    "by name, then image": {
        n: {f"{i}.jpg": v for i, v in enumerate(vs)} for n, vs in LISTS.items()
    },
    "pairs": [[path, vector] for _, path, vector in ROWS],
    "by path": {path: [vector] for _, path, vector in ROWS},
    "columns": {"model": "m", "names": NAMES, "encodings": FACES.tolist()},
}


@pytest.mark.parametrize("kind", DOCUMENTS)
def test_json(kind):
    check(read_embeddings(saved("f.json", json.dumps(DOCUMENTS[kind]))))


def test_a_services_reply_is_one_face_of_nobody():
    reply = saved("f.json", json.dumps({"results": [{"embedding": ROWS[0][2]} | BOX]}))
    assert str(read_embeddings(reply, need_subjects=False)) == "1 face of unnamed people"
    odd = saved("g.json", json.dumps({"antwort": [{"embedding": ROWS[0][2]}]}))
    assert read_embeddings(odd, None, {"rows": "antwort"}, need_subjects=False).subjects == [""]


@pytest.mark.parametrize("names", [NAMES, PATHS])
@pytest.mark.parametrize("kind", ["npy", "json", "txt"])
def test_a_matrix_with_its_names_in_a_second_file(kind, names):
    np.save("matrix.npy", FACES[:, None]), np.save("names.npy", names)
    saved("names.json", json.dumps(names)), saved("names.txt", "\r\n".join(names) + "\n")
    check(read_embeddings("matrix.npy", f"names.{kind}"))


def test_an_array_per_person_and_a_file_per_face():
    np.savez("each.npz", **EACH)
    for name, path, vector in ROWS:
        np.save(saved(f"faces/{path[:-4]}.npy", ""), [vector])
        saved(f"texts/{path[:-4]}.txt", " ".join(map(str, vector)))
        np.save(saved(f"people/{name}.npy", ""), EACH[name])
    lines = (f"imgs/{path} {' '.join(map(str, vector))} \n" for _, path, vector in ROWS)
    for place in ("each.npz", "faces", "texts", "people", saved("feat.list", "".join(lines))):
        check(read_embeddings(place))
    np.savez("two.npz", ann=EACH["ann"], bob=EACH["bob"])
    with pytest.raises(InputError, match="embedding=NAME.*subject=@array"):
        read_embeddings("two.npz")
    assert read_embeddings("two.npz", columns={"subject": "@array"}).subjects.tolist() == NAMES[:4]


def test_other_libraries_files():
    scipy.io.savemat("f.mat", {"features": FACES, "names": np.array(NAMES, object)})
    with h5py.File("f.h5", "w") as file, h5py.File("g.hdf5", "w") as grouped:
        file.update(embeddings=FACES, subject=NAMES)
        grouped.update({path[:-4]: vector for _, path, vector in ROWS})
    halves = {name: np.asarray(faces, jnp.bfloat16) for name, faces in EACH.items()}
    safetensors.numpy.save_file(halves, "f.safetensors")
    pd.DataFrame({"subject": NAMES, "embedding": FACES[:, None].tolist()}).to_parquet("f.parquet")
    for name in ("f.mat", "f.h5", "g.hdf5", "f.safetensors", "f.parquet"):
        check(read_embeddings(name))


@pytest.mark.parametrize(
    "held",
    [
        {"names": NAMES, "encodings": list(FACES)},
        EACH,
        [{"identity": path, "embedding": vector} for _, path, vector in ROWS],
        pd.DataFrame({"subject": NAMES, "embedding": list(FACES)}),
    ],
)
def test_a_pickle_gets_a_line_that_converts_it(held, tmp_path):
    (tmp_path / "f.pkl").write_bytes(pickle.dumps(held))
    with pytest.raises(InputError, match="could run any code") as refusal:
        read_embeddings("f.pkl")
    subprocess.run([sys.executable, *shlex.split(str(refusal.value).split("\n")[1])[1:-1], "f.pkl"])
    check(read_embeddings("faces.json"))


@pytest.mark.parametrize(
    ("files", "people"),
    [
        (["ann.jpg", "Bob Ray.jpg"], ["ann", "Bob Ray"]),
        (["ann_1.jpg", "ann (2).jpg", "bob.jpg"], ["ann", "ann", "bob"]),
        (["IMG_1.jpg", "IMG_2.jpg"], ["cy", "cy"]),
        (["front.jpg", "left.jpg"], ["cy", "cy"]),
        (["cy_home.jpg", "cy_work.jpg"], ["cy", "cy"]),
        (["live.jpg"], ["cy"]),
    ],
)
def test_a_flat_folder(files, people):
    images = [Entry(name, "") for name in files]
    assert folder_subjects(images, "cy")[0] == people
    assert set(folder_subjects(images, "cy", "@folder")[0]) == {"cy"}


@pytest.mark.parametrize(
    "text",
    [
        "name,imagenum1,imagenum2,\nann,1,2,\nbob,1,2,\nann,1,bob,2\nbob,1,cy,1\n",
        "\ufeffann\t1\t2\r\nbob 1 2\r\n\r\nann\t1\tbob\t2\r\nbob\t1\tcy\t1",
        "2\nann 1 2\nbob 1 2\nann 1 bob 2\nbob 1 cy 1",
        "a;b;same\n"
        + "".join(f"{PATHS[a]};{PATHS[b]};1\n" for a, b in ((0, 1), (2, 3), (0, 3), (2, 4))),
    ],
)
def test_pair_lists(text):
    data = Dataset(FACES, np.array(NAMES), images=np.array([f"lfw/{path}" for path in PATHS]))
    assert read_pairs(saved("pairs", text), data).rows.tolist() == [[0, 1], [2, 3], [0, 3], [2, 4]]


def test_lfws_pairs_keep_their_folds_without_the_count(real_data):
    data, path = read_embeddings(real_data / "lfw_dlib128.npz"), real_data / "lfw/pairs.txt"
    bare = read_pairs(saved("pairs", path.read_text().partition("\n")[2]), data)
    np.testing.assert_array_equal(bare.folds, np.arange(6000) // 600)
    assert bare.fold_of == read_pairs(path, data).fold_of


class Tensor:
    """Like PyTorch's in a graph, which NumPy cannot read until it is detached."""

    def __init__(self, values):
        self.values = values

    def detach(self):
        return self

    float = detach

    def cpu(self):
        return self.values


def test_every_form_in_memory_gives_the_same_probes(fitted):
    model, frame = fitted("nfr_eq"), pd.DataFrame({"embedding": list(FACES)}, index=range(9, 3, -1))
    for form in (
        frame["embedding"],
        frame["embedding"].map(lambda row: [row.tolist()]),
        [Tensor(row[None]) for row in FACES],
        Tensor(FACES),
        jnp.asarray(FACES[:, None], jnp.bfloat16),
    ):
        np.testing.assert_array_equal(model.probe(form), model.probe(FACES))
        fitted_on = nfr_jax.TemplateTransformer("none").fit_transform(form)
        np.testing.assert_array_equal(fitted_on, FACES)


def test_no_message_quotes_much_of_its_input(nfr):
    for text in ("A" * 100_000, "a b " * 30_000):
        errors = nfr(
            "embed", f"--input={saved('f.csv', text)}", "--output=o.npz", f"--columns={text}"
        )[2]
        assert 0 < len(errors) < 900
    said = nfr("embed", f"--input={saved('f.json', json.dumps(LISTS))}", "--output=o.npz")[2]
    assert said == "Read 6 faces of 3 people.\n"
