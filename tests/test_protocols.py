"""Who is fitted, who is attacked and who is tested, and methods of one's own in a study."""

import dataclasses
import json
import zlib
from pathlib import Path

import numpy as np
import pytest

from nfr_jax.data.files.embeddings import write_embeddings
from nfr_jax.experiments.config import default_config
from nfr_jax.experiments.study import run as study
from nfr_jax.experiments.study.roles import Folds

QUICK = ["--config=demo:quick", "--config.attack.attackers=knn,axes_qda", "--config.linkage=false"]
HEAD = "import numpy as np, jax.numpy as jnp\nfrom nfr_jax import *\n"
PROJECTION = """
class Projection(NegativeModel):
    @classmethod
    def train(cls, rng, data, *, bins=3, length=64, scale: float = 1, extra=None):
        planes = scale * rng.normal(size=(data.embeddings.shape[1], length))
        open("trained", "a").write(f"{bins} ")
        return cls.with_edges({"net": {"planes": planes}}, data, bins, length)

    @staticmethod
    def enlarge(params, embeddings):
        return embeddings @ params["net"]["planes"]
"""


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(nfr, blank_figures):
    """A quick study's results."""

    def results(*flags):
        status, out, errors = nfr(*QUICK, *flags, "--json")
        assert status == 0, errors
        return json.loads(out)

    return results


def named(people, prefix):
    return dataclasses.replace(people, subjects=np.strings.add(prefix, people.subjects))


@pytest.mark.parametrize(("late", "trained"), [("", {"4", "8"}), ('("bins",)', {"3", "4"})])
def test_an_outside_method_shares_its_training_only_if_it_says_so(late, trained, run):
    Path("mine.py").write_text(HEAD + PROJECTION + f"    late_options = {late or ()}\n")
    flags = ["--config.grid.mine.bins=4,8", "--config.options.mine.scale=0.5"]
    rows = run("--config.methods=./mine.py", *flags, "--config.options.mine.extra=7")["rows"]
    assert [row["label"] for row in rows] == ["none", "mine k=4", "mine k=8"]
    assert rows[2]["settings"] == {"bins": 8, "length": 64, "scale": 0.5, "extra": 7}
    assert set(Path("trained").read_text().split()) == trained  # the trial trains at k=4


@pytest.mark.parametrize(
    ("body", "rule"),
    [
        ("def transform(self, x, key): return x - x.mean(0)", "treats each row by itself"),
        ("def transform(self, x, key): return x.sum(1)", "transform gives a row"),
        ("def protect(self, x, key): return jnp.log(x)", "protect gives a row of finite"),
        ("def protect(self, x, key): return x + np.random.rand(*x.shape)", "repeats for one key"),
        ("def protect(self, x, key): return x[:, :5]", "compare gives"),
        ("def compare(self, a, b): return -a @ b.T", "higher for the same face"),
        ("def invert(self, references): return references[:, :2]", "invert gives"),
        (
            "train = classmethod(lambda cls, rng, data: 1 / 0)",
            "train returns.*\n.*mine.py, line 4: ZeroDivision",
        ),
        ("train = classmethod(lambda cls, rng, data: [1])", "must be a dict of arrays"),
    ],
)
def test_a_broken_method_is_named_before_any_stage(body, rule, nfr):
    import re

    Path("mine.py").write_text(f"{HEAD}class Broken(Model):\n    {body}\n")
    status, _, errors = nfr(*QUICK, "--config.methods=nfr,mine.py")
    assert status == 2 and "The method mine breaks the rule" in errors and re.search(rule, errors)
    assert not list(Path().glob("runs/demo/stages/*"))


@pytest.mark.slow
def test_a_grid_takes_any_spelling_of_a_number_and_both_secrets_get_a_row(run):
    flags = ["--config.methods=esn,polyprotect", "--config.grid.esn.radius=1e-1,0.5"]
    _, weak, strong, kept, stolen = run(*flags)["rows"]
    assert (weak["options"], strong["options"]) == ({"radius": 0.1}, {"radius": 0.5})
    assert (kept["secret"], stolen["secret"]) == ("kept", "stolen")
    assert np.mean(kept["inversion"]["cosine"]["1"]) < np.mean(stolen["inversion"]["cosine"]["1"])


