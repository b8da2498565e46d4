import csv
import io
import json
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from nfr_jax.common import limits
from nfr_jax.common.errors import InputError
from nfr_jax.data.dataset import Dataset
from nfr_jax.data.files import delimited
from nfr_jax.data.files.embeddings import read_embeddings, write_embeddings
from nfr_jax.data.files.npz import read_arrays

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
    "a header behind a hash": "# Faces\n# " + CLEAN,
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
        (" \n\n", "no rows"),
        (CLEAN + "Total,,,,1.88,3.25,5.5", "the total of the others"),
        ("ann,0.1,0.2\nbea,0.3,0.4\n", "'ann' in '#1'"),
        ("who,embedding\nann,[1 2]\n", "--columns=subject=NAME.*labels are: who"),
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


@pytest.fixture
def shuffled(save):
    """Rows p3, p1, p4, p2 with the images 3, 1, 4, 2. p1 and p2 are male."""
    order = [3, 1, 4, 2]
    keys = {"subject": [f"p{n}" for n in order], "image": [f"00000{n}.jpg" for n in order]}
    return save({"embeddings": VALUES, **keys}, "faces.npz")


def male_table(header, row):
    return "\n".join([header, *(row.format(n=n, male=1 if n < 3 else -1) for n in range(1, 5))])


@pytest.mark.parametrize(
    ("header", "row", "name"),
    [
        ("image_id,Male", "00000{n}.jpg,{male}", "l.csv"),
        ("Male;Who", "{male};p{n}", "l.csv"),
        (",Male", "photos/00000{n}.png,{male}", "l.csv"),
        ("no,Male", "00000{n},{male}", "l.csv"),
        ("Who,,Values\nwho,hat,Male", "p{n},no,{male}", "l.csv"),
        ("4\nYoung Male ", "00000{n}.jpg  1 {male:2}", "l.txt"),
        ("# scores\n#\tperson\timagenum\tMale", "p{n}\t1\t{male}", "l.txt"),
        ("", '{{"photo": "00000{n}.jpg", "Male": {male}}}', "l.jsonl"),
    ],
)
def test_labels_join_on_the_column_that_holds_the_keys(save, shuffled, header, row, name):
    data = read_embeddings(shuffled, save(male_table(header, row), name))
    assert data.attributes["male"].tolist() == ["-1", "1", "-1", "1"]
    assert "order" not in str(data.notes)


@pytest.mark.parametrize(
    ("header", "row", "message"),
    [
        ("photo,Male", "x{n}.jpg,{male}", "'photo'.*matches 0 of the data's 4 images"),
        ("who,Male", "P-{n},{male}", "'who'.*looks like a key"),
        ("user_id,Male", "7{n},{male}", "'user_id'.*looks like a key"),
        ("who,Male\np1,1", "q{n},{male}", "matches 1 of"),
        ("who,twin,Male", "p{n},p{n},{male}", "--columns=subject=NAME"),
        ("", "00000{n}.jpg,{male}", "no header.*#1"),
        ("", "p{n},m{male}", "no header.*#1"),
    ],
)
def test_a_doubtful_key_is_refused(save, shuffled, header, row, message):
    with pytest.raises(InputError, match=message):
        read_embeddings(shuffled, save(male_table(header, row)))


def test_a_join_by_order_is_said(save, shuffled, nfr, tmp_path):
    table = save(male_table("user_id,Male", "7{n},{male}"))
    flags = [f"--input={shuffled}", f"--labels={table}", f"--output={tmp_path / 'out.npz'}"]
    status, _, said = nfr("embed", *flags, "--columns=join=order")
    assert (status, said) == (
        0,
        "Read 4 faces of 4 people.\nfaces.csv is joined to the data by row order.\n",
    )
    assert np.load(tmp_path / "out.npz")["male"].tolist() == ["1", "1", "-1", "-1"]
    assert "Name columns as in" in nfr("embed", *flags, "--columns=subject")[2]
    assert "is an input" in nfr("embed", f"--input={shuffled}", f"--output={shuffled}")[2]


def test_ages_and_an_index_are_not_taken_for_numbered_subjects(save):
    path = save({"embeddings": VALUES, "subject": [3, 2, 1, 0]}, "faces.npz")
    data = read_embeddings(path, save(",age,hat\n0,2,a\n1,3,b\n2,40,a\n3,1,b\n"))
    assert data.attributes["age"].tolist() == ["2", "3", "40", "1"] and "order" in data.notes[0]
    by_id = read_embeddings(path, save("id,hat\n0,a\n1,b\n2,c\n3,d\n"))
    assert by_id.attributes["hat"].tolist() == list("dcba")


@given(order=st.permutations(range(4)), key=st.sampled_from(["subject", "image"]))
def test_the_order_of_a_keyed_table_never_matters(tmp_path_factory, order, key):
    folder = tmp_path_factory.mktemp("join")
    np.savez(folder / "faces.npz", embeddings=VALUES, subject=SUBJECTS, image=IMAGES)
    table = LABELS[[*ATTRIBUTES, key]].rename(columns={key: "anything"}).iloc[list(order)]
    table.to_csv(folder / "labels.csv")
    check(read_embeddings(folder / "faces.npz", folder / "labels.csv"))


