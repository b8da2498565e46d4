"""The verbs that need a gallery alone, and so start without JAX."""

from pathlib import Path

from absl.flags import FlagValues

from nfr_jax.cli.usage import Reply
from nfr_jax.common.text import printable
from nfr_jax.gallery.store import Store


def subjects(flags: FlagValues) -> Reply:
    """Lists the enrolled subjects."""
    names = Store(Path(flags.gallery)).subjects()
    return Reply({"subjects": names}, "\n".join(map(printable, names)))


def remove(flags: FlagValues) -> Reply:
    """Erases one person."""
    others = Store(Path(flags.gallery)).remove(flags.subject)
    data, text = {"removed": flags.subject}, printable(f"Removed {flags.subject}.")
    if others:
        data["other_spellings"] = others
        text += f" Still enrolled under another spelling: {', '.join(map(ascii, others))}."
    return Reply(data, text)


def backup(flags: FlagValues) -> Reply:
    """Copies the gallery."""
    count = Store(Path(flags.gallery)).backup(Path(flags.output))
    return Reply(
        {"backup": flags.output, "people": count},
        printable(f"Copied {count:,} people to {flags.output}. It opens with the gallery's model."),
    )
