"""A digest of the code that some work uses: its modules, and all that they import in turn."""

import ast
import functools
import hashlib
import importlib.util
import sys
import sysconfig
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

_INSTALLED = [Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib")]


def code_digest(modules: Iterable[str]) -> str:
    """A digest of `modules` and all that they import, ignoring comments and docstrings.

    Installed libraries are not followed, unless one of `modules` is part of them.
    """
    waiting = set(modules)
    own, seen, parts = {name.partition(".")[0] for name in waiting}, set(), set()
    while waiting:
        seen.add(name := waiting.pop())
        file = _file_of(name, own)
        if file:
            text, imports = _parsed(file, file.stat().st_mtime_ns, name)
            parts.add(text)
            waiting |= set(imports) - seen
        elif name in modules:  # as in a notebook: nothing tells whether the code has changed
            parts.add(uuid.uuid4().hex)
    return hashlib.sha256("".join(sorted(parts)).encode()).hexdigest()


def _file_of(name: str, own: set[str]) -> Path | None:
    """The module's source, found without importing it."""
    package, _, last = name.rpartition(".")
    if name in sys.modules:
        origin = getattr(sys.modules[name], "__file__", None)
    elif not package:
        origin = getattr(importlib.util.find_spec(name), "origin", None)
    elif (parent := _file_of(package, own)) and parent.name == "__init__.py":
        candidates = parent.with_name(f"{last}.py"), parent.parent / last / "__init__.py"
        origin = next((str(file) for file in candidates if file.is_file()), None)
    else:
        return None
    if not origin or not origin.endswith(".py") or not (file := Path(origin).resolve()).is_file():
        return None
    installed = any(map(file.is_relative_to, _INSTALLED)) or "site-packages" in file.parts
    return None if installed and name.partition(".")[0] not in own else file


@functools.cache
def _parsed(file: Path, modified: int, module: str) -> tuple[str, tuple[str, ...]]:
    """A digest of the file's syntax, and the modules that it imports anywhere."""
    tree = ast.parse(file.read_bytes())
    for node in ast.walk(tree):
        documented = (ast.Module, ast.ClassDef, ast.FunctionDef)
        if isinstance(node, documented) and ast.get_docstring(node) is not None:
            del node.body[0]
        elif isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            node.body = []
    package = module if file.name == "__init__.py" else module.rpartition(".")[0]
    imports = tuple(_imports(tree, package))
    return hashlib.sha256(ast.dump(tree).encode()).hexdigest(), imports


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield base
            for alias in node.names:
                yield f"{base}.{alias.name}"
                if base == "nfr_jax":  # its names load lazily, with no import statement to follow
                    yield getattr(getattr(sys.modules[base], alias.name, None), "__module__", base)
