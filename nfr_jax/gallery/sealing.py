"""Encrypts ("seals") templates with AES-256-GCM, under a key derived from the model file."""

import dataclasses
import hmac
import os
import zlib
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from nfr_jax.common.errors import InputError

if TYPE_CHECKING:
    from nfr_jax.model.base import Model

NONCE_BYTES, TAG_BYTES, CHECKSUM_BYTES = 12, 16, 4
RECORD_FORMAT = 1


class Seal:
    """The encryption key of one gallery.

    Attributes:
        salt: makes the key unique to the gallery, so that its records decrypt in no other.
        check: a value that shows whether a model derives this key, without revealing either.
    """

    overhead = NONCE_BYTES + TAG_BYTES

    def __init__(self, secret: bytes, salt: str) -> None:
        derived = HKDF(SHA256(), 48, salt.encode(), b"nfr-jax gallery 2").derive(secret)
        self.salt, self.check, self._cipher = salt, derived[32:].hex(), AESGCM(derived[:32])

    def close(self, subjects: Sequence[str], templates: Iterable[bytes]) -> list[bytes]:
        """Encrypts each template into a record that decrypts only with the same subject name."""
        encrypt, draws = self._cipher.encrypt, os.urandom(NONCE_BYTES * len(subjects))
        nonces = (draws[at : at + NONCE_BYTES] for at in range(0, len(draws), NONCE_BYTES))
        return [
            nonce + encrypt(nonce, template, subject.encode())
            for nonce, subject, template in zip(nonces, subjects, templates, strict=True)
        ]

    def open(self, subject: str, record: bytes) -> bytes | None:
        """The decrypted template, or None if the record was changed or belongs to someone else."""
        try:
            nonce, sealed = record[:NONCE_BYTES], record[NONCE_BYTES:]
            return self._cipher.decrypt(nonce, sealed, subject.encode())
        except (InvalidTag, AttributeError, TypeError, ValueError):  # damage can change a type
            return None


class Checksum:
    """For `rotate`: reads the records of gallery format 1, which are clear and end in a CRC-32."""

    overhead = CHECKSUM_BYTES

    def open(self, subject: str, record: bytes) -> bytes | None:
        """The template, or None if the record is damaged."""
        if not isinstance(subject, str) or not isinstance(record, bytes):
            return None
        template = record[:-CHECKSUM_BYTES]
        checksum = zlib.crc32(template, zlib.crc32(subject.encode())).to_bytes(CHECKSUM_BYTES)
        return template if record[-CHECKSUM_BYTES:] == checksum else None


@dataclasses.dataclass(frozen=True)
class ModelKey:
    """The values, derived from a model, that open its galleries.

    Attributes:
        secret: the input from which each gallery's key is derived.
        fingerprint: identifies the model in a gallery of format 1. It is empty if the model has a
            `secret`: such a model never had a format 1 gallery, so one could only be a forgery.
    """

    secret: bytes = dataclasses.field(repr=False)
    fingerprint: str = ""

    @classmethod
    def of(cls, model: "Model") -> Self:
        """Hashes the model's arrays too, since a format 1 gallery reveals their fingerprint."""
        from nfr_jax.model.model_file import fingerprint, flattened

        mark, own = fingerprint(model), model.extras.secret
        secret = hmac.new((mark + own).encode(), digestmod="sha256")
        for _, array in sorted(flattened(model.params).items()):
            secret.update(array.tobytes())
        return cls(secret.digest(), "" if own else mark)

    def new_seal(self) -> Seal:
        """A new gallery key, with a random salt."""
        return Seal(self.secret, os.urandom(16).hex())

    def reader(self, version: int, salt: str, check: str) -> Seal | Checksum | None:
        """The reader for a gallery with this header, or None if another model made the gallery."""
        if version == 1:
            return Checksum() if self.fingerprint and check == self.fingerprint else None
        seal = Seal(self.secret, salt)
        return seal if seal.check == check else None


class RecordSeal:
    """Seals a `Verifier`'s records. Each starts with its format, and four bytes naming its key."""

    def __init__(self, key: ModelKey) -> None:
        self._seal = Seal(key.secret, "records")  # no gallery has this salt
        self._start = bytes([RECORD_FORMAT]) + bytes.fromhex(self._seal.check[:8])

    def made(self, record: bytes) -> bool:
        """Whether `record` claims to have this key."""
        return as_bytes(record).startswith(self._start)

    def close(self, subject: str, template: bytes) -> bytes:
        """The record of a packed template."""
        return self._start + self._seal.close([subject], [template])[0]

    def open(self, subject: str, record: bytes) -> bytes:
        """The packed template in a record of `subject`."""
        record, start = as_bytes(record), len(self._start)
        if self.made(record) and (template := self._seal.open(subject, record[start:])):
            return template
        whose = f"The record of {subject[:80]!r}"
        if self.made(record) or len(record) <= start + Seal.overhead or not record[0]:
            raise InputError(f"{whose} is damaged, or is somebody else's.", "damaged")
        if record[0] > RECORD_FORMAT:
            raise InputError(f"{whose} is damaged, or from a newer release.", "newer_format")
        raise InputError(f"{whose} is of another model, or from before a rotation.", "wrong_model")


def as_bytes(record: object) -> bytes:
    """A record in any form that a database driver returns."""
    if not isinstance(record, bytes | bytearray | memoryview):
        raise InputError(f"A record is the bytes that enroll gave, not a {type(record).__name__}.")
    return bytes(record)


def next_secret(key: ModelKey) -> str:
    """A random secret for a rotated model, with a tag that `follows` can verify."""
    fresh = os.urandom(32).hex()
    return fresh + _tag(key, fresh)


def follows(secret: str, key: ModelKey) -> bool:
    """Whether `secret` came from `next_secret(key)`, and so is not an older one."""
    return secret[64:] == _tag(key, secret[:64])


def _tag(key: ModelKey, fresh: str) -> str:
    return hmac.digest(key.secret, b"next" + fresh.encode(), "sha256")[:16].hex()