def test_users_name_columns_and_arrays(save):
    renamed = LABELS.rename(columns={"subject": "Name", "gender": "sex"}).assign(subject="maths")
    table = renamed.assign(vec=VALUES.tolist(), other=(-VALUES).tolist()).to_csv(index=False)
    naming = {"subject": "name", "embedding": "vec", "gender": "sex"}
    check(read_embeddings(save(table), columns=naming))
    with pytest.raises(InputError, match="Unknown column 'nmae'. Did you mean 'name'"):
        read_embeddings(save(table), columns=naming | {"subject": "Nmae"})
    arrays = {"arr_0": -VALUES, "arr_1": VALUES, "arr_2": SUBJECTS, "image": IMAGES, **ATTRIBUTES}
    check(read_embeddings(save(arrays, "f.npz"), None, {"embedding": "arr_1", "subject": "arr_2"}))
    split = {"arr_0": VALUES, "arr_1": SUBJECTS, "arr_2": VALUES[:1], "arr_3": SUBJECTS[:1]}
    train = read_embeddings(save(split, "f.npz"), None, {"embedding": "arr_0", "subject": "arr_1"})
    assert train.subjects.tolist() == SUBJECTS and len(train.notes) == 2
    wrapped = pd.DataFrame({"who": list("abc"), "vec": [np.arange(500.0)] * 3}).to_csv(index=False)
    assert read_embeddings(save(wrapped), need_subjects=False).embeddings.shape == (3, 500)
    indexed = WIDE.set_index("subject").rename_axis(None).to_csv()
    check(read_embeddings(save(indexed), columns={"subject": "index"}))


def test_tables_without_a_header_are_named_by_position(save):
    naming = {name: f"#{place + 1}" for place, name in enumerate(LABELS)}
    check(read_embeddings(save(WIDE.to_csv(index=False, header=False)), columns=naming))
    values = save(pd.DataFrame(VALUES).to_csv(index=False, header=False), "reps.csv")
    labels = save(LABELS.to_csv(index=False, header=False), "labels.csv")
    check(read_embeddings(values, labels, naming))
    with pytest.raises(InputError, match="labels.csv has no header"):
        read_embeddings(values, labels, {"subject": "#1", "image": "#2"})


def test_an_age_range_in_brackets_is_a_label(save):
    data = read_embeddings(save('subject,age,e0,e1\na,"[20, 30]",1,2\n'))
    assert data.attributes["age"].tolist() == ["[20, 30]"]


def test_a_label_that_is_a_known_name_is_no_header(save):
    data = read_embeddings(save("kind,e0,e1\ndoll,.5,2\nperson,.5,4\n"), need_subjects=False)
    assert data.attributes["kind"].tolist() == ["doll", "person"]


LISTS = LABELS.assign(embedding=VALUES.tolist())


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (LISTS.to_json(orient="records"), "f.json"),
        (LISTS.to_json(), "f.json"),
        (json.dumps(LISTS.to_dict("list")), "f.json"),
        (LISTS.set_index("subject").to_json(orient="index"), "f.json"),
        (WIDE.to_json(orient="records", lines=True).replace('"age":"",', ""), "f.jsonl"),
    ],
    ids=["records", "pandas", "columns", "by name", "lines"],
)
def test_json(save, text, name):
    check(read_embeddings(save(text, name)))


def test_json_with_each_persons_vectors(save):
    data = read_embeddings(save('{"b": [[1, 2], [3, 4]], "a": [5, 6]}', "f.json"))
    assert data.subjects.tolist() == ["b", "b", "a"]
    assert data.embeddings.tolist() == [[1, 2], [3, 4], [5, 6]]
    with pytest.raises(InputError, match="row 2 .* no embedding"):
        read_embeddings(save('{"b": [[1, 2]], "a": [], "c": [3, 4]}', "f.json"))
    with pytest.raises(InputError, match="--columns=subject=NAME.*labels are: whom"):
        read_embeddings(save('{"whom": ["a"], "encodings": [[1, 2, 3]]}', "f.json"))
    labels = save('{"a": "F", "b": "M"}', "labels.json")
    data = read_embeddings(save('{"b": [1, 2], "a": [5, 6]}', "f.json"), labels)
    assert data.attributes["label"].tolist() == ["m", "f"]
    for text in ("[1, 2]", '{"embedding": [1, 2]}', "[[1, 2]]"):
        bare = read_embeddings(save(text, "f.json"), need_subjects=False)
        assert bare.embeddings.tolist() == [[1, 2]]


def test_excel(tmp_path):
    pytest.importorskip("openpyxl")
    WIDE.assign(age=[34, 51, None, 20]).to_excel(tmp_path / "one.xlsx", startrow=2)
    check(read_embeddings(tmp_path / "one.xlsx"))
    with pd.ExcelWriter(tmp_path / "two.xlsx") as book:
        LABELS.to_excel(book, sheet_name="People")
        WIDE.to_excel(book, sheet_name="Faces")
    with pytest.raises(InputError, match="'People', 'Faces'.*--columns=sheet="):
        read_embeddings(tmp_path / "two.xlsx")
    check(read_embeddings(tmp_path / "two.xlsx", columns={"sheet": "Faces"}))


@pytest.mark.parametrize(
    ("shape", "message"),
    [((2 * 10**8, 1), "100,000,000"), ((2, 70_000), "65,536"), ((10**8, 128), "32 GiB")],
)
def test_an_npy_past_a_limit_is_refused_by_its_header(save, shape, message):
    header = io.BytesIO()
    fields = {"descr": "|u1", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, fields)
    with pytest.raises(InputError, match=f"limit is {message}"):
        read_embeddings(save(header.getvalue(), "faces.npy"))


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
