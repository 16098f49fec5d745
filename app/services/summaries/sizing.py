"""Sizing a summarizer's requests, and adjusting the sizes as its replies reveal its real window."""

from dataclasses import dataclass, field

from app.core.window import Overflow, Refusal, stated_limit

# The Messages API requires `max_tokens`, and counts thinking against it. Every Claude model accepts `_CAP`. A
# model that runs out of tokens while thinking gets `_THINKING_ROOM` on top of the summary's size.
_CAP, _THINKING_ROOM = 4096, 16_384
# A server that silently truncates a prompt keeps at least half a window of it, which is never less than this.
_SMALLEST_TRUNCATED_PROMPT = 1000


@dataclass(slots=True)
class Sizing:
    """The sizes, in tokens, for the calls that write one summary."""

    window: int
    wanted: int
    """The summary's size, if the window allows it."""
    by_policy: int
    capped: bool
    """Whether the requests carry a limit on the reply's tokens."""
    thinks_long: bool = False
    _refusals: list[Refusal] = field(default_factory=list)
    _largest_read: int = 0

    @property
    def target(self) -> int:
        return min(self.wanted, self.window // 6)

    @property
    def most(self) -> int:
        """The size of the longest summary that is accepted.

        A small target gets extra slack, because models overshoot it by a larger share.
        """
        return max(2 * self.target, min(2 * self.by_policy, 256))

    @property
    def cap(self) -> int:
        """The tokens that are reserved for the reply, thinking included."""
        if not self.capped:
            return self.most
        if self.thinks_long:
            return max(self.most, min(self.most + _THINKING_ROOM, self.window // 2))
        return max(self.most, min(_CAP, self.window // 4))

    @property
    def prompt(self) -> int:
        return int(0.85 * (self.window - self.cap))

    def refused(self, overflow: Overflow, size: int) -> None:
        """Shrink the window after an overflow error for a prompt of `size` tokens."""
        self._refusals.append(Refusal(overflow, size, self.cap))
        limit = stated_limit(self._refusals, self._largest_read)
        self.window = limit if limit and limit < self.window else int(0.6 * min(self.window, size + self.cap))

    def was_truncated(self, size: int, read: int | None, loaded: int | None) -> bool:
        """Tell whether the server silently dropped part of a prompt, and shrink the window if it did.

        `size` is the prompt's estimated size, and `read` is its size as the server reported it. `loaded` is
        the window that the server has stated since it loaded the model, if any.
        """
        seen, self._largest_read = self._largest_read, max(self._largest_read, read or 0)
        if loaded:
            self.window = min(self.window, loaded)
            return size > loaded - self.most
        # A low count may also come from a different tokenizer. So a prompt is not suspected if it is no
        # larger than a size that the server has already read.
        if not read or read < _SMALLEST_TRUNCATED_PROMPT or size <= seen:
            return False
        # Windows are usually multiples of 1,024, so a count very close to one suggests truncation.
        fills_a_window = min(read % 1024, -read % 1024) <= 4 and read < 0.9 * size
        if truncated := fills_a_window or read < 0.5 * size:
            self.window = min(self.window, read)
        return truncated

    def widen_for_thinking(self) -> bool:
        """Raise the reply's token limit to leave room for thinking. Returns False if it cannot be raised."""
        before, self.thinks_long = self.cap, True
        return self.cap > before
