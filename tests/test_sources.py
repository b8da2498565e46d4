import collections
import hashlib
import shutil

import numpy as np
import pytest
import trees
from hypothesis import given
from hypothesis import strategies as st
from ml_collections import ConfigDict

from nfr_jax.common.errors import InputError
from nfr_jax.data.file_or_folder import read_input, recognise
from nfr_jax.data.files.listing import list_files
from nfr_jax.data.selection import kept_rows, load_dataset
from nfr_jax.data.sources import adience, colorferet


@pytest.fixture
def config(tmp_path, monkeypatch):
    return trees.make_config(tmp_path / "cache", monkeypatch)


@pytest.fixture
def lfw(tmp_path, real_data):
    """Two photos each of a woman, a man and a woman."""
    for _, photos in trees.lfw_people(real_data, 3, 2):
        for photo in photos:
            trees.write(tmp_path / "lfw" / photo.parent.name / photo.name, photo.read_bytes())
    return tmp_path / "lfw"


def load(config, source, path, **data):
    config.data.update(source=source, path=str(path), **data)
    return load_dataset(config)


def assert_rows_are_of(data, real_data, people, images):
    """Each row is the published embedding of the photo that the tree put there."""
    truth = np.load(real_data / "lfw_dlib128.npz")
    rows = dict(zip(truth["image"], truth["embeddings"], strict=True))
    photos = [photo for _, some in trees.lfw_people(real_data, people, images) for photo in some]
    expected = [rows[f"{photo.parent.name}/{photo.name}"] for photo in photos]
    np.testing.assert_allclose(data.embeddings, expected, atol=1e-4)


@pytest.mark.parametrize("form", ["bz2", "ppm", "tar", "folder with tar"])
def test_colorferet(config, tmp_path, real_data, form, capfd):
    path = trees.colorferet_tree(tmp_path / "colorferet", real_data, 3, 3, packed=form != "ppm")
    if "tar" in form:
        tar = trees.pack(path, tmp_path / "data/colorferet.tar")
        shutil.rmtree(path)
        path = tar if form == "tar" else tar.parent
    data = load(config, "colorferet", path, age_edges=(24, 34))
    assert_rows_are_of(data, real_data, 3, 3)
    assert data.subjects.tolist() == ["00001"] * 3 + ["00002"] * 3 + ["00003"] * 3
    assert list(data.attributes) == ["gender", "age", "race"]
    assert data.attributes["gender"][::3].tolist() == ["female", "male", "female"]
    assert data.attributes["race"][::3].tolist() == ["white", "white", "asian"]
    ages = ["0-23", "0-23", "24-33"] * 2 + ["24-33", "24-33", "34+"]  # born 1970, 1970, 1960
    assert data.attributes["age"].tolist() == ages
    assert not data.failures and not capfd.readouterr().out
    assert not list((tmp_path / "cache").glob("archives/*"))


def test_colorferet_settings_and_changed_labels(config, tmp_path, real_data):
    path = trees.colorferet_tree(tmp_path / "colorferet", real_data, 2, 2, packed=False)
    data = load(config, "colorferet", path, poses=("fb",), race_classes=("Asian",))
    assert data.images.tolist() == ["00001/00001_930831_fb.ppm", "00002/00002_930831_fb.ppm"]
    assert "The race is unknown for 2 of 2 images." in data.notes
    truth = next(path.rglob("00001.txt"))
    truth.write_text(truth.read_text().replace("White", "Asian"))
    assert load_dataset(config).attributes["race"].tolist() == ["asian", ""]
    truth.write_bytes(b"\xff")
    assert load_dataset(config).attributes["gender"].tolist() == ["", "male"]
    for settings, message in [
        ({"race_classes": ("a=Whit",)}, "Did you mean 'white'"),
        ({"poses": ("front",)}, "Unknown pose"),
        ({"age_edges": (40, 30)}, "rising"),
    ]:
        with pytest.raises(InputError, match=message):
            load(config, "colorferet", path, **settings)


