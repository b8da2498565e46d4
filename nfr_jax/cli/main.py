"""The `nfr` command: finds the verb, parses its flags, and turns errors into a line or two."""

import atexit
import gc
import io
import json
import sys
import traceback
from collections.abc import Sequence

from absl import flags

from nfr_jax.atomic import check_output, protecting
from nfr_jax.cli import usage
from nfr_jax.cli.usage import FLAGS, VERBS, Verb
from nfr_jax.errors import InputError, brief, unknown
from nfr_jax.text import printable
from nfr_jax.version import __version__

ERROR = 2  # 1 means "no match"
INTERRUPTED = 130
INPUTS = ("input", "labels", "population", "model", "gallery")  # flags that name what is read


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command line, and returns its exit status."""
    if argv is None:  # the process is ours
        _collect_garbage_less()
    args = list(sys.argv[1:] if argv is None else argv)
    as_json = bool({"--json", "--json=true"} & {arg.lower() for arg in args})
    if isinstance(sys.stdout, io.TextIOWrapper):  # an unencodable name must not raise an error
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return _dispatch(args)
    except KeyboardInterrupt:
        print("\nInterrupted. The same command goes on from what was finished.", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:  # as under `head`
        sys.stdout = None  # type: ignore[assignment]
        return ERROR
    except (InputError, flags.Error, OSError, MemoryError) as error:
        lines = (str(error) or "Out of memory.").splitlines()
        message, code = "\n".join(map(printable, lines[:2])), _code(error)
        print("Error:", message, file=sys.stderr)
    except Exception as error:  # a fault of ours, which must not exit as "no match"
        traceback.print_exc()
        message, code = brief(error), "internal"
    if as_json:
        print(json.dumps({"error": message, "code": code}), flush=True)
    return ERROR


def _collect_garbage_less() -> None:
    """Saves a second of searching imported libraries for garbage, at the start and at exit."""
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)


def _code(error: Exception) -> str:
    if isinstance(error, InputError):
        return error.code
    if isinstance(error, MemoryError):
        return "out_of_memory"
    return "storage" if isinstance(error, OSError) else "bad_input"


def _dispatch(args: list[str]) -> int:
    name = args.pop(0) if args and not args[0].startswith("-") else ""
    if name not in (*VERBS, "help"):
        raise unknown("verb", name, filter(None, VERBS))
    if name == "help" or {"-h", "--help"} & set(args) or not (name or args):
        print(usage.help_text(name))
        return 0
    if args == ["--version"]:
        print(__version__)
        return 0
    values = _parse(name, VERBS[name], args)
    output = "model" if name == "fit" else "output"
    inputs = [getattr(values, flag) for flag in INPUTS if flag in values and flag != output]
    settings = _texts(values.config.to_dict()) if "config" in values else ()
    with protecting(*inputs, *settings):
        if output in values:  # fit and rotate handle an existing model file themselves
            check_output(getattr(values, output), *inputs, replace_model=name in ("fit", "rotate"))
        outcome = VERBS[name].function()(values)
    if text := json.dumps(outcome.data) if values.json else outcome.text:
        print(text, flush=True)
    return outcome.status


def _parse(name: str, verb: Verb, args: list[str]) -> flags.FlagValues:
    values = flags.FlagValues()
    for flag in (*verb.required, *verb.optional, "json"):
        define, default, meaning = FLAGS[flag]
        define(flag, default, meaning, flag_values=values)
    if "config" in values:
        from nfr_jax.cli import config_flags  # ml_collections is slow to import

        config_flags.define(values, args, verb.whole_config)
    try:
        stray = values(["nfr", *args])[1:]
    except flags.UnrecognizedFlagError as error:
        known = [f"--{flag}" for flag in (*verb.required, *verb.optional, "json")]
        raise unknown("flag", f"--{error.flagname}", known) from None
    if stray:
        raise InputError(f"Unexpected argument {stray[0]!r}. The verb comes first; see nfr --help.")
    if missing := [f"--{flag}" for flag in verb.required if not values[flag].value]:
        raise InputError(f"{name or 'A run'} needs {' and '.join(missing)}; see nfr --help.")
    return values


def _texts(setting: object) -> list[str]:
    """Every string in a config, since any of them may name a file that the command reads."""
    if isinstance(setting, dict):
        return _texts(tuple(setting.values()))
    if isinstance(setting, tuple | list):
        return [text for part in setting for text in _texts(part)]
    return [setting] if isinstance(setting, str) else []
