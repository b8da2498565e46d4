"""The verbs and their flags. A verb's module is imported only when it runs."""

import dataclasses
import functools
import os
import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from absl import flags

from nfr_jax.common.errors import CONFIGS


@dataclasses.dataclass(frozen=True)
class Reply:
    """What a verb found: `data` for `--json`, `text` for people, and the exit status."""

    data: Any
    text: str
    status: int = 0


@dataclasses.dataclass(frozen=True)
class Verb:
    """A subcommand: its function (`target`, as "module:name" in `cli/verbs`) and its flags."""

    target: str
    summary: str
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    whole_config: bool = False  # False loads only the extractor's section, which avoids JAX

    def function(self) -> Callable[[flags.FlagValues], Reply]:
        """Imports the function."""
        return pkgutil.resolve_name(f"nfr_jax.cli.verbs.{self.target}")


class _PathParser(flags.ArgumentParser):
    """Expands a leading ~, which shells leave alone in --flag=~/file."""

    def parse(self, argument: str) -> str:
        return argument and str(Path(argument).expanduser())


_PATH = functools.partial(flags.DEFINE, _PathParser())
_TEXT, _SWITCH, _FRACTION = flags.DEFINE_string, flags.DEFINE_bool, flags.DEFINE_float
FLAGS: dict[str, tuple[Callable, Any, str]] = {
    "config": (_TEXT, "", "a config's name or file, with :quick; --config.KEY=VALUE sets a key"),
    "workdir": (_PATH, "", "where results go (runs/NAME)"),
    "input": (_PATH, "", "an embeddings file, a photo, or a folder of person/photo"),
    "labels": (_PATH, "", "a table of subjects or attributes for the input"),
    "columns": (_TEXT, "", "which column or array is which, as in subject=name,embedding=vec"),
    "output": (_PATH, "", "the file to write"),
    "model": (_PATH, "", "a model file"),
    "population": (_PATH, "", "labelled public faces, their statistics, or dlib"),
    "gallery": (_PATH, "", "a gallery file"),
    "subject": (_TEXT, "", "a person's name; for enroll, whom all of the input shows"),
    "replace": (_SWITCH, False, "replace a known person's template, or an existing model"),
    "skip-existing": (_SWITCH, False, "enrol only the people who are not enrolled yet"),
    "top": (flags.DEFINE_integer, 5, "candidates shown (5)"),
    "fmr": (_FRACTION, 1e-3, "the false match rate to aim at (0.001, or the model's)"),
    "eer": (_FRACTION, 0.03, "the equal error rate to reach (0.03)"),
    "format": (_TEXT, "bob", "bob, bob-csv or pyeer (bob)"),
    "json": (_SWITCH, False, "print the result for scripts"),
}

_READS = ("labels", "columns", "config")
_GALLERY = ("model", "gallery", "input")
VERBS = {
    "": Verb("runs:study", "run a study or a simulation", ("config",), ("workdir", "model"), True),
    "audit": Verb(
        "runs:audit",
        "what do these templates leak?",
        ("input",),
        ("model", "workdir", *_READS),
        True,
    ),
    "report": Verb("report:report", "merge and redraw runs, as RUN,RUN", ("input",), ("workdir",)),
    "embed": Verb("embed:embed", "photos to embeddings", ("input", "output"), _READS),
    "fit": Verb(
        "fit:fit",
        "a model with thresholds",
        ("input", "model"),
        ("fmr", "replace", "population", *_READS),
        True,
    ),
    "population": Verb(
        "fit:population", "statistics of labelled faces", ("input", "output"), _READS
    ),
    "plan": Verb(
        "scores:plan", "the shortest template for an EER", ("model", "input"), ("eer", *_READS)
    ),
    "export": Verb(
        "scores:export",
        "scores for bob or pyeer",
        ("model", "input", "output"),
        ("format", *_READS),
    ),
    "enroll": Verb(
        "recognise:enroll",
        "store one template per person",
        _GALLERY,
        ("subject", "replace", "skip-existing", *_READS),
    ),
    "verify": Verb(
        "recognise:verify",
        "exit 0 on a match, else 1",
        (*_GALLERY, "subject"),
        ("fmr", "columns", "config"),
    ),
    "identify": Verb(
        "recognise:identify",
        "who is this, if anybody?",
        _GALLERY,
        ("top", "fmr", "columns", "config"),
    ),
    "remove": Verb("records:remove", "erase a person", ("gallery", "subject")),
    "list": Verb("records:subjects", "everybody enrolled", ("gallery",)),
    "backup": Verb("records:backup", "copy a gallery that is in use", ("gallery", "output")),
    "rotate": Verb(
        "recognise:rotate", "a new key, in a new model", ("model", "gallery", "output"), ("config",)
    ),
}


def shipped_configs() -> dict[str, Path]:
    """The file of each config that comes with the package, by name."""
    return {file.stem: file for file in sorted(CONFIGS.glob("*.py"))}


def inputs_of(values: flags.FlagValues, output: str) -> list[str]:
    """All that a command may read, apart from its flag `output`: any text may name a file."""

    named = {"input", "labels", "population", "model", "gallery"} - {output}
    texts = _texts(values.config.to_dict()) if "config" in values else []
    files = filter(os.path.isfile, map(os.path.expanduser, texts))
    return [*(getattr(values, flag) for flag in named if flag in values), *files]


def _texts(setting: Any) -> list[str]:
    if isinstance(setting, dict | tuple):
        parts = setting.values() if isinstance(setting, dict) else setting
        return [text for part in parts for text in _texts(part)]
    return [setting] if isinstance(setting, str) else []


def help_text(name: str) -> str:
    """The help for one verb or, with no verb, a list of all verbs and the flags of a run."""
    verbs = {name: VERBS[name]} if name and name in VERBS else VERBS
    calls = {
        " ".join(["nfr", *filter(None, [key]), *(f"--{flag}" for flag in verb.required)]): verb
        for key, verb in verbs.items()
    }
    shown = verbs.get(name, VERBS[""])
    used = {*shown.required, *shown.optional, "json"}
    width = max(map(len, calls))
    lines = ["Negative face recognition. Flags take the form --flag=VALUE. Errors exit 2.", ""]
    lines += [f"  {call:{width}}  {verb.summary}" for call, verb in calls.items()] + [""]
    lines += [f"  --{flag:13} {meaning}" for flag, (_, _, meaning) in FLAGS.items() if flag in used]
    if verbs is VERBS:
        lines += [
            "",
            "nfr VERB --help lists a verb's flags.",
            f"Configs: {', '.join(shipped_configs())}",
        ]
    return "\n".join(lines)
