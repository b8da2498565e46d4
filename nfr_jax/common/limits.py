"""How large an input may be. Sizes are checked before the data is read."""

from pathlib import Path

from nfr_jax.common.errors import InputError

MAX_BYTES = 32 * 2**30
MAX_DOCUMENT = 2**30  # a JSON or Excel file, which takes many times its size while it is read
MAX_PHOTO = 2**29  # one file of a folder or an archive
MAX_ROWS = 100_000_000
MAX_LABEL = 1024  # characters; NumPy pads every label of a column to the longest


def check_size(path: Path, *, size: int = 0, rows: int = 0, limit: int = MAX_BYTES) -> None:
    """Refuses a file that holds, or claims to hold, too many bytes or rows."""
    if size > limit:
        held = f"{size / 2**30:,.1f} GiB of data"
        raise InputError(f"{path} holds {held}; the limit is {limit // 2**30} GiB.")
    if rows > MAX_ROWS:
        raise InputError(f"{path} has {rows:,} rows or more; the limit is {MAX_ROWS:,}.")