def test_every_real_colorferet_name_parses(config, tmp_path, real_data):
    names = (real_data / "colorferet/image_names.txt").read_text().split()
    for name in names:
        trees.write(tmp_path / f"feret/dvd1/data/images/{name[:5]}/{name}.ppm.bz2", b"")
    columns = colorferet.ColorFeret(tmp_path / "feret").photos().columns
    assert [image[6:-4] for image in columns["image"]] == sorted(names)
    assert (len(columns["subject"]), len(set(columns["subject"]))) == (11_338, 994)
    assert set(columns["pose"]) == set(colorferet.POSES)


def test_the_real_adience_folds(config, real_data):
    photos = adience.with_classes(adience.Adience(real_data / "adience").photos())
    assert (len(photos.entries), len(set(photos.columns["subject"]))) == (19_370, 2_284)
    genders = collections.Counter(photos.columns["gender"])
    assert genders == {"female": 9_372, "male": 8_120, "": 1_099 + 779}
    # Counted with `cut -f4 | sort | uniq -c`: the standard range, then the odd values within it.
    assert collections.Counter(photos.columns["age"]) == {
        "0-2": 2_488 + 3,
        "4-6": 2_140,
        "8-12": 2_124,
        "15-20": 1_642,
        "25-32": 5_004 + 77 + 11 + 3,
        "38-43": 2_293 + 46 + 1,
        "48-53": 830,
        "60-100": 872,
        "": 748 + 1_099 - (3 + 11 + 3 + 1) + 6 + 1,
    }
    assert [note.split(" (")[0] for note in photos.notes] == [
        "Odd ages, put in the one range that they touch: 141 rows",
        "Ages left unknown: 1,836 rows",
        "Genders left unknown: 1,878 rows",
    ]
    with pytest.raises(InputError, match="aligned.tar.gz"):
        load(config, "adience", real_data / "adience")


@pytest.mark.parametrize("folder", ["aligned", "faces"])
def test_adience_with_the_faults_of_the_older_copy(config, tmp_path, real_data, folder):
    path = trees.adience_tree(tmp_path / "adience", real_data, 3, 2, aligned=folder == "aligned")
    if folder == "faces":
        trees.pack(path / folder, path / "faces.tar.gz")
        shutil.rmtree(path / folder)
    fold = path / "fold_0_data.txt"
    lines = fold.read_text().replace("(25, 32)", "(25, 23)").splitlines()
    fold.write_text("\n".join([*lines, lines[1], "9@N00\tgone.jpg\t9\tNone\tu"]))
    data = load(config, "adience", path)
    assert_rows_are_of(data, real_data, 3, 2)
    assert data.subjects.tolist() == list("112233")
    assert data.attributes["age"].tolist() == ["25-32"] * 4 + ["38-43"] * 2
    assert data.attributes["gender"][::2].tolist() == ["female", "male", "female"]
    assert data.failures == (("9@N00/landmark_aligned_face.9.gone.jpg", "is missing"),)
    assert data.notes[0].startswith("Repeated rows, dropped: 1 ")


def test_lfw_downloads_once_and_checks_the_sum(config, tmp_path, lfw, monkeypatch):
    archive = trees.pack(lfw, tmp_path / "site/lfw.tgz")
    monkeypatch.chdir(tmp_path)
    with trees.serve(archive.parent) as (url, requests):
        with pytest.raises(InputError, match="404.*\n.*put it in data/lfw"):
            load(config, "lfw", "data/lfw", url=f"{url}/absent")
        with pytest.raises(InputError, match="wrong checksum"):
            load(config, "lfw", "data/lfw", url=f"{url}/lfw.tgz")
        assert not list((tmp_path / "cache/downloads").iterdir())
        config.data.sha256 = hashlib.sha256(archive.read_bytes()).hexdigest()
        requests.clear()
        first, second = load_dataset(config), load_dataset(config)
    assert requests == ["/lfw.tgz"]
    assert first.images.tolist() == sorted(str(p.relative_to(lfw)) for p in lfw.glob("*/*"))
    assert first.digest() == second.digest() == load(config, "lfw", lfw).digest()


