import functools
import os
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

import nfr_jax
from nfr_jax.cli.main import main

# Tests run small inputs once, so optimising their code takes longer than it saves.
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true "
    "--xla_cpu_parallel_codegen_split_count=1",
)
# Test files run side by side, and XLA's idle threads would spin on each other's cores.
os.environ.setdefault("PJRT_NPROC", "1")
settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
LONG_FILES = ("docs", "study", "overrides", "learned", "methods", "simulation", "blocks")


def pytest_collection_modifyitems(items):
    """Starts the long files first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: item.path.stem.removeprefix("test_") not in LONG_FILES)


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    """Test files run side by side, and idle BLAS threads would spin on each other's cores."""
    with threadpool_limits(1), pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENBLAS_NUM_THREADS", "1")
        yield


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Keeps the tests out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NFR_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def shared_compilations(tmp_path_factory, worker_id):
    """Compiling takes much of the tests' time, so all of a run's processes share what is done."""
    own = tmp_path_factory.getbasetemp()
    folder = (own if worker_id == "master" else own.parent) / "compiled"
    cache = {"compilation_cache_dir": str(folder), "persistent_cache_min_compile_time_secs": 0.03}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in cache.items():
            jax.config.update(f"jax_{name}", value)
            patch.setenv(f"JAX_{name.upper()}", str(value))
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data, which is not part of the repository."""
    folder = os.environ.get("NFR_TEST_DATA", "")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set NFR_TEST_DATA to the folder of real data")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def people():
    """Synthetic faces of 300 people, four each, with a planted gender and age."""
    from nfr_jax.data import generated

    rng = np.random.default_rng(0)
    return generated.made_up(rng, width=32, noise=0.4).sample(rng, 300, 4)


@pytest.fixture(scope="session")
def public():
    """A thousand others like `people`, with one face each: enough for a population."""
    from nfr_jax.data import generated

    generator = generated.made_up(np.random.default_rng(0), width=32, noise=0.4)
    return generator.sample(np.random.default_rng(1), 1000, 1)


@pytest.fixture(scope="session")
def fitted(people, public):
    """A small model of any method, fitted once on the first 200 of `people`."""
    train = people.take(np.arange(800))
    small = {"nfr": {"length": 512, "epochs": 8}, "pe_miu": {"block": 8}}
    small |= {"pfrnet": {"steps": 200}, "polyprotect": {"overlap": 4}}
    small |= {"kram": {"steps": 150, "learning_rate": 3e-3}}

    @functools.cache
    def fit(method):
        options = {"length": 1024} if method.startswith("nfr_eq") else small.get(method, {})
        if method == "nfr_learned":
            options = {"length": 1024, "steps": 60, "population": public, "patterns": 1}
        return nfr_jax.fit(
            train.embeddings, train.subjects, method, 0, attributes=train.attributes, **options
        )

    return fit


@pytest.fixture
def blank_figures(monkeypatch):
    """Reports build their figures but do not render them, which takes longer than a small run."""
    monkeypatch.setattr("nfr_jax.report.output._image", lambda plot, suffix: b"")


@pytest.fixture
def nfr(capsys):
    """Runs a command line in this process, and returns its status, output and errors."""

    def run(*args):
        status = main([str(arg) for arg in args])
        return status, *capsys.readouterr()

    return run
