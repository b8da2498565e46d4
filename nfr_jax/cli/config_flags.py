"""From `--config=NAME:quick --config.KEY=VALUE` to a configuration."""

import ast
import inspect
import runpy
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from absl import flags
from ml_collections import ConfigDict, config_flags

from nfr_jax.cli.shipped import shipped_configs
from nfr_jax.errors import InputError, unknown
from nfr_jax.faces.settings import extractor_config


def define(values: flags.FlagValues, args: list[str], whole: bool) -> None:
    """Loads the config that `args` name, and defines a flag for each of its keys.

    Afterwards `values.config` is the configuration, and `values.name` its file's stem. `args` is
    rewritten in place. Without `whole`, only the extractor's section is loaded if that is enough.
    """
    values(["nfr", *(arg for arg in args if not arg.startswith("--config."))], known_only=True)
    spec, keys = values.config, [a.partition("=")[0][9:] for a in args if a.startswith("--config.")]
    if spec:
        name, config = _load(spec)
    elif whole or not all(key.startswith("extractor.") for key in keys):
        from nfr_jax.experiments.config import default_config

        name, config = "", default_config()
    else:
        name, config = "", ConfigDict({"extractor": extractor_config()})
    if "methods" in config:
        _add_outside_methods(config, args)
    known = list(_keys(config))
    for key in keys:
        if key not in known:
            raise unknown("config key", key, known)
    del values.config
    args[:] = list(_without_config(args, config))
    config_flags.DEFINE_config_dict("config", config, flag_values=values, sys_argv=["nfr", *args])
    flags.DEFINE_string("name", name, "the config's stem", flag_values=values)


def _load(spec: str) -> tuple[str, ConfigDict]:
    head, colon, argument = spec.rpartition(":")
    name, argument = (head, argument) if colon and not Path(spec).is_file() else (spec, "")
    shipped, path = shipped_configs(), Path(name)
    if not (path.suffix == ".py" and path.is_file()):
        if path.stem not in shipped or path.parent not in (Path(), Path("configs")):
            raise unknown("config", name, shipped)
        path = shipped[path.stem]
    try:
        get_config = runpy.run_path(str(path))["get_config"]
        takes = inspect.signature(get_config).parameters
        return path.stem, get_config(argument) if argument or takes else get_config()
    except (AttributeError, KeyError, SyntaxError, TypeError, NameError, ImportError) as error:
        raise InputError(f"{path} gave no config. {type(error).__name__}: {error}") from None


def _add_outside_methods(config: ConfigDict, args: list[str]) -> None:
    """Adds config keys for the options of the user's own methods, so that flags can set them."""
    from nfr_jax.experiments.config import add_method

    named = [*config.methods, config.method]
    for arg, following in zip(args, [*args[1:], ""], strict=False):
        flag, equals, value = arg.partition("=")
        if flag in ("--config.methods", "--config.method"):
            named += _as_tuple(value if equals else following)
    for method in filter(None, named):
        add_method(config, method)


def _keys(config: ConfigDict, prefix: str = "") -> Iterator[str]:
    for key, value in config.items():
        if isinstance(value, ConfigDict):
            yield from _keys(value, f"{prefix}{key}.")
        else:
            yield prefix + key


def _without_config(args: list[str], config: ConfigDict) -> Iterator[str]:
    """`args` without `--config`, and with `a,b` rewritten as a tuple for ml_collections."""
    remaining = iter(args)
    for arg in remaining:
        flag, equals, value = arg.partition("=")
        if flag == "--config":
            if not equals:
                next(remaining, None)
        elif flag.startswith("--config.") and equals and _takes_tuple(config, flag[9:]):
            yield f"{flag}={_as_tuple(value)!r}"
        else:
            yield arg


def _takes_tuple(config: ConfigDict, key: str) -> bool:
    section, _, name = key.rpartition(".")
    return (config[section] if section else config).get_type(name) is tuple


def _as_tuple(text: str) -> tuple:
    """Parses a Python tuple or list, or comma-separated values whose words need no quotes."""
    whole = _literal(text)
    if isinstance(whole, tuple | list):
        return tuple(whole)
    return tuple(_literal(item.strip()) for item in text.strip("()[] ").split(",") if item.strip())


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text.capitalize() if text in ("true", "false") else text)
    except (SyntaxError, ValueError):
        return text
