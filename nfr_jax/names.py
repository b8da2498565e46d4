"""The one spelling of a person's name, whether a file, a folder or a caller gives it."""

import re
import unicodedata

_ODD_SPACE = re.compile(r"[^\S\x00-\x7f]")  # the no-break space and its kin


def plain_subject(name: str) -> str:
    """`name` with composed accents (NFC), ordinary spaces, and none at its ends. Case is kept."""
    return _ODD_SPACE.sub(" ", unicodedata.normalize("NFC", name)).strip()
