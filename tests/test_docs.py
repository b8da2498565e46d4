"""Runs the documentation, and the configs that start from images."""

import ast
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import trees

from nfr_jax import InputError
from nfr_jax.data import generated
from nfr_jax.data.files.embeddings import write_embeddings

ROOT = Path(__file__).parents[1]
RELEASE = "efb60f6"
LAYERS = [
    "cli transformer runs",
    "report",
    "experiments gallery",
    "evaluation planner",
    "methods",
    "model",
    "enlargement",
    "matching metrics",
    "data",
    "faces",
    "core",
    "common version",
]


def blocks(page, language, commit=""):
    text = page_of(commit, page) if commit else (ROOT / page).read_text("utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.fixture
def weights(real_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return f"--config.extractor.weights={trees.dlib_weights()}"


def page_of(commit, page):
    shown = subprocess.run(["git", "show", f"{commit}:{page}"], cwd=ROOT, capture_output=True)
    if shown.returncode:
        pytest.skip("this copy has no git history")
    return shown.stdout.decode()


def test_a_fork_adds_three_files_and_the_first_releases_still_work(tmp_path):
    for folder in ("nfr_jax", "configs"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "launch.py", tmp_path)
    names = re.findall(r"^`(nfr_jax/.*)`$", (ROOT / "docs/extending.md").read_text("utf-8"), re.M)
    current, released = (blocks("docs/extending.md", "python", at) for at in ("", RELEASE))
    assert current[1:] == released[1:]  # so only the method needs a second copy
    for name, code in zip(names, current, strict=True):
        (tmp_path / name).write_text(code)
    (tmp_path / "nfr_jax/methods/numpy_signs.py").write_text(released[0])
    command = shlex.split(blocks("docs/extending.md", "sh")[0])
    command += ["--config.methods=numpy_signs", "--config.attack.attackers=lda"]
    subprocess.run([sys.executable, *command[1:]], cwd=tmp_path, check=True)
    results = json.loads((tmp_path / "runs/demo/results.json").read_text())
    _, few, many, old = results["rows"]
    assert (results["data"]["width"], many["method"]) == (24, "signs")
    assert np.mean(old["eer"]) == pytest.approx(np.mean(many["eer"]), abs=0.01)
    assert np.mean(many["eer"]) < np.mean(few["eer"])
    assert np.mean(many["attacks"]["side"]["lda"]) > 0.7


def test_from_photos_to_a_verified_person(real_data, weights, nfr):
    people = sorted((real_data / "lfw/images").iterdir())
    for person in people[:44]:
        shutil.copytree(person, Path("training", person.name), copy_function=shutil.copyfile)
    for name, person in zip(("person_1", "person_2"), people[70:], strict=False):
        *enrolled, live = sorted(person.iterdir())
        for photo in enrolled:
            trees.write(Path("staff", name, photo.name), photo.read_bytes())
        if name == "person_1":
            shutil.copyfile(live, "live.jpg")
    outputs = []
    for line in blocks("docs/tutorial-store.md", "sh")[0].splitlines():
        args = shlex.split(line, comments=True)[1:]
        args += ["--config.options.nfr_learned.steps=100"] * (args[0] == "fit")
        status, out, errors = nfr(*args, *([weights] if "--input" in line else []))
        assert status == 0, out + errors
        outputs.append(out)
    assert outputs[2].startswith("person_1: match")
    assert outputs[3].splitlines()[1].startswith("  person_1")
    assert outputs[-1] == "person_1\n"


@pytest.mark.parametrize("name", ["colorferet", "adience"])
@pytest.mark.usefixtures("blank_figures")
@pytest.mark.slow
def test_the_papers_configs_run_from_images_in_the_default_folder(name, real_data, weights, nfr):
    getattr(trees, f"{name}_tree")(Path("data", name), real_data, people=24, images=3)
    small = [
        "--config.options.nfr.length=256",
        "--config.attack.trials=1",
        "--config.attack.attackers=rf,svm,knn,logreg",
        "--config.linkage=false",
    ]
    status, _, errors = nfr(f"--config={name}:quick", weights, *small, "--config.grid.nfr.bins=3")
    assert status == 0, errors
    results = json.loads(Path("runs", name, "results.json").read_text())
    assert (results["data"]["subjects"], results["config"]["protocol"]) == (24, "paper")
    assert np.mean(results["rows"][0]["eer"]) < 0.05
    assert results["rows"][0]["best"]["gender"]["accuracy"] > 0.75
    assert "as published, not measured here" in Path("runs", name, "report.html").read_text()


@pytest.mark.parametrize("commit", ["", pytest.param(RELEASE, marks=pytest.mark.slow), "106c975"])
@pytest.mark.usefixtures("blank_figures")
def test_the_python_examples_run(commit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    people = generated.made_up(rng, width=32, noise=0.4).sample(rng, 1000, 2)
    write_embeddings("faces.npz", people)
    names = {}
    for code in blocks("README.md", "python", commit) + blocks("docs/api.md", "python", commit):
        if commit and "nfr_jax.audit(data, model" in code:  # of the people it was fitted on
            with pytest.raises(InputError, match="fitted on these people"):
                exec(code, names)
        else:
            exec(code, names)
    assert names["positions"].shape == (len(people), 10)
    assert names["decision"].match


@pytest.mark.parametrize("commit", ["", pytest.param("106c975", marks=pytest.mark.slow)])
@pytest.mark.usefixtures("blank_figures")
def test_the_jax_page_runs(commit, people, tmp_path, monkeypatch, nfr):
    monkeypatch.chdir(tmp_path)
    write_embeddings("faces.npz", people)
    shutil.copytree(ROOT / "examples", "examples")
    first, gradient, *method, use = blocks("docs/jax.md", "python", commit)
    Path("contrastive.py").write_text("".join(method))
    exec(first + gradient + use, names := {})
    assert names["value"] == pytest.approx(float(names["redrawn"][:, 0, 1].mean()), abs=0.025)
    assert np.abs(names["slopes"]["rotations"]).max() > 0
    losses = names["mine"].params["losses"]
    assert losses[-10:].mean() < 0.9 * losses[:10].mean()
    command = shlex.split(blocks("docs/jax.md", "sh", commit)[0])[1:]
    assert nfr(*command, "--config.attack.attackers=knn", "--config.linkage=false")[0] == 0
    assert Path("runs/demo/figures/loss.png").exists()


@pytest.mark.usefixtures("blank_figures")
def test_the_researchers_tutorial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("".join(blocks("docs/tutorial-research.md", "python")), names := {"__name__": "__main__"})
    fnmr, gender = (names["means"][column] for column in ("fnmr", "gender"))
    assert fnmr["half"] > fnmr["nfr_eq"] and abs(gender["half"] - gender["nfr_eq"]) < 0.06
    assert Path("out/report.html").exists()


def test_the_simulators_tutorial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("".join(blocks("docs/tutorial-simulate.md", "python")), names := {})
    assert names["rates"].fnir.is_monotonic_increasing and names["rates"].fpir.max() < 0.03
    assert "Is the crowd like your people" in Path("out/report.html").read_text()


def test_every_link_in_the_manual_leads_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            assert (target := page.parent / file if file else page).exists(), (page.name, file)
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
            assert not anchor or anchor in anchors, (page.name, file, anchor)


def test_imports_point_one_way():
    depth = {name: number for number, layer in enumerate(LAYERS) for name in layer.split()}
    depth["__init__"] = 0
    for file in (ROOT / "nfr_jax").rglob("*.py"):
        own = Path(file.relative_to(ROOT / "nfr_jax").parts[0]).stem
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("nfr_jax"):
                for other in node.module.split(".")[1:2] or [name.name for name in node.names]:
                    assert depth[other] >= depth[own], f"{file} imports {other}"
