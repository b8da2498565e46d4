import csv
import io
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from nfr_jax.data.dataset import Dataset
from nfr_jax.data.files import delimited, limits
from nfr_jax.data.files.embeddings import read_embeddings, write_embeddings
from nfr_jax.data.files.npz import read_arrays
from nfr_jax.errors import InputError

VALUES = np.array([[0.125, -1.5, 2.25], [0.5, 0.75, -0.25], [1, 0, 3], [0.25, 4, 0.5]], np.float32)
SUBJECTS = ["007", "7", "NA", "José Díaz"]
IMAGES = ["a/1.jpg", "b/2.jpg", "c/3.jpg", "d/4.jpg"]
ATTRIBUTES = {"gender": ["male", "female", "male", "female"], "age": ["34", "51", "", "20"]}
LABELS = pd.DataFrame({"subject": SUBJECTS, "image": IMAGES, **ATTRIBUTES})
WIDE = pd.concat([LABELS, pd.DataFrame(VALUES).add_prefix("e")], axis=1)
CLEAN = WIDE.to_csv(index=False)


def check(data):
    np.testing.assert_array_equal(data.embeddings, VALUES, strict=True)
    assert data.subjects.tolist() == SUBJECTS
    assert data.images.tolist() == IMAGES
    assert {name: labels.tolist() for name, labels in data.attributes.items()} == ATTRIBUTES


@pytest.fixture
def save(tmp_path):
    def save(content, name="faces.csv"):
        path = tmp_path / name
        if isinstance(content, dict):
            np.savez(path, **content)
        elif isinstance(content, np.ndarray):
            np.save(path, content)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def printed(show):
    return LABELS.assign(embedding=[show(row) for row in VALUES]).to_csv(index=False)


TEXTS = {
    "clean": CLEAN,
    "pandas index": WIDE.to_csv(),
    "index saved twice": WIDE.reset_index(names="Unnamed: 0").to_csv(),
    "tabs": WIDE.to_csv(index=False, sep="\t"),
    "semicolons and decimal commas": WIDE.to_csv(index=False, sep=";", decimal=","),
    "quoted": WIDE.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title and empty rows": "Faces, March\n\n" + CLEAN.replace("\n", "\n\n,,,,,,\n  \n"),
    "header case": CLEAN.replace("subject,", " Subject ,").replace("gender", "GENDER"),
    "label spelling": CLEAN.replace(",male,34", ",Male ,34.0").replace("male,,", "MALE.,N/A,"),
    "spaces": CLEAN.replace(",", ", ").replace("é D", "é\N{NO-BREAK SPACE}D"),
    "minus sign": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "shuffled columns": WIDE[["e2", "age", "e0", "subject", "gender", "e1", "image"]].to_csv(),
    "bare numbers as names": CLEAN.replace("e0,e1,e2", "0,1,2"),
    "numpy cell": printed(lambda row: np.array2string(row, max_line_width=12)),
    "digits in the prefix": CLEAN.replace("e0,e1,e2", "fc7[1],fc7[2],fc7[3]"),
    "array under another name": printed(str).replace("embedding", "vector"),
    "numpy repr": printed(repr),
    "list cell": printed(lambda row: row.tolist()),
    "list of scalars": printed(list),
    "nested list": printed(lambda row: [row.tolist()]),
}


@pytest.mark.parametrize("name", TEXTS)
def test_every_spelling_of_a_csv_is_the_same_data(save, name):
    check(read_embeddings(save(TEXTS[name])))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, ">f8"])
def test_npz_and_npy(save, dtype):
    values = np.asfortranarray(VALUES.astype(dtype))
    columns = {"Subject": SUBJECTS, "image": np.array(IMAGES, "S"), **ATTRIBUTES}
    columns["age"] = [34, 51, np.nan, 20]
    check(read_embeddings(save({"embeddings": values, **columns}, "faces.npz")))
    save(CLEAN, "faces.csv")
    check(read_embeddings(save(values, "faces.npy")))


@pytest.mark.parametrize(
    "frame",
    [WIDE, WIDE.set_index("subject"), LABELS.assign(embedding=list(VALUES))],
)
def test_parquet(save, frame):
    check(read_embeddings(save(frame.astype({"gender": "category"}).to_parquet(), "f.parquet")))


def test_numeric_labels_are_not_dimensions(save):
    text = "subject,gender,label1,label2,age,0,1\n1,0,1,0,30.5,0.5,1\n2,1,0,1,41,2,3\n"
    data = read_embeddings(save(text), columns={"embedding": "0"})
    assert data.embeddings.tolist() == [[0.5, 1], [2, 3]]
    assert list(data.attributes) == ["gender", "age"]
    assert data.attributes["age"].tolist() == ["30.5", "41"]


