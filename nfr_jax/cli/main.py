"""The `nfr` command: finds the verb, parses its flags, and turns errors into a line or two."""

import atexit
import gc
import io
import json
import signal
import sys
import threading
import traceback
from collections.abc import Sequence
from typing import Any

from absl import flags

from nfr_jax.cli import usage
from nfr_jax.cli.usage import FLAGS, VERBS, Verb
from nfr_jax.common.atomic import check_output
from nfr_jax.common.errors import InputError, brief, unknown, users_frames
from nfr_jax.common.text import printable
from nfr_jax.version import __version__

ERROR = 2  # 1 means "no match"
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command line, and returns its exit status."""
    if argv is None:  # the process is ours, so spare it searching imported libraries for garbage
        gc.set_threshold(20_000)
        atexit.register(gc.freeze)
        sys.unraisablehook = _repeat_lost_interrupt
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
    except Exception as error:  # none may exit as "no match"
        cause = error.__cause__ or error
        if frames := users_frames(cause):
            lines = ["Traceback, in your code:\n", *traceback.format_list(frames)]
            print(*lines, sep="", end="", file=sys.stderr)
        if (code := _code(error, bool(frames))) == "internal":
            traceback.print_exc()
        text = (
            str(error)
            if code not in ("internal", "your_code")
            else f"{type(error).__name__}: {brief(error)}"
        )
        message = "\n".join(map(printable, (text or "Out of memory.").splitlines()[:2]))
        print("Error:", message, file=sys.stderr)
    if as_json:
        print(json.dumps({"error": message, "code": code}), flush=True)
    return ERROR


def _repeat_lost_interrupt(lost: Any) -> None:
    """Python drops a Ctrl-C that lands in a garbage collection callback, and JAX has one."""
    if lost.exc_type is KeyboardInterrupt:
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
    else:
        sys.__unraisablehook__(lost)


def _code(error: Exception, in_users_code: bool) -> str:
    if isinstance(error, InputError):
        return error.code
    kinds = {MemoryError: "out_of_memory", OSError: "storage", flags.Error: "bad_input"}
    known = (code for kind, code in kinds.items() if isinstance(error, kind))
    return "your_code" if in_users_code else next(known, "internal")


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
    if output in values:  # fit and rotate handle an existing model file themselves
        inputs = usage.inputs_of(values, output)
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
    settings: dict[str, list[str]] = {}
    while key := next((arg for arg in args if arg.startswith("--config.")), ""):
        args.pop(place := args.index(key))
        key, equals, text = key.removeprefix("--config.").partition("=")
        settings.setdefault(key, []).append(text if equals or not args[place:] else args.pop(place))
    if settings and "config" not in values:
        raise InputError(f"{name} takes no config; see nfr {name} --help.")
    try:
        stray = values(["nfr", *args])[1:]
    except flags.UnrecognizedFlagError as error:
        known = [f"--{flag}" for flag in (*verb.required, *verb.optional, "json")]
        raise unknown("flag", f"--{error.flagname}", known) from None
    if stray:
        raise InputError(f"Unexpected argument {stray[0]!r}. The verb comes first; see nfr --help.")
    if missing := [f"--{flag}" for flag in verb.required if not values[flag].value]:
        raise InputError(f"{name or 'A run'} needs {' and '.join(missing)}; see nfr --help.")
    if "config" in values:
        from nfr_jax.cli import config_flags  # ml_collections is slow to import

        stem, values.config = config_flags.load(values.config, settings, verb.whole_config)
        flags.DEFINE_string("name", stem, "the config's stem", flag_values=values)
    return values
