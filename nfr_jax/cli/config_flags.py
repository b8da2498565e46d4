"""From `--config=NAME:quick --config.KEY=VALUE` to a configuration."""

import ast
import inspect
import runpy
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from nfr_jax.cli.usage import shipped_configs
from nfr_jax.common.errors import unknown, users_code
from nfr_jax.common.settings import set_key
from nfr_jax.faces.settings import extractor_config


def load(spec: str, settings: dict[str, list[str]], whole: bool) -> tuple[str, ConfigDict]:
    """The stem of the config that `spec` names, and that config with the flags' `settings`.

    Without `whole`, only the extractor's section is loaded if that is enough.
    """
    if not (spec or whole) and all(key.startswith("extractor.") for key in settings):
        config = ConfigDict({"extractor": extractor_config()})
        for key, texts in settings.items():
            set_key(config, key, texts, _parse)
        return "", config
    from nfr_jax.experiments.config import configured, default_config  # loads JAX

    name, config = _from_file(spec) if spec else ("", default_config())
    return name, configured(config, settings, _parse)


def _from_file(spec: str) -> tuple[str, ConfigDict]:
    head, colon, argument = spec.rpartition(":")
    name, argument = (head, argument) if colon and not Path(spec).is_file() else (spec, "")
    shipped, path = shipped_configs(), Path(name)
    if not (path.suffix == ".py" and path.is_file()):
        if path.stem not in shipped or path.parent not in (Path(), Path("configs")):
            raise unknown("config", name, shipped)
        path = shipped[path.stem]
    with users_code(f"{path} gave no config."):
        get_config = runpy.run_path(str(path))["get_config"]
        takes = inspect.signature(get_config).parameters
        return path.stem, get_config(argument) if argument or takes else get_config()


def _parse(texts: list[str], kind: type) -> Any:
    """A flag's value: its last text, or for a tuple the comma-separated items of all its texts."""
    if kind is not tuple:
        value = texts[-1] if kind is str else _literal(texts[-1])
        return bool(value) if kind is bool and value in (0, 1) else value
    items: list = []
    for text in texts:
        words = filter(None, map(str.strip, text.strip("()[] ").split(",")))
        items += (
            whole if isinstance(whole := _literal(text), tuple | list) else map(_literal, words)
        )
    return items


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text.capitalize() if text.lower() in ("true", "false") else text)
    except (SyntaxError, ValueError):
        return text
