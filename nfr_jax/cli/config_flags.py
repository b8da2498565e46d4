"""From `--config=NAME:quick --config.KEY=VALUE` to a configuration."""

import inspect
import runpy
from collections.abc import Iterator
from pathlib import Path

from absl import flags
from ml_collections import ConfigDict, config_flags

from nfr_jax.cli.shipped import shipped_configs
from nfr_jax.errors import InputError, unknown
from nfr_jax.faces.settings import extractor_config


def define(values: flags.FlagValues, args: list[str], whole: bool) -> None:
    """Loads the config that `args` name, and makes its keys flags.

    Afterwards `values.config` is the configuration, and `values.name` its file's stem.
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


def _keys(config: ConfigDict, prefix: str = "") -> Iterator[str]:
    for key, value in config.items():
        if isinstance(value, ConfigDict):
            yield from _keys(value, f"{prefix}{key}.")
        else:
            yield prefix + key


def _without_config(args: list[str], config: ConfigDict) -> Iterator[str]:
    """`args` less `--config`, with `a,b` spelt as the tuple that ml_collections wants."""
    remaining = iter(args)
    for arg in remaining:
        flag, equals, value = arg.partition("=")
        if flag == "--config":
            if not equals:
                next(remaining, None)
        elif flag.startswith("--config.") and equals and isinstance(config[flag[9:]], tuple):
            yield f"{flag}={_as_tuple(value)}"
        else:
            yield arg


def _as_tuple(value: str) -> str:
    items = [item.strip(" '\"") for item in value.strip("()[] ").split(",") if item.strip()]
    literals = (
        item if item.replace(".", "", 1).isdigit() or item in ("True", "False") else repr(item)
        for item in items
    )
    return f"({''.join(f'{literal},' for literal in literals)})"
