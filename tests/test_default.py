"""The method that is chosen when none is named, and thresholds from few people."""

import dataclasses
import json

import numpy as np
import pytest

import nfr_jax
from nfr_jax import InputError
from nfr_jax.data import generated
from nfr_jax.data.files.embeddings import write_embeddings
from nfr_jax.data.people import photo_counts, sample_rows
from nfr_jax.gallery import calibration, thresholds
from nfr_jax.model.fitting import choose


def some(data, people, seed=0):
    data = data.take(photo_counts(data.subjects) >= 2)
    return data.take(sample_rows(np.random.default_rng(seed), data.subjects, people, 4))


def test_few_people_without_a_population_are_refused(people, public, nfr, tmp_path):
    ways_on = "300 people alone.*population.*\n.*name a method"
    with pytest.raises(InputError, match=ways_on):
        nfr_jax.fit(people.embeddings, people.subjects)
    with pytest.raises(InputError, match=ways_on):
        nfr_jax.fit_calibrated(people)
    with pytest.raises(InputError, match="nfr_learned needs a population"):
        nfr_jax.fit(people.embeddings, people.subjects, "nfr_learned")
    with pytest.raises(InputError, match="csn takes no population"):
        nfr_jax.fit(people.embeddings, people.subjects, "csn", population=public)
    write_embeddings(tmp_path / "in.npz", people)
    status, _, errors = nfr("fit", f"--input={tmp_path}/in.npz", f"--model={tmp_path}/m")
    assert status == 2 and "--population" in errors and "--config.method" in errors
    assert not (tmp_path / "m").exists()


def test_a_thousand_people_get_the_label_free_method(caplog):
    rng = np.random.default_rng(0)
    crowd = generated.made_up(rng, 16).sample(rng, 1000, 2)
    assert nfr_jax.fit(crowd.embeddings, crowd.subjects, length=64).method == "nfr_eq"
    assert "Fitting nfr_eq, since there is no population" in caplog.text
    with pytest.raises(InputError, match="999 people"):
        choose(crowd.take(np.arange(1998)), None, None)


def test_dlib_is_known_by_its_embeddings_or_its_name(real_data):
    dlib, arcface, facenet = (
        some(nfr_jax.read_embeddings(real_data / f"lfw_{name}128.npz"), 40)
        for name in ("dlib", "arcface", "facenet")
    )
    for data in (dlib, dataclasses.replace(dlib, extractor="dlib-0123")):
        assert choose(data, None, None).method.name == "nfr_learned"
    assert choose(dlib, "nfr_eq", None).population is None
    for data in (arcface, facenet):
        with pytest.raises(InputError, match="40 people alone"):
            choose(data, None, None)


def test_the_fit_verb_says_what_it_chose(people, public, nfr, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_embeddings("own.npz", people.take(np.arange(1000, 1200)))
    np.savez("public.npz", embeddings=public.embeddings, gender=public.attributes["gender"])
    assert nfr("population", "--input=public.npz", "--output=statistics.npz")[0] == 0
    command = ["fit", "--input=own.npz", "--model=m", "--population=statistics.npz"]
    assert "Add --config.method=nfr_eq" in nfr(*command, "--config.options.nfr_eq.bins=4")[2]
    small = ["--config.options.nfr_learned.steps=12", "--config.options.nfr_learned.length=256"]
    reply = json.loads(nfr(*command, *small, "--json")[1])
    assert (reply["method"], reply["reason"]) == ("nfr_learned", "a population was given")
    assert nfr_jax.load("m").options["length"] == 256
    assert "is an input" in nfr(*command[:2], "--model=own.npz", "--replace")[2]


def test_nobody_is_scored_by_a_model_that_saw_them(fitted, people, monkeypatch):
    trained, scored = [], []
    monkeypatch.setattr(
        calibration, "calibrate", lambda _, data: scored.append(set(data.subjects)) or {"pairs": 1}
    )
    data = people.take(np.r_[:84, 84:160:4])  # 21 people with four photos, and 19 with one
    calibration.calibrate_in_turns(np.random.default_rng(0), trained.append, data)
    assert len(scored) == 4 and set.union(*scored) == set(data.subjects)
    for part, rest in zip(scored, trained, strict=True):
        assert not part & set(rest.subjects) and len(set(some(rest, 99).subjects)) >= 15


@pytest.mark.slow
def test_the_few_people_that_it_was_fitted_on_do_not_match_each_other(real_data):
    data = nfr_jax.read_embeddings(real_data / "lfw_dlib128.npz")
    own, spreads = some(data, 40), []
    model = nfr_jax.fit(own.embeddings, own.subjects, seed=0, steps=400, length=2048)
    for faces in (own, some(data, 200, seed=1)):
        scores = model.scores(model.probe(faces.embeddings), model.reference(faces.embeddings))
        spreads.append(scores[faces.subjects[:, None] != faces.subjects].std())
    assert spreads[0] < 1.1 * spreads[1]


@pytest.mark.slow
def test_thresholds_from_forty_people_hold_on_lfw(real_data):
    data = nfr_jax.read_embeddings(real_data / "lfw_dlib128.npz")
    unseen, ratios = data.take(photo_counts(data.subjects) == 1).embeddings[:1500], []
    for seed in range(9):
        model = nfr_jax.fit_calibrated(some(data, 40, seed), "nfr_eq")
        scores = model.scores(model.probe(unseen[:750]), model.reference(unseen[750:]))
        ratios.append(np.mean(scores >= thresholds.for_gallery(model.calibration).value) / 1e-3)
    assert 0 < np.median(ratios) < 1
