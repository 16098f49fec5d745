"""Describes a request for the reducers, which make it smaller."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass

from app.core.history import steps
from app.core.history.chain import Position
from app.core.planning import cut_points
from app.core.planning.budget import Budget
from app.core.planning.given import PlanInput
from app.core.planning.layout import Layout
from app.core.planning.state import TrimState
from app.core.tokens import Calibration
from app.lazy import cached_property

_RECENT_MESSAGES = 24


@dataclass(frozen=True)
class Fit:
    """One request with its budget, and the positions and sizes that reducers decide by."""

    layout: Layout
    budget: Budget
    calibration: Calibration
    digest_room: int
    """The digest's largest size, or 0 if it is off."""
    digest_tokens: int
    """The digest's size at the boundary that the fitting starts from."""
    summary_size: Callable[[Position], float]
    """Returns the size of the summary that goes with a boundary."""
    summarized: Callable[[Position], Position]
    """Returns the deepest boundary, up to a given one, whose summary is written or under way."""

    @property
    def given(self) -> PlanInput:
        return self.layout.given

    def size(self, trim: TrimState) -> float:
        """Return the size of the whole request that a trim would make, in the upstream's tokens."""
        boundary = self.layout.boundary(trim)
        tokens = self.given.overhead + self.layout.tokens(boundary, trim) + self._digest_tokens(trim)
        return self.calibration.size(tokens) + self.summary_size(boundary)

    def lasting(self, trim: TrimState) -> float:
        """Return the size of what no cut removes, apart from instructions and tools."""
        return self.calibration.scale * (self.layout.lasting_tokens(trim) + self._digest_tokens(trim))

    def _digest_tokens(self, trim: TrimState) -> int:
        return self.digest_tokens if trim.digest_limit is None else min(self.digest_tokens, trim.digest_limit)

    @cached_property
    def turn_start(self) -> Position:
        """Where the turn that is being answered starts."""
        return self.given.history.turn_start(self.given.current)

    @property
    def unread(self) -> Position:
        """The position after the last reply. Results from here on are unread, so they are never cleared."""
        return Position(self.given.history.last.last_reply + 1)

    @property
    def has_steps(self) -> bool:
        """Whether the current turn already holds a reply."""
        return self.unread > self.turn_start

    @cached_property
    def first_protected(self) -> Position:
        """The position of the oldest result that `keep_tool_results` protects, or else the end."""
        history, count = self.given.history, self.given.policy.keep_tool_results
        old = 0 if count is None else max(history.last.total_results - count, 0)
        return Position(bisect_right(range(len(history)), old, key=lambda at: history[at].total_results))

    @cached_property
    def old_steps_end(self) -> Position:
        """The last cut point at or before the first protected result. Steps before it count as old."""
        return cut_points.at_or_before(self.given, self.first_protected)

    @property
    def old_replies_end(self) -> Position:
        """Replies before this may be shortened: those of old steps, and of all but the last two turns."""
        return max(self.old_steps_end, self.given.history.turn_start(self.given.current - 1))

    @cached_property
    def newest_step(self) -> Position:
        """The last allowed cut point: the start of the current turn's newest step, or else of that turn."""
        return cut_points.at_or_before(self.given, len(self.given.history))

    @cached_property
    def usual_step(self) -> float:
        """The mean unshortened size of the current turn's last few steps, leaving out the largest message."""
        history, parse = self.given.history, self.given.parse
        start = max(steps.lead_end(history, self.given.current), len(history) - _RECENT_MESSAGES)
        sizes = sorted([meta.tokens for meta in history.read(start, len(history))[0]])
        count = steps.count_steps(history, parse, start, len(history))
        return self.calibration.scale * sum(sizes[:-1]) / max(count - 1, 1)
