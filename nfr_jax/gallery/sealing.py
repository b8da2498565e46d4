"""Seals templates with AES-256-GCM, under a key that only the model file gives."""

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

if TYPE_CHECKING:
    from nfr_jax.model.base import Model

NONCE_BYTES, TAG_BYTES, CHECKSUM_BYTES = 12, 16, 4


class Seal:
    """The key of one gallery.

    Attributes:
        salt: makes the key that gallery's own, so that no record opens in another.
        check: tells whether a model gives this key, and nothing else about either.
    """

    overhead = NONCE_BYTES + TAG_BYTES

    def __init__(self, secret: bytes, salt: str) -> None:
        derived = HKDF(SHA256(), 48, salt.encode(), b"nfr-jax gallery 2").derive(secret)
        self.salt, self.check, self._cipher = salt, derived[32:].hex(), AESGCM(derived[:32])

    def close(self, subjects: Sequence[str], templates: Iterable[bytes]) -> list[bytes]:
        """The record of each template, which opens under its own subject alone."""
        encrypt, draws = self._cipher.encrypt, os.urandom(NONCE_BYTES * len(subjects))
        nonces = (draws[at : at + NONCE_BYTES] for at in range(0, len(draws), NONCE_BYTES))
        return [
            nonce + encrypt(nonce, template, subject.encode())
            for nonce, subject, template in zip(nonces, subjects, templates, strict=True)
        ]

    def open(self, subject: str, record: bytes) -> bytes | None:
        """The template, or None if the record was changed or moved."""
        try:
            nonce, sealed = record[:NONCE_BYTES], record[NONCE_BYTES:]
            return self._cipher.decrypt(nonce, sealed, subject.encode())
        except (InvalidTag, AttributeError, TypeError, ValueError):  # damage can change a type
            return None


class Checksum:
    """Reads the records of format 1, which are clear and end in a CRC-32."""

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
    """What a gallery file needs of its model.

    Attributes:
        secret: what the keys of its galleries are derived from.
        fingerprint: how a gallery of format 1 names the model. It is empty for a model with a
            secret of its own, which never had such a gallery: one could only be a forgery.
    """

    secret: bytes = dataclasses.field(repr=False)
    fingerprint: str = ""

    @classmethod
    def of(cls, model: "Model") -> Self:
        """From the arrays themselves, since a gallery of format 1 shows their fingerprint."""
        secret = hmac.new((model.fingerprint + model.secret).encode(), digestmod="sha256")
        for _, array in sorted(model.arrays.items()):
            secret.update(array.tobytes())
        return cls(secret.digest(), "" if model.secret else model.fingerprint)

    def new_seal(self) -> Seal:
        """A key that no gallery has had."""
        return Seal(self.secret, os.urandom(16).hex())

    def reader(self, version: int, salt: str, check: str) -> Seal | Checksum | None:
        """What opens the records of a gallery with this header, or None if it is another's."""
        if version == 1:
            return Checksum() if self.fingerprint and check == self.fingerprint else None
        seal = Seal(self.secret, salt)
        return seal if seal.check == check else None


def next_secret(key: ModelKey) -> str:
    """A random secret for a rotated model, with a tag by which `follows` knows it."""
    fresh = os.urandom(32).hex()
    return fresh + _tag(key, fresh)


def follows(secret: str, key: ModelKey) -> bool:
    """Whether `secret` came from `next_secret(key)`, and so is not an older one."""
    return secret[64:] == _tag(key, secret[:64])


def _tag(key: ModelKey, fresh: str) -> str:
    return hmac.digest(key.secret, b"next" + fresh.encode(), "sha256")[:16].hex()
