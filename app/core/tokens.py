"""Estimates sizes in tokens, and calibrates the estimates against the usage that upstreams report."""

import string
import zlib
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from app.jsontext import utf8

MESSAGE_TOKENS = 4
MEDIA_TOKENS = 1000

# This many tokens are added to both sides of the ratio that sets the scale. A short prompt is mostly chat
# template, so its own ratio says little about a long one.
_PRIOR = 200
# The largest factor by which a single report may change the scale. A gateway that sums several calls into one
# report exceeds it.
_TOLERANCE, _FIRST_TOLERANCE = 1.3, 1.8

# Hundredths of a token for each byte of a class. A character beyond ASCII is charged at its first byte.
_CLASSES = [
    (string.ascii_letters.encode(), 21),
    (b" \t", 10),
    (string.digits.encode(), 60),
    (string.punctuation.encode() + b"\n", 60),
    (bytes(range(0xC0, 0xE0)), 45),  # accented Latin, Greek, Cyrillic, Arabic
    (bytes(range(0xE0, 0xF0)), 100),  # Chinese, Japanese, Korean, Indic
    (bytes(range(0xF0, 0xF8)), 200),  # emoji
]
_WEIGHT_OF = bytes(
    next((weight for members, weight in _CLASSES if byte in members), 0) for byte in range(256)
)
# The low half of an Adler-32 checksum is the sum of the bytes, and is ten times as fast as `sum`. It wraps at
# 65,521, so the text is summed in chunks that stay below that.
_SUMMED_AT_ONCE = 1024


def estimate(text: str) -> int:
    """Estimate how many tokens a text takes."""
    weights, total = utf8(text).translate(_WEIGHT_OF), 99
    for start in range(0, len(weights), _SUMMED_AT_ONCE):
        total += zlib.adler32(weights[start : start + _SUMMED_AT_ONCE], 0) & 0xFFFF
    return total // 100


def characters_within(text: str, tokens: float) -> int:
    """Estimate how many of the text's characters fit in a number of tokens."""
    return int(len(text) * max(tokens, 0) / max(estimate(text), 1))


class ReportedUsage(Struct, frozen=True, omit_defaults=True):
    """What an upstream reported for one call. The prompt includes the cache's reads and writes."""

    prompt: int | None = None
    completion: int | None = None
    cached: int | None = None
    cache_write: int | None = None
    cache_write_hour: int | None = None
    """The part of `cache_write` that is kept longer and costs more: Anthropic's hour, or OpenAI's twelve."""
    context: int | None = None
    """If the provider ran several rounds, the size of the last one with its reply.

    The other fields are then sums over the rounds.
    """


class Calibration(Struct, frozen=True, omit_defaults=True):
    """The correction that turns an estimate into the upstream's own count."""

    scale: float = 1.0
    offset: int = 0
    doubted: float | None = None
    """The scale that the last report implied, if it was an outlier. It is accepted if the next agrees."""
    surcharges: tuple[tuple[int, int], ...] = ()
    """By position, what an attachment or a loaded tool proved to cost beyond its estimate."""

    def size(self, estimated: float) -> float:
        """Convert the estimate for a whole request into the upstream's tokens."""
        return estimated * self.scale + self.offset

    def corrected(self, estimated: int, reported: int | None, unsized: Mapping[int, int]) -> "Calibration":
        """Return the calibration that would have predicted the reported size.

        `unsized` has, by position, the estimates for newly sent attachments and loaded tools, whose size
        cannot be told from text. If there are any, the whole difference is charged to them and the scale is
        unchanged.
        """
        if not reported:
            return self
        if unsized:
            gap, guessed = (reported - self.size(estimated)) / self.scale, sum(unsized.values())
            shares = [(at, round(max(gap * guess / guessed, -guess))) for at, guess in unsized.items()]
            return replace(self, surcharges=(*self.surcharges, *shares))
        scale = min((reported + _PRIOR) / (estimated + _PRIOR), 6.0)
        # A far smaller count means that the upstream silently truncated the prompt, as Ollama does.
        if scale < 0.3:
            return self
        tolerance = _FIRST_TOLERANCE if (self.scale, self.offset) == (1.0, 0) else _TOLERANCE
        if not any(
            known and 1 / tolerance <= scale / known <= tolerance for known in (self.scale, self.doubted)
        ):
            return replace(self, doubted=round(scale, 4))
        offset = round(min(reported - scale * estimated, _PRIOR))
        return Calibration(round(scale, 4), offset, None, self.surcharges)