def test_templates_of_4096_symbols(save):
    templates = np.random.default_rng(0).integers(3, size=(3, 4096), dtype=np.uint8)
    table = (
        pd.DataFrame(templates)
        .add_prefix("t")
        .assign(subject=[5, -10, 7], gender=[0, 1, 0], score1=0.5, score2=0.25)
    )
    stored = {"templates": templates, "subject": [5, -10, 7], "gender": [0, 1, 0]}
    for path in (save(table.to_csv()), save(stored, "t.npz")):
        data = read_embeddings(path)
        np.testing.assert_array_equal(data.embeddings, templates)
        assert data.subjects.tolist() == ["5", "-10", "7"]
        assert data.attributes["gender"].tolist() == ["0", "1", "0"]


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (VALUES[0], "v.npy"),
        ({"arr_0": VALUES[0]}, "v.npz"),
        ("0.125,-1.5,2.25\n", "v.csv"),
        ("0.125 -1.5 2.25\n", "v.txt"),
        ("0.125\n-1.5\n2.25\n", "v.txt"),
        ("0;1;2\n0,125;-1,5;2,25\n", "v.csv"),
        ('embedding\n"[0.125, -1.5, 2.25]"\n', "v.csv"),
        ("embedding\n[0.125 -1.5 2.25]\n", "v.csv"),
    ],
)
def test_a_bare_vector_needs_no_subject(save, content, name):
    data = read_embeddings(save(content, name), need_subjects=False)
    assert data.embeddings.tolist() == [[0.125, -1.5, 2.25]]
    assert data.subjects.tolist() == [""]
    with pytest.raises(InputError, match="'subject' column"):
        read_embeddings(save(content, name))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("0.75", "nan"), "row 2 .* NaN"),
        (CLEAN.replace("0.75", "1e99"), "row 2 .* infinite"),
        (CLEAN.replace("1.0,0.0,3.0", "0,0,0"), "row 3 .* all zeros"),
        (CLEAN.replace("0.75", "x"), "row 2 .* 'x' in 'e1'"),
        (CLEAN.replace("0.75", ""), "row 2 .* '' in 'e1'"),
        (CLEAN.replace(",0.75", ""), "'7,b/2.jpg.* has 6 cells, the header has 7"),
        (CLEAN.replace("NA,", ","), "row 3 .* no subject"),
        (CLEAN.replace("NA,", "x" * 2000 + ","), "row 3 .* over 1024 characters"),
        (CLEAN.replace("e1", "e9"), "missing between 'e0' and 'e2'"),
        (CLEAN.replace("age,", "Gender,"), "2 columns called 'gender'"),
        (CLEAN.replace("e0,e1,e2", "x,y,z"), "numbered column a dimension"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.splitlines()[0], "no rows"),
        ("", "is empty"),
        ("subject,a0,a1,b0,b1\nx,.1,.2,.3,.4\n", "at 'b0' and 'a0'.*--columns=embedding="),
        ("subject,embedding\na,[1 2 3]\nb,[1 ... 3]\n", "row 2 .* cut short"),
        ("subject,embedding\na,[1 2]\nb,[1 2 3]\nc,[1 2 3]\n", "row 1 .* 2 values where most"),
        ("subject,embedding\na,[1 2]\nb,[]\nc,[1 2]\n", "row 2 .* no embedding"),
        ("subject,extractor,e0,e1\na,m,1,2\nb,n,1,2\n", "different extractors"),
    ],
    ids=lambda value: value[-24:] if isinstance(value, str) else "bytes",
)
def test_refusals_name_the_cause(save, content, message):
    with pytest.raises(InputError, match=message):
        read_embeddings(save(content))


def test_rows_are_counted_across_batches(save, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 256)
    rows = [f"p{row},{row + 1},0.5" for row in range(200)]
    data = read_embeddings(save("\n".join(["subject,e0,e1", *rows])))
    assert data.embeddings[:, 0].tolist() == list(range(1, 201))
    with pytest.raises(InputError, match="row 201 "):
        read_embeddings(save("\n".join(["subject,e0,e1", *rows, "q,1,x"])))


@pytest.mark.parametrize(
    "images",
    [
        IMAGES,
        ["1.jpg", "2.jpg", "3.jpg", "4.jpg"],
        ["C:\\x\\" + i[:-4].replace("/", "\\") for i in IMAGES],
    ],
)
def test_labels_join_on_image(save, images):
    table = LABELS.assign(image=images).iloc[::-1].to_csv(index=False, sep=";")
    path = save({"embeddings": VALUES, "image": IMAGES}, "faces.npz")
    check(read_embeddings(path, save("\ufeffOur labels\r\n" + table, "labels.csv")))


def test_a_partial_table_never_labels_a_namesake(save):
    path = save({"embeddings": VALUES, "image": IMAGES, "subject": SUBJECTS}, "faces.npz")
    data = read_embeddings(path, save("image,x1,x2,y1,y2\na/1.jpg,1,2,3,4\nz/2.jpg,5,6,7,8\n"))
    assert data.attributes["x1"].tolist() == ["1", "", "", ""]


