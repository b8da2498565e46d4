import csv
import json
import subprocess
import sys

import numpy as np
import pytest

from nfr_jax.data.files.embeddings import write_embeddings


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("args", "hint"),
    [
        ("enrol", "Did you mean 'enroll'?"),
        ("--config=dmeo", "Did you mean 'demo'?"),
        ("--config=configs/lwf.py", "lfw"),
        ("--config=demo:fast", "':quick'"),
        ("--config=demo --config.fodls=3", "Did you mean 'folds'?"),
        ("--config demo --config.data.paht=x", "Did you mean 'data.path'?"),
        ("--config=demo --config.folds=many", "folds"),
        ("--config=demo --config.methods=nfr,lease", "Did you mean 'leace'?"),
        ("--config=demo --config.attack.attackers=smv", "Did you mean 'svm'?"),
        ("--config=demo --config.options.nfr.bins=5", "config.grid.nfr.bins"),
        ("--config=demo --config.grid.nfr.bins=(3,2)", "hides nothing"),
        ("--config=demo --workdri=x", "Did you mean '--workdir'?"),
        ("--config=colorferet", "data/colorferet"),
        ("--config=simulate --config.simulation.identities=999999999999", "at most"),
        ("--workdir=x", "needs --config"),
        ("list", "list needs --gallery"),
        ("list --gallery=absent.db", "no gallery"),
        ("fit --input=absent.npz --model=m", "absent.npz"),
        ("verify --model=absent --gallery=g --input=i --subject=s", "absent"),
    ],
)
def test_mistakes_get_a_short_hint(args, hint, nfr):
    status, out, errors = nfr(*args.split())
    assert (status, out) == (2, "")
    assert hint in errors
    assert len(errors.splitlines()) <= 2


def test_a_model_under_a_tilde_is_not_overwritten(nfr, people, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_embeddings("in.npz", people)
    (tmp_path / "m").write_text("in use")
    assert "exists" in nfr("fit", "--input=in.npz", "--model=~/m")[2]
    assert (tmp_path / "m").read_text() == "in use"


def test_help_is_short(nfr):
    status, out, _ = nfr("--help")
    assert status == 0
    assert len(out.splitlines()) < 35
    assert all(word in out for word in ("enroll", "audit", "--workdir", "colorferet"))
    assert "--top" not in nfr("verify", "--help")[1]


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import nfr_jax; nfr_jax.fit, nfr_jax.Gallery", "tensorflow_datasets skopt matplotlib"),
        ("import nfr_jax.cli.main, nfr_jax.cli.verbs.records", "jax numpy"),
        ("import nfr_jax.cli.verbs.embed, nfr_jax.cli.config_flags", "jax"),
        ("import nfr_jax.cli.verbs.recognise", "sklearn flax numba pandas"),
    ],
)
def test_heavy_libraries_load_only_when_needed(code, absent):
    script = f"{code}; import sys; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert not set(absent.split()) & set(loaded.stdout.split())


def test_exported_scores_by_hand(nfr, fitted, people, tmp_path):
    faces = np.zeros((3, 32))
    faces[:, :2] = [[1, 0], [3, 4], [0, 1]]
    np.savez("in.npz", embeddings=faces, subject=["=1+1", "=1+1", "b,c"])
    fitted("none").save("m")
    for form in ("bob", "bob-csv", "pyeer"):
        assert (
            nfr("export", "--model=m", "--input=in.npz", f"--output={form}", f"--format={form}")[0]
            == 0
        )
    expected = [[1, 0.6], [-1, 0], [1, 0.6], [-1, 0.8], [-1, 0], [-1, 0.8]]
    np.testing.assert_allclose(np.loadtxt("bob"), expected, atol=1e-6)
    np.testing.assert_allclose(np.loadtxt("pyeer/genuine.txt"), [0.6, 0.6], atol=1e-6)
    np.testing.assert_allclose(np.loadtxt("pyeer/impostor.txt"), [0, 0.8, 0, 0.8], atol=1e-6)
    with (tmp_path / "bob-csv").open() as file:
        second = list(csv.DictReader(file))[1]
    assert (second["probe_subject_id"], second["bio_ref_subject_id"]) == ("'=1+1", "b,c")


def test_the_plan_verb(nfr, fitted, people):
    fitted("nfr_eq").save("m")
    write_embeddings("in.npz", people.take(np.arange(800, 1200)))
    plan = json.loads(nfr("plan", "--model=m", "--input=in.npz", "--eer=0.05", "--json")[1])
    assert [row["length"] for row in plan["lengths"]] == [64, 128, 256, 512, 1024]
    for row in plan["lengths"]:
        assert (row["eer"] <= 0.05) == (row["length"] >= plan["recommended_length"])
