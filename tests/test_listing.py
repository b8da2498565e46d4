"""Nothing in a folder or an archive vanishes, and one bad file stops nothing."""

import io
import os
import stat
import tarfile
import zipfile

import pytest
import trees

from nfr_jax.data.file_or_folder import read_input
from nfr_jax.data.files.listing import list_files, listing_notes
from nfr_jax.data.selection import load_dataset


def contents(path):
    """Each image's bytes, or why it cannot be read."""
    found = {}
    for entry in filter(lambda entry: entry.is_image, list_files(path)):
        try:
            found[entry.name] = entry.read()
        except OSError as error:
            found[entry.name] = error.strerror
    return found


def tar_of(files, links=(), mode="w"):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=mode, format=tarfile.GNU_FORMAT) as tar:
        for name, content in files.items():
            header = tarfile.TarInfo(name)
            header.size = len(content)
            tar.addfile(header, io.BytesIO(content))
        for name, kind, target in links:
            header = tarfile.TarInfo(name)
            header.type, header.linkname = kind, target
            tar.addfile(header)
    return packed.getvalue()


FILES = {f"all/p{n}/a.jpg": bytes([n]) * 512 for n in range(4)}  # 1,024 bytes each in a tar


@pytest.mark.parametrize(("end", "listed"), [(2048, 2), (2100, 2), (2600, 3)])
def test_a_cut_tar_keeps_its_whole_files_and_says_so(tmp_path, end, listed):
    assert not listing_notes(list_files(trees.write(tmp_path / "whole.tar", tar_of(FILES))))
    path = trees.write(tmp_path / "cut.tar", tar_of(FILES)[:end])
    found = contents(path)
    assert [found.pop(f"p{n}/a.jpg") for n in range(2)] == list(FILES.values())[:2]
    assert ["damaged" in reason for reason in found.values()] == [True] * (listed - 2)
    assert f"cut.tar is cut short or damaged after {listed} " in listing_notes(list_files(path))[0]


def test_a_cut_tgz_is_read_as_far_as_it_goes(tmp_path):
    files = {name: os.urandom(20_000) for name in FILES}
    path = trees.write(tmp_path / "cut.tgz", tar_of(files, mode="w:gz")[:50_000])
    assert contents(path)["p1/a.jpg"] == files["all/p1/a.jpg"]
    assert "cut short" in listing_notes(list_files(path))[0]


def test_links_in_a_tar_are_followed_only_inside_it(tmp_path):
    outside = trees.write(tmp_path / "outside.jpg", b"not in the archive")
    links = [
        ("b/hard.jpg", tarfile.LNKTYPE, "./a/1.jpg"),
        ("b/soft.jpg", tarfile.SYMTYPE, "../b/hard.jpg"),
        ("b/loop.jpg", tarfile.SYMTYPE, "loop.jpg"),
        ("b/out.jpg", tarfile.SYMTYPE, str(outside)),
        ("b/pipe.jpg", tarfile.FIFOTYPE, ""),
        ("c", tarfile.SYMTYPE, "a"),
    ]
    path = trees.write(tmp_path / "x.tar", tar_of({"./a/1.jpg": b"one"}, links))
    found = contents(path)
    assert [found.pop(name) for name in ("a/1.jpg", "b/hard.jpg", "b/soft.jpg")] == [b"one"] * 3
    assert ["broken link" in reason for reason in found.values()] == [True] * 3
    assert listing_notes(list_files(path)) == ("c is not a whole file in x.tar.",)


def test_a_zip_with_a_link_and_a_damaged_member(tmp_path):
    packed, link = io.BytesIO(), zipfile.ZipInfo("b/link.jpg")
    link.external_attr = stat.S_IFLNK << 16
    with zipfile.ZipFile(packed, "w") as archive:
        for name, text in [("a/1.jpg", "first"), ("a/2.jpg", "second"), (link, "../a/2.jpg")]:
            archive.writestr(name, text)
    found = contents(trees.write(tmp_path / "x.zip", packed.getvalue().replace(b"first", b"worst")))
    assert "damaged" in found.pop("a/1.jpg")
    assert found == {"a/2.jpg": b"second", "b/link.jpg": b"second"}


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs pipes and links")
def test_loops_pipes_and_huge_files_stop_no_folder(tmp_path, real_data, monkeypatch):
    config = trees.make_config(tmp_path / "cache", monkeypatch)
    photo = trees.lfw_people(real_data, 1, 1)[0][1][0]
    ann = trees.write(tmp_path / "photos/ann/good.jpg", photo.read_bytes()).parent
    os.mkfifo(ann / "pipe.jpg")
    os.truncate(trees.write(ann / "huge.jpg", b""), 8 * 10**9)  # sparse
    (ann / "loop.jpg").symlink_to("loop.jpg")
    (ann / "up").symlink_to("..")
    (ann.parent / "bea").symlink_to("bea")
    config.data.path = str(ann.parent)
    for data in (read_input(ann.parent, config.extractor), load_dataset(config)):
        reasons = dict(data.failures)
        assert data.images.tolist() == ["ann/good.jpg"] and len(reasons) == 3
        assert "limit of 512 MiB" in reasons["ann/huge.jpg"]
        assert "not a regular file" in reasons["ann/pipe.jpg"]
        assert data.notes == ("bea is a link that leads nowhere.",)
