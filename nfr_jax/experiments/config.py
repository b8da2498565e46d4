"""The default configuration. Each file in `configs/` is a small change to it."""

import contextlib
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict, config_dict

from nfr_jax.common.errors import InputError
from nfr_jax.common.settings import dotted, set_key
from nfr_jax.data.selection import data_config
from nfr_jax.faces.settings import extractor_config
from nfr_jax.model.options import options_of
from nfr_jax.model.registry import Method, MethodLike, find_method, method_names

LFW_NOTE = "LFW has no race labels of its own: public ones are model-labelled, and noisy."


def default_config() -> ConfigDict:
    """A configuration with every key at its default, locked so that a mistyped key is an error."""
    config = ConfigDict(
        {
            "experiment": "study",  # or simulation
            "title": "",
            "seed": 0,
            "seeds": (),  # repeats the study with each seed, and pools the folds
            "platform": "",  # cpu, gpu or tpu requires that device
            "data": data_config(),
            "train": data_config(),  # if it has a path, the methods are fitted there
            "population": {"path": "", "labels": ""},  # labelled public faces, for nfr_learned
            # Fits the methods on a small sample of their people. 0 is no limit.
            "own": {"people": 0, "least_photos": 0, "most_photos": 0},
            "extractor": extractor_config(),
            "synthetic": {"people": 600, "images": 4, "width": 64, "noise": 0.65},
            "method": "",  # of the fit verb and the simulation; empty lets them choose
            "options": {},
            # A study has a row for each method, and for each combination of its values in `grid`.
            "methods": ("none", "nfr", "csn", "esn"),
            "grid": {},
            "calibrate_to": "nfr",  # a dial that is not set is matched to this method's EER
            "folds": 5,
            "protocol": "disjoint",
            "attack": {
                "attackers": (),  # empty runs all
                "trials": 12,
                "inner_folds": 3,
                "sample": 3000,
                "tune_each_fold": True,  # False reuses the first fold's hyperparameters
                "positives": True,  # also attack positive templates, for Table I
            },
            "linkage": True,  # fit a second model in each fold, and link across the two
            "target_eer": 0.03,  # the planner recommends the shortest L that reaches it
            "published": "",  # colorferet or adience prints the paper's figures beside ours
            "simulation": {
                "identities": 1_000_000,
                "probes": 2000,  # enrolled people searched for; as many again are unenrolled
                "fpir": 0.01,
                "theory_identities": 200_000,  # whose positive templates feed equation 4
            },
            "distributed": {
                "coordinator": "",  # host:port of process 0; "auto" on Slurm and TPU pods
                "processes": 1,
                "process": 0,
            },
        }
    ).lock()
    for name in method_names():
        with contextlib.suppress(InputError):  # a broken method fails only when it is used
            add_method(config, name)
    return config


def configured(config: ConfigDict, settings: Mapping[str, Any], parse: Any = None) -> ConfigDict:
    """`config` with `settings`, which are nested or dotted. `parse` is as in `set_key`."""
    values = dict(dotted(settings))
    for key in values.keys() & {"method", "methods"}:  # first, since they bring their own keys
        set_key(config, key, values.pop(key), parse)
    for method in filter(None, (*config.methods, config.method)):
        add_method(config, method)
    for key, value in values.items():
        set_key(config, key, value, parse)
    return config


def add_method(config: ConfigDict, method: MethodLike) -> None:
    """Gives a method its keys in `config.options` and `config.grid`, if it has none yet."""
    found = find_method(method)
    if found.outside and found.name in method_names():
        raise InputError(f"The package already has a method called {found.name}. Rename yours.")
    if found.name not in config.options:
        with config.unlocked():
            config.options[found.name] = _options(found)
            config.grid[found.name] = dict.fromkeys(options_of(found), ())


def paper_config(source: str, name: str, argument: str) -> ConfigDict:
    """The paper's study, with its protocol and settings, on one of its two data sets."""
    config = default_config()
    config.title = f"The paper's study on {name}"
    config.data.update(source=source, path=f"data/{source}", per_subject=0)
    config.grid.nfr.bins = (3, 4)
    config.protocol = "paper"
    config.published = source
    if is_quick(argument):
        make_quick(config)
        config.data.update(subjects=200, per_subject=4)
    return config


def simulation_config() -> ConfigDict:
    """The simulation of a million generated people."""
    config = default_config()
    config.update(experiment="simulation", title="Simulated gallery of synthetic identities")
    config.synthetic.update(people=2000, width=128, noise=0.75)
    return config


def make_quick(config: ConfigDict) -> None:
    """Shrinks a study to minutes. Its results only show that the pipeline works."""
    config.title += " (quick)"
    config.folds = 3
    config.data.subjects = 1200
    config.attack.update(trials=4, inner_folds=2, sample=500)
    config.options.nfr.epochs = 20
    config.options.nfr_learned.steps = config.options.pfrnet.steps = 200
    config.options.kram.steps = 100


def is_quick(argument: str) -> bool:
    """Whether the text after a config's colon asks for the quick run."""
    if argument not in ("", "quick"):
        raise InputError(f"A config takes ':quick' or nothing, not ':{argument}'.")
    return argument == "quick"


def chosen_options(config: ConfigDict, method: Method) -> dict[str, Any]:
    """The options of `method` that the configuration sets to other than their defaults."""
    defaults = ConfigDict(_options(method))
    return {
        name: value
        for name, value in config.options.get(method.name, {}).items()
        if value is not None and value != defaults.get(name)
    }


def _options(method: Method) -> dict[str, Any]:
    """The method's options as typed config keys. A dial is left empty, so studies calibrate it."""
    dial, keys = (getattr(method.kind, "dial", None) or (None,))[0], {}
    for name, (default, kind) in options_of(method).items():
        empty = default is None or name == dial or kind is object
        keys[name] = (
            config_dict.placeholder(kind) if empty else float(default) if kind is float else default
        )
    return keys