def test_labels_join_on_subject_and_count_the_unlabelled(save):
    path = save({"embeddings": VALUES, "subject": ["a", "b", "a", "c"]}, "faces.npz")
    data = read_embeddings(path, save("subject,gender\nb,f\na,m\nz,f\na,M\n"))
    assert data.attributes["gender"].tolist() == ["m", "f", "m", ""]
    assert data.notes == ("1 of 4 images have no row in faces.csv.",)
    by_row = read_embeddings(path, save("subject,age\na,1\nb,2\na,3\nc,4\n"))
    assert by_row.attributes["age"].tolist() == ["1", "2", "3", "4"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("subject,gender\na,m\na,f\n", "subject 'a' both 'm' and 'f'"),
        ("subject,gender\nx,m\n", "matches 0 of the data's 3 subjects"),
        ("gender\nm\nf\n", "2 rows for 4 embeddings"),
    ],
)
def test_ambiguous_labels_are_refused(save, table, message):
    path = save({"embeddings": VALUES, "subject": list("abac")}, "faces.npz")
    with pytest.raises(InputError, match=message):
        read_embeddings(path, save(table))


def claiming(shape):
    header, archive = io.BytesIO(), io.BytesIO()
    fields = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, fields)
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr("embeddings.npy", header.getvalue())
    return archive.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (claiming((10**12, 128)), "limit is 32 GiB"),
        (claiming((10**7, 128)), "cut short"),  # so ten million rows are within the limit
        ({"embeddings": VALUES, "subject": np.array(SUBJECTS, object)}, "pickled"),
        ({"embeddings": VALUES, "subject": SUBJECTS[:3]}, r"\(3,\) for 4 embeddings"),
        ({"a": VALUES, "b": VALUES}, "'a', 'b'.*--columns=embedding="),
        ({"embeddings": VALUES[:0]}, "no rows"),
        ({"embeddings": VALUES * 1j}, "real numbers"),
        (b"hello", "not a zip file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_archives(save, content, message):
    with pytest.raises(InputError, match=message):
        read_embeddings(save(content, "faces.npz"))


def test_the_row_limit_holds_for_every_format(save, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 3)
    for path in (save(CLEAN), save(VALUES, "v.npy"), save(WIDE.to_parquet(), "v.parquet")):
        with pytest.raises(InputError, match="the limit is 3"):
            read_embeddings(path)


@given(suffix=st.sampled_from(["npz", "parquet", "csv"]), place=st.floats(0, 1), cut=st.booleans())
def test_damage_never_escapes_as_another_error(tmp_path_factory, suffix, place, cut):
    archive = io.BytesIO()
    np.savez_compressed(archive, embeddings=VALUES, subject=SUBJECTS)
    whole = {"npz": archive.getvalue(), "parquet": WIDE.to_parquet(), "csv": CLEAN.encode()}[suffix]
    at = int(place * len(whole))
    path = tmp_path_factory.mktemp("damage") / f"faces.{suffix}"
    path.write_bytes(whole[:at] + (b"" if cut else b"\xff" + whole[at + 1 :]))
    try:
        read_embeddings(path)
    except InputError as error:
        assert "\n" not in str(error)


@given(
    values=arrays(np.float32, (3, 4), elements=st.floats(2**-10, 2**10, width=32)),
    subjects=st.lists(st.text('ab07,;"=<%é', min_size=1), min_size=3, max_size=3),
    delimiter=st.sampled_from(",;\t"),
)
def test_what_pandas_writes_is_read_exactly(tmp_path_factory, values, subjects, delimiter):
    path = tmp_path_factory.mktemp("table") / "faces.csv"
    pd.DataFrame(values).assign(subject=subjects).to_csv(path, sep=delimiter)
    data = read_embeddings(path)
    np.testing.assert_array_equal(data.embeddings, values)
    assert data.subjects.tolist() == subjects


def test_writing_round_trips_and_reading_npz_stays_light(tmp_path):
    attributes = {name: np.array(labels) for name, labels in ATTRIBUTES.items()}
    path = tmp_path / "new" / "faces.npz"
    write_embeddings(path, Dataset(VALUES, np.array(SUBJECTS), attributes, np.array(IMAGES), "m-1"))
    check(data := read_embeddings(path))
    assert data.extractor == "m-1"
    assert list(read_arrays(path)) == list(np.load(path))
    with pytest.raises(InputError, match="must end in .npz"):
        write_embeddings(tmp_path / "faces.csv", data)
    script = (
        "import sys, nfr_jax.data.selection, nfr_jax.data.file_or_folder as inputs;"
        "inputs.read_input(sys.argv[1], None);"
        "print({'pandas', 'pyarrow', 'jax', 'dlib', 'tensorflow_datasets'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True) == "set()\n"


def test_real_embeddings(real_data):
    data = read_embeddings(real_data / "lfw_dlib128.npz")
    assert (len(data), len(set(data.subjects))) == (13_233, 5_749)
    assert set(data.attributes["gender"]) == {"", "female", "male"}
