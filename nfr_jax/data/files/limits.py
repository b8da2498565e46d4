"""How large an input may be. Sizes are checked before the data is read."""

from pathlib import Path

from nfr_jax.errors import InputError

MAX_BYTES = 32 * 2**30
MAX_ROWS = 100_000_000
MAX_LABEL = 1024  # characters; NumPy pads every label of a column to the longest


def check_size(path: Path, *, size: int = 0, rows: int = 0) -> None:
    """Refuses a file that holds, or claims to hold, too many bytes or rows."""
    if size > MAX_BYTES:
        limit = MAX_BYTES // 2**30
        raise InputError(f"{path} holds {size / 2**30:,.0f} GiB of data; the limit is {limit} GiB.")
    if rows > MAX_ROWS:
        raise InputError(f"{path} has {rows:,} rows or more; the limit is {MAX_ROWS:,}.")
