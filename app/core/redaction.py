"""Finding and replacing redacted texts, of which only salted hashes are stored."""

import hashlib
import hmac
import json
import secrets
from collections.abc import Iterator, Sequence
from functools import lru_cache

import msgspec

from app.jsontext import utf8

MARK = "[redacted]"
SHORTEST_TEXT, LONGEST_TEXT = 6, 10_000
_SKETCHED_BYTES = 16


class Fingerprint(msgspec.Struct, frozen=True, array_like=True):
    """What is kept of one spelling of a redacted text."""

    salt: bytes
    length: int
    sketch: bytes
    """One salted bit for each of the text's first bytes.

    The search hashes only the places where these bits match, because hashing at every offset of a history
    would take seconds.
    """
    digest: bytes

    @classmethod
    def of(cls, text: str, salt: bytes) -> "Fingerprint":
        data = utf8(text)
        return cls(salt, len(data), data[:_SKETCHED_BYTES].translate(_bits(salt)), _digest(salt, data))

    def starts_in(self, data: bytes) -> Iterator[int]:
        """Yield the offset of each occurrence of the text, skipping those that overlap an earlier one."""
        if len(data) < self.length:
            return
        bits, at = data.translate(_bits(self.salt)), 0
        while 0 <= (at := bits.find(self.sketch, at)) <= len(data) - self.length:
            if hmac.compare_digest(_digest(self.salt, data[at : at + self.length]), self.digest):
                yield at
                at += self.length
            else:
                at += 1


_FINGERPRINTS = msgspec.json.Decoder(list[Fingerprint])


class Redactor:
    """Replaces the texts that a list of fingerprints stands for."""

    def __init__(self, encoded: bytes | None) -> None:
        self.encoded = encoded
        self.fingerprints = _FINGERPRINTS.decode(encoded) if encoded else []
        self.count = 0
        """How many occurrences it has replaced."""

    @property
    def texts(self) -> int:
        """The number of redacted texts. All the spellings of one text share a salt."""
        return len({each.salt for each in self.fingerprints})

    def text(self, text: str) -> str:
        if not (self.fingerprints and (spans := self._spans(data := utf8(text)))):
            return text
        self.count += len(spans)
        kept = zip([0, *(span.stop for span in spans)], [*(span.start for span in spans), None], strict=True)
        return MARK.encode().join([data[start:stop] for start, stop in kept]).decode("utf-8", "surrogatepass")

    def _spans(self, data: bytes) -> list[range]:
        """Find the occurrences, in order. Those of different texts that overlap become one."""
        spans: list[range] = []
        for start, length in sorted((at, it.length) for it in self.fingerprints for at in it.starts_in(data)):
            if spans and start < spans[-1].stop:
                spans[-1] = range(spans[-1].start, max(spans[-1].stop, start + length))
            else:
                spans.append(range(start, start + length))
        return spans


def fingerprints_of(text: str, known: Redactor) -> list[Fingerprint]:
    """Return a fingerprint for each way in which a text may be stored, given the earlier redactions."""
    lines = text.replace("\r\n", "\n")
    plain = {text, lines, lines.replace("\n", "\r\n")}
    # A call's arguments, and many tool outputs, hold their text with JSON escapes.
    spellings = {
        json.dumps(each, ensure_ascii=ascii)[1:-1] for each in plain for ascii in (False, True)
    } | plain
    # An earlier redaction may already have replaced a part of the text.
    spellings |= set(map(known.text, spellings)) - {MARK}
    salt = secrets.token_bytes(16)
    return [Fingerprint.of(each, salt) for each in sorted(spellings)]


def encode(fingerprints: Sequence[Fingerprint]) -> bytes:
    return msgspec.json.encode(fingerprints)


@lru_cache(maxsize=1024)
def _bits(salt: bytes) -> bytes:
    """Return a table for `bytes.translate` that maps each byte to 0 or 1."""
    return bytes(byte & 1 for byte in hashlib.shake_256(salt).digest(256))


def _digest(salt: bytes, data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=16, salt=salt).digest()
