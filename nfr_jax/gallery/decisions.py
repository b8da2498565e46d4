"""What enrolment, verification and identification return."""

import dataclasses
from collections.abc import Sequence


@dataclasses.dataclass(frozen=True)
class Decision:
    """The result of comparing one probe with one person. It is truthy if they match.

    `threshold` is the one that applied to this face. `extrapolated` is true if it lies beyond the
    impostor scores that were measured.
    """

    subject: str
    score: float
    threshold: float
    extrapolated: bool
    match: bool

    def __bool__(self) -> bool:
        return self.match


@dataclasses.dataclass(frozen=True)
class Identification:
    """The result of searching the gallery for one probe.

    `subject` is the best match, or None if nobody matches. `candidates` are sorted best first.
    """

    subject: str | None
    threshold: float
    extrapolated: bool
    candidates: tuple[Decision, ...]


class Enrolment(dict[str, int]):
    """A dict of the counts `added` and `replaced`. Its attributes list what was not enrolled.

    Attributes:
        left_out: the indices of rows whose photo does not match its person's other photos.
        skipped: the people whose photos have no clear majority.
        existing: the people who were already enrolled, and were kept because of `skip_existing`.
    """

    left_out: Sequence[int] = ()
    skipped: Sequence[str] = ()
    existing: Sequence[str] = ()

    def __repr__(self) -> str:
        return repr(self | {name: value for name, value in vars(self).items() if value})
