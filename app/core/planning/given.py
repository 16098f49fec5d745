"""The planner's input."""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from app.core.client import ANY_CLIENT, Client
from app.core.cuts import ManualCut, Summary
from app.core.history.branch import History
from app.core.history.chain import Position, Turn
from app.core.history.message import ParsedMessage
from app.core.planning.state import AttachmentLimits, CarriedState, TrimState
from app.core.policy import Policy
from app.core.storage import Cache, Storage
from app.jsontext import Encoded


class RefusedAttempt(NamedTuple):
    """An attempt that the upstream answered with an overflow error."""

    tokens: int
    """The estimated size of the refused request."""
    stated_limit: int | None
    number: int
    """How many attempts were refused before it."""


@dataclass(slots=True)
class PlanInput:
    """All that a plan depends on. The cuts and pins are those that apply to this history."""

    history: History
    current: Turn
    """The turn being answered."""
    parse: Callable[[Encoded], ParsedMessage]
    """Parses a message with its redacted texts removed, so that nothing derived from it contains them."""
    policy: Policy
    window: int | None
    overhead: int = 0
    """The estimate for instructions and tool definitions."""
    reply_cap: int | None = None
    state: CarriedState = field(default_factory=CarriedState)
    cuts: Sequence[ManualCut] = ()
    """The manual cuts in force, oldest first."""
    pinned: Collection[Turn] = ()
    pinned_messages: Collection[Position] = ()
    client: Client = ANY_CLIENT
    signs_thinking: bool = False
    """Whether the API signs reasoning over all that came before it."""
    opens_with_thinking: bool = False
    """Whether the model keeps thinking in a turn only if the turn's first reply is sent with its thinking."""
    storage: Storage | None = None
    """The conversation whose summaries and search index serve this history."""
    unstored_summary: Summary | None = None
    """A summary that was written for a conversation that is not stored yet."""
    summarizing: Position | None = None
    """The position of the last message that the summary in progress will cover."""
    refused: RefusedAttempt | None = None
    allowance: AttachmentLimits | None = None
    """The limits on attachments and bytes that were learned from refusals of this request."""
    other_bytes: int = 0
    """The request's size in bytes, apart from its messages."""
    digests: Cache[tuple[Hashable, ...], Any] = field(default_factory=dict)
    """A cache of the sections of recent digests."""
    conversation: Hashable = None
    """The first part of this history's keys in `digests`, so that deleting the conversation can evict them.
    """
    redacted: Callable[[Encoded], bytes] | None = None
    """Returns a message without its redacted texts. None if the conversation has none."""
    redactions: str = ""
    """Identifies the redacted texts in cache keys, so that a redaction invalidates earlier results."""

    def keeps_pinned(self, turn: int, trim: TrimState) -> bool:
        """Tell whether a turn is pinned, and a trim has not evicted it."""
        return turn in self.pinned and turn not in trim.evicted_turns

    def turn_at(self, position: Position) -> Turn:
        """Return the turn that a boundary at this position lies in, or at the start of."""
        return self.history[position].turn if position < len(self.history) else self.current
