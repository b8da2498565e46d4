"""The result of processing one image: an embedding, or the reason why there is none."""

from typing import NamedTuple


class UnusableImage(Exception):
    """This image gives no embedding. The message says why, as in "shows no face"."""

    def __init__(self, fault: str, code: str = "unreadable") -> None:
        super().__init__(fault)
        self.code = code


class Outcome(NamedTuple):
    """An embedding as little-endian float32, or a fault. A photo of poor quality has both."""

    embedding: bytes = b""
    fault: str = ""
    central: bool = False  # whether the face's box contains the image's centre
    bystanders: int = 0  # the number of other faces, which were ignored
    code: str = ""  # with a fault: no_face, several_faces, poor_quality or unreadable

    def reason(self, centred: bool) -> str:
        """Why the image gives no row, or "". With `centred`, only a central face counts."""
        if not self.embedding:
            return self.fault
        return "shows no face at its centre, only one elsewhere" * (centred and not self.central)
