"""Measuring a trim in the upstream's tokens."""

from collections.abc import Callable
from dataclasses import dataclass

from app.core.history.chain import Position
from app.core.planning.layout import Layout
from app.core.planning.state import TrimState
from app.core.tokens import Calibration

DIGEST = "digest"
"""The digest's key, among what has given way."""


@dataclass(frozen=True, slots=True)
class Sizer:
    """Gives the size of the whole request that a trim would make."""

    layout: Layout
    calibration: Calibration
    floor: Position
    """The boundary that manual cuts and `keep_turns` have set already."""
    summary_size: Callable[[Position], float]
    """The size of the summary that goes with a boundary."""
    digest_tokens: int

    def __call__(self, trim: TrimState) -> float:
        boundary = self.boundary(trim)
        tokens = self.layout.given.overhead + self.layout.tokens(boundary, trim) + self._digest(trim)
        return self.calibration.size(tokens) + self.summary_size(boundary)

    def boundary(self, trim: TrimState) -> Position:
        return max(self.floor, self.layout.boundary_in(trim))

    def lasting(self, trim: TrimState) -> float:
        """Give the size of what no cut takes, instructions and tools aside."""
        return self.calibration.scale * (self.layout.lasting_tokens(trim) + self._digest(trim))

    def _digest(self, trim: TrimState) -> int:
        return 0 if DIGEST in trim.yielded else self.digest_tokens