def test_a_dial_out_of_reach_is_reported(run):
    Path("mine.py").write_text(
        f"{HEAD}class Weak(Model):\n    dial = ('level', 0.0, 1.0)\n"
        "    train = classmethod(lambda cls, rng, data, *, level=0.5: {})\n"
    )
    flags = ["--config.methods=esn,mine.py", "--config.options.esn.radius=3"]
    found = run(*flags, "--config.calibrate_to=esn")
    assert found["rows"][2]["calibrated"]["missed_folds"] == 3
    assert "no value of level reaches the EER of esn in 3 of 3 folds" in found["data"]["notes"][-1]


@pytest.mark.parametrize("protocol", ["disjoint", "paper", "set_aside"])
def test_no_training_set_or_population_holds_anybody_tested(protocol, people):
    write_embeddings("data.npz", named(people.take(np.arange(800)), "p"))
    write_embeddings("by_name.npz", named(people.take(np.arange(401, 1200, 2)), "p"))
    write_embeddings("by_row.npz", named(people.take(np.arange(401, 1200)), "other"))
    config = default_config()
    config.data.path, config.train.path = "data.npz", "by_name.npz"
    config.population.path, config.protocol = "by_row.npz", protocol
    folds = Folds(config)
    assert len(folds.tested) == (1 if protocol == "set_aside" else 5)
    for fold in folds.tested:
        roles = folds.roles(*fold)
        unseen = set((roles.test if protocol == "paper" else roles.exposed).subjects)
        in_population = {name.replace("other", "p") for name in roles.population.subjects}
        assert not unseen & {*roles.method.subjects, *roles.held_back.subjects, *in_population}
        assert {f"p{n}" for n in range(200, 300)} <= in_population
    if protocol == "set_aside":
        aside = {f"p{n}" for n in range(200) if zlib.crc32(f"p{n}".encode()) % 5 == 0}
        assert set(roles.test.subjects) == aside


def test_the_small_case_fits_on_few_people(people):
    write_embeddings("data.npz", people.take(np.arange(1200) % 11 > 1))
    config = default_config()
    config.data.path = "data.npz"
    config.own.update(people=20, least_photos=3, most_photos=3)
    method = Folds(config).roles(0, 0).method
    assert np.unique(method.subjects, return_counts=True)[1].tolist() == [3] * 20


def test_data_without_identities_gives_leakage_and_no_eer(run, people):
    single = people.take(np.arange(0, 800, 4))
    np.savez("faces.npz", embeddings=single.embeddings, gender=single.attributes["gender"])
    write_embeddings("train.npz", people.take(np.arange(800, 1200)))
    flags = ["--config.data.path=faces.npz", "--config.methods=nfr_eq,csn"]
    alone = run(*flags)
    assert [row["method"] for row in alone["rows"]] == ["none", "csn"]
    assert any("nfr_eq is left out" in note for note in alone["data"]["notes"])
    original, fitted, _ = run(*flags, "--config.train.path=train.npz")["rows"]
    assert "eer" not in fitted and "linkage" not in fitted
    assert original["best"]["gender"]["accuracy"] > 0.85 > fitted["best"]["gender"]["accuracy"]


def test_every_fold_is_tuned_on_its_own_people():
    config = default_config()
    config.update(methods=(), folds=3, linkage=False, data={"source": "synthetic"})
    config.attack.update(attackers=("axes_qda",), trials=5)
    config.synthetic.people = 120
    tuned = study.run(config, Path("each")).rows[0].hyperparameters["age"]["axes_qda"]
    config.attack.tune_each_fold = False
    once = study.run(config, Path("once")).rows[0].hyperparameters["age"]["axes_qda"]
    assert once == (tuned[0],) * 3 != tuned


@pytest.mark.parametrize(
    ("model", "accuracy", "missing"), [("dlib", 0.9885, False), ("arcface", 0.994, True)]
)
@pytest.mark.slow
def test_the_pairs_protocol_on_lfw(model, accuracy, missing, real_data, run):
    found = run(
        "--config.protocol=pairs",
        f"--config.data.path={real_data}/lfw_{model}128.npz",
        f"--config.data.pairs={real_data}/lfw/pairs.txt",
        "--config.data.subjects=1000",
        "--config.data.attributes=gender",
        "--config.methods=none",
    )
    (row,) = found["rows"]
    assert len(row["pairs_accuracy"]) == 10
    assert np.mean(row["pairs_accuracy"]) == pytest.approx(accuracy, abs=0.003)
    assert (found["data"]["missing_pairs"] > 0) == missing
