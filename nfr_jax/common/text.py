"""Users' text: one spelling for a name, and no commands for a terminal or a spreadsheet."""

import re
import unicodedata

_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?%?")
_ODD_SPACE = re.compile(r"[^\S\x00-\x7f]")  # non-ASCII whitespace, such as the no-break space


def plain_subject(name: str) -> str:
    """`name` in Unicode NFC, with non-ASCII spaces replaced and the ends stripped. Case is kept."""
    return _ODD_SPACE.sub(" ", unicodedata.normalize("NFC", name)).strip()


def printable(text: str) -> str:
    """`text` with unprintable characters escaped, so that it cannot send terminal commands."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def spreadsheet_text(text: str) -> str:
    """`text`, prefixed with an apostrophe if a spreadsheet would read it as a formula."""
    risky = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r", "'"))
    return f"'{text}" if risky and not _NUMBER.fullmatch(text) else text
