"""Data that names no people, and ages in years."""

import numpy as np
import pytest
from ml_collections import ConfigDict

from nfr_jax import read_embeddings
from nfr_jax.common.errors import InputError
from nfr_jax.data import look_alikes
from nfr_jax.data.files.embeddings import write_embeddings
from nfr_jax.data.look_alikes import look_alike_groups
from nfr_jax.data.people import photo_counts, photo_numbers
from nfr_jax.data.selection import data_config, load_dataset


def load(path, **settings):
    config = ConfigDict({"seed": 0, "data": data_config()})
    config.data.update(path=str(path), **settings)
    return load_dataset(config)


def found_share(groups, subjects):
    """Of the photos whose person has another, those that share a group with one."""
    both = np.strings.add(subjects, np.strings.add("/", groups.astype(str)))
    return np.mean(photo_counts(both)[photo_counts(subjects) > 1] > 1)


@pytest.mark.parametrize("name", ["utkface_dlib128", "utkface_arcface128", "lfw_facenet128"])
def test_groups_hold_people_together_under_any_face_model(real_data, name):
    data = read_embeddings(real_data / f"{name}.npz")
    data = data.take(photo_numbers(data.subjects) < (10 if "lfw" in name else len(data)))
    groups = look_alike_groups(data.embeddings)
    assert found_share(groups, data.subjects) > 0.9
    assert len(set(groups)) > len(set(data.subjects)) / 2


def test_a_chain_of_resemblance_ends():
    angles = np.linspace(0, 3, 2000)
    sizes = photo_counts(look_alike_groups(np.c_[np.cos(angles), np.sin(angles)]))
    assert sizes.max() <= 64 and np.median(sizes) > 16


@pytest.mark.parametrize("count", [2, 3, 200])
def test_copies_of_a_photo_share_a_group(count):
    rows = np.random.default_rng(0).normal(size=(count, 128)).astype(np.float32)
    groups = look_alike_groups(np.tile(rows, (2, 1)))
    assert groups.tolist() == [*range(count)] * 2


def test_a_file_with_attributes_and_no_subjects(tmp_path, people, monkeypatch):
    np.savez(tmp_path / "a.npz", embeddings=people.embeddings, **people.attributes)
    data = load(tmp_path / "a.npz", per_subject=1)
    assert not data.has_identities and len(data) == len(people)
    assert found_share(data.subjects, people.subjects) > 0.9
    write_embeddings(tmp_path / "b.npz", data)
    again = read_embeddings(tmp_path / "b.npz")
    assert not again.has_identities and again.digest() == data.digest()
    write_embeddings(tmp_path / "c.npz", people)
    assert load(tmp_path / "c.npz").has_identities
    marked = load(tmp_path / "c.npz", identities=False)
    assert not marked.has_identities and marked.digest() == people.digest()
    np.savez(tmp_path / "bare.npz", embeddings=people.embeddings)
    with pytest.raises(InputError, match="does not say who"):
        load(tmp_path / "bare.npz")
    monkeypatch.setattr(look_alikes, "MAX_ROWS", 1000)
    with pytest.raises(InputError, match="at most 1,000 images"):
        load(tmp_path / "a.npz")


def test_age_edges_put_years_into_classes(tmp_path):
    def ages(labels, **settings):
        rows = {"embeddings": np.eye(len(labels)), "subject": range(len(labels)), "age": labels}
        np.savez(tmp_path / "a.npz", **rows)
        data = load(tmp_path / "a.npz", **settings)
        return data.attributes["age"].tolist(), data.notes

    assert ages([5, 30]) == (["5", "30"], ())
    classes, notes = ages(["0", "29.5", "30", "100", "", "old", "-1"], age_edges=(30, 50))
    assert classes == ["0-29", "0-29", "30-49", "50+", "", "", ""] and notes[0].startswith("2 ages")
    classes, notes = ages(["young", "old"], age_edges=(30,))
    assert classes == ["young", "old"] and "not used" in notes[0]
