"""The verbs that need a gallery alone, and so start without JAX."""

from pathlib import Path

from absl.flags import FlagValues

from nfr_jax.cli.usage import Reply
from nfr_jax.gallery.store import Store
from nfr_jax.text import printable


def subjects(flags: FlagValues) -> Reply:
    """Lists everybody."""
    names = Store(Path(flags.gallery)).subjects()
    return Reply({"subjects": names}, "\n".join(map(printable, names)))


def remove(flags: FlagValues) -> Reply:
    """Erases one person."""
    Store(Path(flags.gallery)).remove(flags.subject)
    return Reply({"removed": flags.subject}, printable(f"Removed {flags.subject}."))
