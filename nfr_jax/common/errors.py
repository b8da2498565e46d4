"""`InputError`, the only error that users should see, and helpers that write its message."""

import contextlib
import difflib
import re
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path

from nfr_jax.common.sqlite_files import is_gallery

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel has the shipped configs inside the package, and a checkout beside it.
CONFIGS = PACKAGE / "configs" if (PACKAGE / "configs").is_dir() else PACKAGE.parent / "configs"
_OURS = (PACKAGE, CONFIGS, Path(sysconfig.get_path("stdlib")).resolve())
_FORKED = ("methods", "attackers", "sources", "configs")  # folders in which a fork adds files


class InputError(ValueError):
    """A file, argument or setting cannot be used. The message names the cause.

    Attributes:
        code: a machine-readable cause, such as "no_face" or "not_enrolled".
    """

    def __init__(self, message: str, code: str = "bad_input") -> None:
        super().__init__("\n".join(map(_shortened, message.splitlines())))
        self.code = code


def _shortened(line: str) -> str:
    """Cuts any very long word, which can only be the user's data, and then a very long line."""
    line = re.sub(r"(\S{120})\S{80,}(\S{60})", r"\1...\2", line[:10_000] + line[10_000:][-200:])
    return line if len(line) <= 800 else f"{line[:500]}...{line[-200:]}"


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """An error for an unknown name, which suggests the closest known name or lists them all."""
    names = sorted(known)
    close = difflib.get_close_matches(name, names, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(names)}."
    return InputError(f"Unknown {kind} {name!r}. {hint}")


@contextlib.contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Checks that `path` is a non-empty file, and turns errors in the block into `InputError`.

    `kind` names the expected format in the message, such as "a Parquet file".
    """
    with parsing(path, kind):
        if not path.is_file():
            raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
        if not path.stat().st_size:
            raise InputError(f"{path} is empty.")
        if is_gallery(path):
            raise InputError(f"{path} is a gallery, not {kind}.")
        yield


@contextlib.contextmanager
def parsing(path: Path | str, kind: str) -> Iterator[None]:
    """Turns any error in the block into an `InputError` about the named input."""
    try:
        yield
    except InputError:
        raise
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except MemoryError:
        raise InputError(f"{path} does not fit in this machine's memory.") from None
    except Exception as error:  # Parsers raise many unrelated types on damaged files.
        raise InputError(f"Cannot read {path} as {kind}: {brief(error)}") from None


@contextlib.contextmanager
def users_code(failure: str) -> Iterator[None]:
    """Turns any error into an `InputError`: the line `failure`, then its place and its cause."""
    try:
        yield
    except Exception as error:  # somebody else's code may raise anything
        frames, cause = users_frames(error), brief(error)
        if not isinstance(error, InputError):
            every = traceback.extract_tb(error.__traceback__)
            frames = frames or [f for f in every if Path(f.filename).parent.name in _FORKED]
            cause = f"{type(error).__name__}: {cause}"
        place = f"{frames[-1].filename}, line {frames[-1].lineno}: " if frames else ""
        raise InputError(f"{failure}\n{place}{cause}") from error


def users_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """The frames of an error's traceback that lie in the user's own code."""
    return [f for f in traceback.extract_tb(error.__traceback__) if is_users(f.filename)]


def is_users(file: str) -> bool:
    """Whether a source file belongs neither to this package, nor to Python or a library."""
    if file.startswith(("<frozen", "<string")) or file.endswith((".pyx", ".pxi")):
        return False
    return not ("-packages" in file or any(map(Path(file).resolve().is_relative_to, _OURS)))


def brief(error: BaseException) -> str:
    """The first line of an error's message, cut to 200 characters, or else its type's name."""
    lines = str(getattr(error, "strerror", None) or error).strip().splitlines()
    return lines[0][:200] if lines else type(error).__name__


def not_found(path: Path, advice: str) -> InputError:
    """The error for a path that lacks its data set. `advice` may hold `{path}`."""
    state = "does not hold this data set" if path.exists() else "does not exist"
    return InputError(f"{path} {state}.\n{advice.format(path=path)}".strip())
