"""The one error that users are meant to see, and the ways to word it."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator
from pathlib import Path


class InputError(ValueError):
    """A file, argument or setting cannot be used. The message names the cause.

    Attributes:
        code: the kind of cause, for programs, such as "no_face" or "not_enrolled".
    """

    def __init__(self, message: str, code: str = "bad_input") -> None:
        super().__init__(message)
        self.code = code


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a mistyped name: it offers the closest known one, or else all of them."""
    names = sorted(known)
    close = difflib.get_close_matches(name, names, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(names)}."
    return InputError(f"Unknown {kind} {name!r}. {hint}")


@contextlib.contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Guards the parsing of `path`; `kind` is what it should be, such as "a Parquet file"."""
    try:
        if not path.is_file():
            raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
        if not path.stat().st_size:
            raise InputError(f"{path} is empty.")
        yield
    except InputError:
        raise
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except MemoryError:
        raise InputError(f"{path} does not fit in this machine's memory.") from None
    except Exception as error:  # Parsers answer damage with a dozen unrelated types.
        raise InputError(f"Cannot read {path} as {kind}: {brief(error)}") from None


def brief(error: BaseException) -> str:
    """The start of an error's first line."""
    lines = str(getattr(error, "strerror", None) or error).strip().splitlines()
    return lines[0][:200] if lines else type(error).__name__
