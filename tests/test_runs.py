"""Studies, simulations and audits from Python, and the user's own code in them."""

import dataclasses
import json
import shutil
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nfr_jax
from nfr_jax import Dataset, InputError
from nfr_jax.common.errors import PACKAGE
from nfr_jax.data.files.embeddings import write_embeddings
from nfr_jax.data.people import photo_numbers
from nfr_jax.experiments import stages
from nfr_jax.model import membership
from nfr_jax.model.model_file import Extras
from nfr_jax.model.registry import find_method

QUICK = {"folds": 3, "trials": 1, "linkage": False}
FLAGS = ["--config=demo:quick", "--config.methods=none", "--config.linkage=false"]
SOURCE = """
import nfr_jax
def load(config):
    return nfr_jax.synthetic_people(90, width=int(open(config.data.path).read()))
"""
ATTACKER = """
import numpy as np
def predict(task):
    return np.zeros(len(task.test))
"""


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@given(shares=st.lists(st.integers(1, 9), min_size=2, max_size=4), seed=st.integers(0, 99))
def test_split_shares_out_the_people_and_their_classes(people, shares, seed):
    parts = nfr_jax.split(people, np.divide(shares, 7), seed)
    names = [set(part.subjects) for part in parts]
    assert sum(map(len, names)) == len(set.union(*names)) == 300
    assert sum(map(len, parts)) == len(people)
    women = np.mean(people.attributes["gender"] == "female")
    for part, share in zip(parts, shares, strict=True):
        assert len(part) / 4 == pytest.approx(300 * share / sum(shares), abs=1)
        assert np.sum(part.attributes["gender"] == "female") == pytest.approx(
            women * len(part), abs=12
        )


def test_split_repeats_keeps_copies_together_and_refuses_bad_shares(people):
    copied = Dataset(np.tile(people.embeddings[:50], (2, 1)), np.arange(100))
    first, second = nfr_jax.split(copied, (1, 1), seed=3)
    assert set(first.subjects.astype(int) % 50).isdisjoint(second.subjects.astype(int) % 50)
    assert set(nfr_jax.split(copied, (1, 1), seed=3)[0].subjects) == set(first.subjects)
    assert set(nfr_jax.split(copied, (1, 1), seed=4)[0].subjects) != set(first.subjects)
    for shares in ((1,), (1, 0), (1, -1), (1, np.nan), (1, 1000)):
        with pytest.raises(InputError, match="shares"):
            nfr_jax.split(people, shares)


def test_a_study_takes_classes_and_functions_and_writes_nothing(people):
    class Signs(nfr_jax.Model):
        def transform(self, embeddings, key):
            return jnp.sign(embeddings)

    def always_zero(task):
        return np.zeros(len(task.test))

    years = np.repeat(np.random.default_rng(0).uniform(18, 80, 300), 4)
    labels = {"gender": people.attributes["gender"].tolist(), "years": years}
    data = Dataset(people.embeddings.tolist(), people.subjects.astype(int), labels)
    grid = {"csn": {"theta": [0.9, 0.5]}}
    results = nfr_jax.run_study(
        data, ["csn", Signs], attackers=["logreg", always_zero], grid=grid, **QUICK
    )
    table = results.table()
    assert not list(Path().iterdir())
    assert table.method.tolist() == np.repeat(["none", "csn", "csn", "signs"], 3).tolist()
    assert table.fold.tolist() == [0, 1, 2] * 4 and table.years_error.between(10, 25).all()
    means = table.groupby("setting").mean(numeric_only=True)
    assert means.eer["none"] < means.eer["csn theta=0.9"] < means.eer["csn theta=0.5"]
    signs = results.details.rows[-1]
    assert means.gender["signs"] == pytest.approx(signs.best["gender"].accuracy)
    assert signs.attacks["gender"]["always_zero"] == (0.5,) * 3
    assert "always zero" in results.report("out").read_text()
    assert json.loads(Path("out/results.json").read_text())["config"]["methods"] == ["csn", "Signs"]


