"""How large a summarizer's requests may be, as far as its answers have shown."""

from dataclasses import dataclass, field

from app.core.window import Overflow, Refusal, stated_limit

# The Messages API needs a cap, and counts thinking against it. Every Claude model takes the first.
_CAP, _THINKERS_CAP = 4096, 16_384
# A server that drops the start of a long prompt keeps its window or half of it, and so no less than this.
_SMALLEST_REMNANT = 1000


@dataclass(slots=True)
class Sizing:
    """Sizes in tokens, for the calls that write one summary."""

    window: int
    wanted: int
    """The summary's size, if the window allows it."""
    by_policy: int
    capped: bool
    """Whether a request states a cap."""
    thinks_long: bool = False
    _refusals: list[Refusal] = field(default_factory=list)
    _largest_read: int = 0

    @property
    def target(self) -> int:
        return min(self.wanted, self.window // 6)

    @property
    def most(self) -> int:
        """The longest summary that is accepted. Models overshoot a small target by more than a large one."""
        return max(2 * self.target, min(2 * self.by_policy, 256))

    @property
    def cap(self) -> int:
        """The room for the reply, thinking included."""
        if not self.capped:
            return self.most
        if self.thinks_long:
            return max(self.most, min(self.most + _THINKERS_CAP, self.window // 2))
        return max(self.most, min(_CAP, self.window // 4))

    @property
    def prompt(self) -> int:
        return int(0.85 * (self.window - self.cap))

    def refused(self, overflow: Overflow, size: int) -> None:
        self._refusals.append(Refusal(overflow, size, self.cap))
        limit = stated_limit(self._refusals, self._largest_read)
        self.window = limit if limit and limit < self.window else int(0.6 * min(self.window, size + self.cap))

    def was_truncated(self, size: int, read: int | None, loaded: int | None) -> bool:
        """Tell whether the server dropped a part of a prompt in silence, and narrow the window if so.

        `read` is the prompt's size as it reported it, and `loaded` a window that it has stated since.
        """
        seen, self._largest_read = self._largest_read, max(self._largest_read, read or 0)
        if loaded:
            self.window = min(self.window, loaded)
            return size > loaded - self.most
        # Tokenizers differ too, so a prompt no larger than one that was read is not doubted again.
        if not read or read < _SMALLEST_REMNANT or size <= seen:
            return False
        fills_a_window = min(read % 1024, -read % 1024) <= 4 and read < 0.9 * size
        if truncated := fills_a_window or read < 0.5 * size:
            self.window = min(self.window, read)
        return truncated

    def widen_for_thinking(self) -> bool:
        """Raise the cap. False if it cannot be raised."""
        before, self.thinks_long = self.cap, True
        return self.cap > before