def test_lfw_genders_from_name_lists(config, real_data, lfw):
    lists = {f"{g}_names": str(real_data / f"lfw/{g}_names.txt") for g in ("male", "female")}
    data = load(config, "lfw", lfw, **lists)
    truth = np.load(real_data / "lfw_dlib128.npz")
    gender = dict(zip(truth["image"], truth["gender"], strict=True))
    assert data.attributes["gender"].tolist() == [gender[image] for image in data.images]


def test_the_real_utkface_names_give_the_published_labels(real_data):
    photos = recognise(list_files(real_data / "utkface"))
    truth = np.load(real_data / "utkface_dlib128.npz")
    rows = [truth["image"].tolist().index(image) for image in photos.columns["image"]]
    assert len(rows) == 60 and not photos.has_identities and not photos.notes
    for name in ("gender", "race", "age"):
        assert photos.columns[name].tolist() == truth[name][rows].astype(str).tolist()


def test_utkface_with_its_odd_names_and_second_copies(config, tmp_path, real_data, nfr):
    names = ["24_0_3_20170116220224657jpg.chip.jpg", "39_1_20170116174525125.jpg.chip.jpg"]
    for name, (_, photos) in zip(names, trees.lfw_people(real_data, 2, 1), strict=True):
        trees.write(tmp_path / "utk/UTKFace" / name, photos[0].read_bytes())
    trees.write(tmp_path / "utk/crop_part1" / names[0], b"a second copy")
    data = load(config, "utkface", tmp_path / "utk")
    assert_rows_are_of(data, real_data, 2, 1)
    labels = {name: values.tolist() for name, values in data.attributes.items()}
    assert labels == {"gender": ["male", ""], "race": ["indian", ""], "age": ["24", "39"]}
    assert not data.has_identities and len(set(data.subjects)) == 2
    assert load(config, "folder", tmp_path / "utk").digest() == data.digest()
    weights = f"--config.extractor.weights={config.extractor.weights}"
    _, said, notes = nfr(
        "embed", "--input", tmp_path / "utk", "--output", tmp_path / "u.npz", weights
    )
    assert "2 groups of look-alikes" in said and "1 images are left out" in notes
    stored = load(config, "folder", tmp_path / "u.npz", age_edges=(30,))
    assert not stored.has_identities and stored.attributes["age"].tolist() == ["0-29", "30+"]


def test_utkface_photos_sorted_by_person_are_a_folder_of_people(tmp_path):
    for person in ("ann", "bea"):
        trees.write(tmp_path / person / "24_1_3_20170116220224657.jpg.chip.jpg", b"")
    assert recognise(list_files(tmp_path)) is None


def test_fairface_with_a_table_that_a_spreadsheet_saved(config, tmp_path, real_data):
    path = trees.fairface_tree(tmp_path / "fairface", real_data, 4)
    table = path / "fairface_label_train.csv"
    text = table.read_text() + "\ntrain/9.jpg,20-29,Male,White,False"
    table.write_text(text.replace("3-9", "03-Sep").replace("10-19", "Oct-19").replace(",", ";"))
    data = load(config, "fairface", path)
    assert_rows_are_of(data, real_data, 4, 1)
    assert {name: values.tolist() for name, values in data.attributes.items()} == {
        "gender": ["female", "male"] * 2,
        "race": ["east asian"] * 4,
        "age": ["3-9", "10-19", "20-29", "more than 70"],
    }
    assert not data.has_identities and data.notes[0].startswith("1 rows of fairface_label_train")
    assert read_input(path, config.extractor, cache=True).digest() == data.digest()
    assert load(config, "fairface", trees.pack(path, tmp_path / "f.tgz")).digest() == data.digest()
    assert len(load(config, "fairface", path, subjects=3)) == 3