def test_the_command_line_finds_what_python_does(people, nfr):
    write_embeddings("faces.npz", people)
    flags = [
        "--config.data.path=faces.npz",
        "--config.attack.attackers=knn",
        "--config.methods=esn",
    ]
    (*_, row) = json.loads(nfr(*FLAGS, *flags, "--json")[1])["rows"]
    for data in (people, Path("faces.npz")):
        table = nfr_jax.run_study(data, "esn", attackers="knn", **QUICK).table()[3:]
        assert (table.eer.tolist(), table.age.tolist()) == (
            row["eer"],
            row["attacks"]["age"]["knn"],
        )


def test_a_study_compares_optimisers(people):
    grid = {"nfr": {"optimiser": [optax.adam(1e-2), optax.set_to_zero()]}}
    options = {"nfr": {"length": 32, "hidden": [16], "epochs": 10}}
    results = nfr_jax.run_study(
        people, ["nfr"], grid=grid, options=options, attackers="knn", **QUICK
    )
    _, trained, still = results.details.rows
    assert (trained.label, still.label) == ("nfr optimiser=#1", "nfr optimiser=#2")
    assert trained.losses[-1] < 0.9 * still.losses[-1]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"fodls": 3}, "Did you mean 'folds'"),
        ({"folds": "three"}, "folds must be of type int"),
        ({"options": {"nfr": {"lenght": 3}}}, "options.nfr.length"),
        ({"attackers": [lambda task: 0, lambda task: 1]}, "Two attackers"),
        ({"attackers": ["json"]}, "must define predict"),
    ],
)
def test_bad_settings_name_their_cause(settings, cause, people):
    with pytest.raises(InputError, match=cause):
        nfr_jax.run_study(people, **settings)


def test_a_class_that_is_defined_again_is_measured_again(people):
    def eer(kept):
        class Cut(nfr_jax.Model):
            def transform(self, embeddings, key):
                return embeddings[:, :kept]

        return nfr_jax.run_study(people, [Cut], attackers="knn", workdir="w", **QUICK).table().eer

    assert (eer(3)[3:] > eer(30)[3:] + 0.05).all()
    assert len(list(Path("w/stages").glob("*.json"))) == 9  # the unprotected row is reused


def test_a_stage_depends_on_the_code_that_it_may_use(tmp_path, monkeypatch):
    copy = Path(shutil.copytree(PACKAGE, tmp_path / "copy", ignore=shutil.ignore_patterns("__*")))
    monkeypatch.setattr(stages, "PACKAGE", copy)
    Path("mine.py").write_text("import nfr_jax\nclass Mine(nfr_jax.Model): pass")
    calls = []

    def recomputed(edited):
        with Path(edited).open("a") as file:
            file.write("\nchanged = True")
        before = len(calls)
        stages.Stages(tmp_path).result(find_method("mine.py"), int, lambda: calls.append(0) or 1)
        return len(calls) > before

    files = ["mine.py", "mine.py", "helper.py", copy / "core/theory.py", copy / "methods/_noise.py"]
    assert all(map(recomputed, files))
    assert not any(map(recomputed, [copy / "methods/csn.py", copy / "report/output.py"]))


def test_an_attacker_and_a_data_source_from_files(nfr):
    for name, text in {"source.py": SOURCE, "mine.py": ATTACKER, "width.txt": "21"}.items():
        Path(name).write_text(text)
    flags = ["--config.data.source=./source.py", "--config.data.path=width.txt", "--json"]
    found = json.loads(nfr(*FLAGS, *flags, "--config.attack.attackers=logreg,./mine.py")[1])
    assert (found["data"]["subjects"], found["data"]["width"]) == (90, 21)
    attacks = found["rows"][0]["attacks"]["gender"]
    assert attacks["mine"] == [0.5] * 3 and np.mean(attacks["logreg"]) > 0.7


@pytest.mark.parametrize(
    ("flag", "code"),
    [
        (
            "--config.methods=",
            "import nfr_jax\nclass M(nfr_jax.Model):\n  protect = lambda *_: {}[0]",
        ),
        ("--config.methods=", "import nfr_jax\n\nimport absent_module"),
        ("--config.methods=", "import nfr_jax\n\ndef broken(:"),
        ("--config.attack.attackers=", "import numpy\ndef predict(task):\n  return numpy.ones(-1)"),
        ("--config.data.source=", "def load(config):\n\n  return open('absent.txt')"),
        ("--config=", "def get_config():\n\n  return 1 / 0"),
    ],
)
def test_an_error_in_the_users_code_shows_its_file_and_line(flag, code, nfr):
    Path("mine.py").write_text(code)
    status, _, errors = nfr(*FLAGS, f"{flag}./mine.py")
    assert status == 2 and ('mine.py", line 3' in errors or "mine.py, line 3" in errors)
    assert str(PACKAGE) not in errors


