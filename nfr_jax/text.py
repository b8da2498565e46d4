"""Escapes users' text, so that a terminal or a spreadsheet does not execute it."""

import re

_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?%?")


def printable(text: str) -> str:
    """`text` with unprintable characters escaped, so that it cannot send terminal commands."""
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    )


def spreadsheet_text(text: str) -> str:
    """`text`, prefixed with an apostrophe if a spreadsheet would read it as a formula."""
    risky = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r", "'"))
    return f"'{text}" if risky and not _NUMBER.fullmatch(text) else text