@pytest.mark.parametrize("kaggle", [False, True])
def test_celeba(config, tmp_path, real_data, kaggle):
    path = trees.celeba_tree(tmp_path / "celeba", real_data, 2, 2, kaggle)
    data = load(config, "celeba", path)
    assert_rows_are_of(data, real_data, 2, 2)
    assert {name: values.tolist() for name, values in data.attributes.items()} == {
        "5_o_clock_shadow": ["no"] * 4,
        "gender": ["female", "female", "male", "male"],
        "age": ["young"] * 4,
    }
    assert data.has_identities != kaggle
    assert kaggle or data.subjects.tolist() == ["2880", "2880", "2881", "2881"]
    assert read_input(path, config.extractor, cache=True).digest() == data.digest()


def test_a_changed_folder_gives_fresh_results(config, tmp_path, lfw):
    first, *_, last = sorted(lfw.glob("*/*"))
    table = trees.write(tmp_path / "labels.csv", f"Subject;Hat\n{first.parent.name};Yes\n")
    before = load(config, "folder", lfw, labels=str(table))
    assert before.attributes["hat"].tolist() == ["yes", "yes", "", "", "", ""]
    zipped = shutil.make_archive(tmp_path / "zipped", "zip", tmp_path, "lfw")
    assert load(config, "folder", zipped).digest() == before.digest()
    first.write_bytes(last.read_bytes())
    last.unlink()
    trees.write(lfw / "stray.jpg", b"")
    after = load(config, "folder", lfw)
    np.testing.assert_array_equal(after.embeddings, before.embeddings[[5, 1, 2, 3, 4]])
    assert [image for image, _ in after.failures] == ["stray.jpg"]


def test_images_are_chosen_before_they_are_embedded(config, tmp_path):
    for number in range(12):
        trees.write(tmp_path / f"photos/{number % 4}/{number}.jpg", b"broken")
    with pytest.raises(InputError, match="None of the 6 images"):
        load(config, "folder", tmp_path / "photos", subjects=3, per_subject=2)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("colorferet", "nist.gov.*nowhere"),
        ("adience", "fold_0_data.txt.*nowhere"),
        ("lfw", "lfw.tgz.*nowhere"),
        ("folder", "nowhere/PERSON"),
        ("utkface", "UTKFace.tar.gz.*nowhere"),
        ("fairface", "fairface_label_train.csv.*nowhere"),
        ("celeba", "identity_CelebA.txt.*nowhere"),
        ("adiense", "Did you mean 'adience'"),
    ],
)
def test_a_missing_data_set_says_what_to_do(config, tmp_path, source, message):
    with pytest.raises(InputError, match=message):
        load(config, source, tmp_path / "nowhere")
    trees.write(tmp_path / "nowhere/readme.txt", "other things")
    with pytest.raises(InputError, match=message):
        load_dataset(config)


def test_an_embeddings_file_stands_in_for_any_source(config, real_data):
    data = load(config, "lfw", real_data / "lfw_dlib128.npz", attributes=("Gender",))
    assert (len(data), len(set(data.subjects)), list(data.attributes)) == (
        10_489,
        5_749,
        ["gender"],
    )
    config.data.attributes = ("gendre",)
    with pytest.raises(InputError, match="Did you mean 'gender'"):
        load_dataset(config)


@given(st.lists(st.sampled_from("abcde"), min_size=1), st.integers(0, 6), st.integers(0, 4))
def test_selection_keeps_as_much_as_it_may(names, people, per_person):
    config = ConfigDict({"seed": 1, "data": {"subjects": people, "per_subject": per_person}})
    subjects = np.array(names)
    kept = subjects[kept_rows(subjects, config)]
    assert len(set(kept)) == min(len(set(names)), people or 99)
    for name, count in collections.Counter(kept).items():
        assert count == min(names.count(name), per_person or len(names))
    assert kept_rows(kept, config).all()