def test_a_simulation_of_a_stored_model(people, fitted, nfr):
    write_embeddings("faces.npz", people)
    fitted("nfr_eq").save("m")
    command = ["--config=simulate:quick", "--model=m", "--config.simulation.identities=1500"]
    assert "needs faces of its face model" in nfr(*command)[2]
    found = json.loads(nfr(*command, "--config.data.path=faces.npz", "--json")[1])
    table = nfr_jax.run_simulation(fitted("nfr_eq"), people, identities=1500, probes=500).table()
    assert table["size"].tolist() == [500, 1000, 1500]
    assert table.threshold.tolist() == [row["threshold"] for row in found["identification"]]
    assert "The model was given." in found["data"]["notes"]
    with pytest.raises(InputError, match="8 values, the model takes 32"):
        nfr_jax.run_simulation(fitted("nfr_eq"), nfr_jax.synthetic_people(50, width=8))


def audited(data, model):
    return nfr_jax.audit(data, model, attackers=["axes_qda"], trials=1, folds=3).attacks


def test_an_audit_leaves_out_the_people_that_the_model_was_fitted_on(people, fitted, caplog):
    fitted("nfr_eq").save("m")  # of the first 200 people
    expected = audited(people.take(np.arange(800, 1200)), fitted("nfr_eq"))
    assert not caplog.text
    assert audited(people, nfr_jax.load("m")) == expected
    assert "200 people are left out" in caplog.text
    assert not any(
        people.embeddings[0].astype(kind).tobytes() in Path("m").read_bytes() for kind in "ef"
    )


@pytest.mark.parametrize("change", ["", "float16", "scaled", "other photos", "released model"])
def test_an_audit_of_those_people_alone_is_refused(change):
    data = nfr_jax.synthetic_people(400, 8, width=128, noise=0.4)
    own, rows = data.take(first := photo_numbers(data.subjects) < 4), data.embeddings
    model = nfr_jax.fit(own.embeddings, own.subjects, "nfr_eq", 0, length=64)
    if change == "released model":
        model = dataclasses.replace(model, extras=Extras(model.extras.profile))
    changed = {"float16": rows.astype(np.float16), "scaled": 3 * rows}.get(change, rows)
    data = dataclasses.replace(
        data, embeddings=changed, subjects=np.strings.add("x", data.subjects)
    )
    with pytest.raises(InputError, match="was fitted on these people"):
        audited(data.take(~first if change == "other photos" else first), model)


@pytest.mark.parametrize("name", ["dlib128", "arcface128", "edgeface512"])
def test_real_strangers_are_not_taken_for_the_training_people(name, real_data):
    data = nfr_jax.read_embeddings(real_data / f"lfw_{name}.npz")
    for seed, shares in enumerate([(1, 1), (30, 1), (1, 30)]):
        own, others = nfr_jax.split(data, shares, seed)
        profile = nfr_jax.fit(own.embeddings, own.subjects, "none").extras.profile
        assert membership.same_people(profile, own.embeddings, own.subjects)
        assert not membership.same_people(profile, others.embeddings, others.subjects)


def test_an_audit_of_data_without_identities_keeps_look_alikes_together():
    rng = np.random.default_rng(0)
    faces = rng.normal(size=(150, 30)).repeat(4, 0) + 0.05 * rng.normal(size=(600, 30))
    coin = {"coin": rng.choice(["a", "b"], 150).repeat(4)}
    grouped, apart = (
        nfr_jax.audit(data, attackers="svm", trials=1).best["coin"].accuracy
        for data in (
            Dataset(faces, "", coin, has_identities=False),
            Dataset(faces, range(600), coin),
        )
    )
    assert grouped < 0.62 and apart > 0.9
