"""Each step of the paper's method, overridden alone: every caller runs it, or refuses and says why.

The overrides are blunt, so that what each caller must find can be worked out by hand.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import nfr_jax
from nfr_jax import InputError, planner
from nfr_jax.methods.nfr_eq import NfrEq
from nfr_jax.methods.nfr_learned import NfrLearned

KEY, LENGTH = jax.random.key(0), 256
KEPT = jnp.arange(LENGTH) < LENGTH // 2


class Enlarge(NfrEq):
    """Half of the values are constant, so half of the symbols are 0 and never collide."""

    @staticmethod
    def enlarge(params, embeddings):
        return NfrEq.enlarge(params, embeddings) * KEPT


class Discretise(NfrEq):
    """The same, one step later."""

    def discretise(self, enlarged):
        return super().discretise(enlarged) * KEPT


class Negate(NfrEq):
    """Half of the symbols are the next bin. The others are 3 - 1 - 0, whatever the face."""

    def negate(self, positives, key=None):
        return jnp.where(KEPT, (positives + 1) % 3, 2)


class Protect(NfrEq):
    """The same as `Negate`, from the embeddings."""

    def protect(self, embeddings, key):
        return Negate.negate(self, self.transform(embeddings, key))


class InNumpy(NfrEq):
    """The same as `Negate`, where `jit` cannot follow."""

    def negate(self, positives, key=None):
        return np.where(np.asarray(KEPT), (np.asarray(positives) + 1) % 3, 2)


class Compare(NfrEq):
    def compare(self, probes, references):
        return 10 * super().compare(probes, references)


BINNING, NEGATIONS = [Enlarge, Discretise], [Negate, Protect, InNumpy]
# The mean score of two strangers, and of a face against its own reference.
STRANGERS = dict.fromkeys(BINNING, (2 / 3 + 1) / 2) | dict.fromkeys([NfrEq, *NEGATIONS], 2 / 3)
ITSELF = dict.fromkeys([NfrEq, *BINNING], 1) | dict.fromkeys(NEGATIONS, (1 + 2 / 3) / 2)


@pytest.fixture(scope="module")
def model(people):
    @functools.cache
    def fit(kind):
        return nfr_jax.fit(people.embeddings, people.subjects, kind, 0, length=LENGTH)

    return fit


@pytest.fixture(scope="module")
def study(people):
    kinds = [NfrEq, *BINNING, *NEGATIONS, Compare]
    options = {kind: {"length": LENGTH} for kind in kinds[1:]} | {"nfr_eq": {"length": LENGTH}}
    found = nfr_jax.run_study(
        people, kinds, options=options, attackers="knn", folds=3, trials=1, linkage=False
    ).details
    return dict(zip(kinds, found.rows[1:], strict=True)), " ".join(found.data.notes)


def match(model, faces, key=None):
    return model.scores(model.probe(faces), model.reference(faces, key))


@pytest.mark.parametrize("kind", STRANGERS)
def test_plain_and_jitted_calls(kind, model, people):
    faces = people.embeddings[::4]
    scores = match(model(kind), faces, KEY)
    assert np.diag(scores).mean() == pytest.approx(ITSELF[kind], abs=0.01)
    assert np.median(scores) == pytest.approx(STRANGERS[kind], abs=0.01)
    probes, references = model(kind).probe(faces), model(kind).reference(faces, KEY)
    np.testing.assert_array_equal(
        model(kind).index(references).search(probes, 1)[0][:, 0], scores.max(1)
    )
    if kind is not InNumpy:
        np.testing.assert_allclose(jax.jit(match)(model(kind), faces, KEY), scores, atol=0.005)
    if kind is not Protect:
        np.testing.assert_array_equal(model(kind).negate(probes, KEY), references)


def test_negate_refuses_to_ignore_protect(model, people):
    positives = model(Protect).probe(people.embeddings[:3])
    for negate in (model(Protect).negate, jax.jit(model(Protect).negate)):
        with pytest.raises(InputError, match="overrides protect.*override negate instead"):
            negate(positives, KEY)


@pytest.mark.parametrize("through", ["super", "negate"])
def test_protect_may_build_on_the_papers_negation(through, model, people):
    class Reversed(NfrEq):
        def protect(self, embeddings, key):
            if through == "super":
                return super().protect(embeddings, key)[:, ::-1]
            return self.negate(self.transform(embeddings, key), key)[:, ::-1]

    faces = people.embeddings[:70]
    expected = model(NfrEq).reference(faces, KEY)[:, ::-1]
    for call in (model(Reversed).reference, model(Reversed).protect):
        np.testing.assert_array_equal(call(faces, KEY), expected)


def test_a_negation_that_uses_its_key_directly_never_repeats_a_draw(model, people, monkeypatch):
    class Direct(NfrEq):
        def negate(self, positives, key=None):
            return (positives + jax.random.randint(key, positives.shape, 1, 3)) % 3

    monkeypatch.setattr("nfr_jax.model.base.BATCH_ROWS", 100)
    references = model(Direct).reference(np.tile(people.embeddings[0], (600, 1)), KEY)
    assert len(np.unique(references, axis=0)) == 600


def test_compare_in_plain_and_jitted_calls(model, people):
    faces = people.embeddings[:9]
    probes, references = model(Compare).probe(faces), model(Compare).reference(faces)
    for found in (
        np.diag(match(model(Compare), faces)),
        np.diag(jax.jit(match)(model(Compare), faces, KEY)),
        model(Compare).paired_scores(probes, references),
        model(Compare).index(references).search(probes, 1)[0],
    ):
        assert np.ravel(found).tolist() == [10] * 9


@pytest.mark.parametrize("kind", [*BINNING, *NEGATIONS, Compare])
def test_the_study(kind, study):
    rows, notes = study
    row, paper = rows[kind], rows[NfrEq]
    threshold, usual = np.mean(row.eer_threshold), np.mean(paper.eer_threshold)
    if kind in BINNING:
        assert threshold == pytest.approx((usual + 1) / 2, abs=0.01)
        assert row.theory.eer == pytest.approx(row.eer, abs=0.03)
        return
    assert row.theory is None and paper.theory
    assert f"{row.method} overrides" in notes
    if kind is Compare:
        assert threshold == pytest.approx(10 * usual, abs=0.1)
    else:
        assert threshold < usual - 0.015
        # A 1 comes only from a 0, and a 0 only from a 2. More templates tell nothing more.
        for count in ("1", "16"):
            assert np.mean(row.inversion.symbols[count]) == pytest.approx(1 / 3, abs=0.02)
        assert row.inversion.cosine["4"] == pytest.approx(row.inversion.cosine["1"], abs=1e-3)


@pytest.mark.parametrize("kind", STRANGERS)
@pytest.mark.usefixtures("blank_figures")
def test_the_simulation(kind, model, people, tmp_path):
    results = nfr_jax.run_simulation(model(kind), people, identities=3000, probes=1000)
    found, scores = results.details, np.arange(LENGTH + 1) / LENGTH
    means = {side: np.average(scores, weights=counts) for side, counts in found.histograms.items()}
    assert means["impostor"] == pytest.approx(STRANGERS[kind], abs=0.01)
    assert means["impostor"] < means["genuine"] < ITSELF[kind]
    assert ("predicted" in found.eer) == (kind not in NEGATIONS)
    assert 0.6e-3 < found.verification[1].fmr.value < 1.3e-3
    if kind in NEGATIONS:
        assert means["genuine"] < 0.8  # the paper's negation gives 0.83
        assert results.table().fpir.max() < 0.03
    if kind is Negate:
        page = results.report(tmp_path).read_text()
        assert "overrides negate, so equation 4 is left out" in page and "FMR, theory" not in page


def test_the_simulation_refuses_draws_that_jit_would_freeze(people):
    class Unkeyed(NfrEq):
        def negate(self, positives, key=None):
            return (positives + np.random.default_rng().integers(1, 3, positives.shape)) % 3

    with pytest.raises(InputError, match="repeats for one key"):
        nfr_jax.run_simulation(Unkeyed, people, options={Unkeyed: {"length": 64}})


@pytest.mark.parametrize("kind", STRANGERS)
def test_the_gallery(kind, people, tmp_path):
    gallery = nfr_jax.Gallery(tmp_path / "g", nfr_jax.fit_calibrated(people, kind, length=LENGTH))
    faces = people.embeddings[:160:4]
    gallery.enroll(faces, people.subjects[:160:4])
    answers = gallery.identify(faces, top=40)
    own = [gallery.verify(face, str(n)).score for n, face in enumerate(faces)]
    assert np.mean(own) == pytest.approx(ITSELF[kind], abs=0.015)
    assert [answer.candidates[0].subject for answer in answers] == list(map(str, range(40)))
    middle = np.mean([answer.candidates[20].score for answer in answers])
    assert middle == pytest.approx(STRANGERS[kind], abs=0.015)


def test_shortcuts_refuse_what_they_cannot_follow(model, people, tmp_path):
    for kind, step in ((Negate, "negate"), (Protect, "protect"), (Compare, "compare")):
        with pytest.raises(InputError, match=f"planner relies on equation 4.* overrides {step}"):
            planner.positive_counts(model(kind), people.embeddings, people.subjects)
    for use in (
        lambda: nfr_jax.Gallery(tmp_path / "g", model(Compare)),
        lambda: nfr_jax.fit_calibrated(people, Compare),
        lambda: nfr_jax.run_simulation(model(Compare), people),
    ):
        with pytest.raises(InputError, match="relies on equation 1, but Compare overrides compare"):
            use()


def test_symbols_out_of_range_are_never_packed(model, people, tmp_path):
    class TooHigh(NfrEq):
        def negate(self, positives, key=None):
            return positives + 2

    for use in (
        lambda: nfr_jax.Gallery(tmp_path / "g", model(TooHigh)).enroll(people.embeddings[0], "a"),
        lambda: nfr_jax.run_simulation(model(TooHigh), people),
    ):
        with pytest.raises(InputError, match="from 0 to 2"):
            use()


def test_the_learned_equalisers_edges_follow_another_enlargement(people, public):
    class Shifted(NfrLearned):
        @staticmethod
        def enlarge(params, embeddings):
            return NfrLearned.enlarge(params, embeddings) + 5

    options = {"population": public, "length": 64, "steps": 12}
    model = nfr_jax.fit(people.embeddings, people.subjects, Shifted, 0, **options)
    shares = np.bincount(model.probe(people.embeddings).ravel()) / (64 * len(people))
    np.testing.assert_allclose(shares, 1 / 3, atol=0.01)
