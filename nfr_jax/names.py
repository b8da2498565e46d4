"""Normalises people's names, so that files, folders and callers agree on their spelling."""

import re
import unicodedata

_ODD_SPACE = re.compile(r"[^\S\x00-\x7f]")  # non-ASCII whitespace, such as the no-break space


def plain_subject(name: str) -> str:
    """`name` in Unicode NFC, with non-ASCII spaces replaced and the ends stripped. Case is kept."""
    return _ODD_SPACE.sub(" ", unicodedata.normalize("NFC", name)).strip()
