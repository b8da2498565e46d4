"""The verbs that need a gallery alone, and so start without JAX."""

from pathlib import Path

from absl.flags import FlagValues

from nfr_jax.cli.usage import Outcome
from nfr_jax.gallery.store import Store
from nfr_jax.text import printable


def subjects(flags: FlagValues) -> Outcome:
    """Lists everybody."""
    names = Store(Path(flags.gallery)).subjects()
    return Outcome({"subjects": names}, "\n".join(map(printable, names)))


def remove(flags: FlagValues) -> Outcome:
    """Erases one person."""
    Store(Path(flags.gallery)).remove(flags.subject)
    return Outcome({"removed": flags.subject}, printable(f"Removed {flags.subject}."))
