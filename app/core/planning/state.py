"""The state that one exchange passes to the next. It is stored with the reply, so any replica can continue.

These types are stored as JSON, so a field must keep its stored name, and a new one needs a default.
"""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from app.core.history.chain import Position, Turn
from app.core.tokens import Calibration, ReportedUsage

Sizes = tuple[tuple[Position, int], ...]
"""Pairs of a message's position and a number of tokens."""


class TrimState(Struct, frozen=True, omit_defaults=True):
    """What the reducers have done so far. Each request inherits it, so the prompt's start stays the same."""

    cut: Turn = Turn(0)
    """Turns through this one are hidden."""
    step: Position = Position(0)
    """The boundary if it lies inside the turn after `cut`, or else 0."""
    outputs: Position = Position(0)
    """Tool outputs before this position are cleared."""
    arguments: Position = Position(0)
    """Bulky arguments before this position are shortened."""
    truncated_results: Sizes = field(default=(), name="middles")
    """Tool results that lose their middle, with the tokens that stay."""
    omitted: tuple[tuple[Position, Position], ...] = ()
    """Runs of messages, as start and stop, that are too long to send. A note replaces each."""
    stripped: Sizes = ()
    """Messages that lose their attachments, with the tokens that this saves."""
    evicted_turns: tuple[Turn, ...] = field(default=(), name="released")
    """Opening and pinned turns that did not fit."""
    evicted_items: tuple[str, ...] = field(default=(), name="yielded")
    """The keys of the standing items and inserts that did not fit."""
    skipped: Turn = Turn(0)
    """Turns through this one were hidden before their summary was ready."""
    skipped_step: Position = Position(0)
    """Steps before this position were hidden before their summary was ready."""
    reasoning: Position = Position(0)
    """Reasoning before this position is removed."""
    truncated_texts: Sizes = ()
    """Replies and questions that lose their middle, with the tokens that this saves."""
    previous_turn: Turn = Turn(0)
    """The hidden turn whose question and last reply are still sent, or 0."""
    digest_limit: int | None = None
    """The size that the digest is reduced to while the request cannot fit with all of it, or None."""

    @property
    def shortened_before(self) -> int:
        """The position before which a message may be shortened, or 0 if none is."""
        singles = [at + 1 for at, _ in (*self.truncated_results, *self.truncated_texts, *self.stripped)]
        omitted = [stop for _, stop in self.omitted]
        return max(self.outputs, self.arguments, self.reasoning, *singles, *omitted)

    @property
    def has_evictions(self) -> bool:
        return bool(self.evicted_turns or self.evicted_items) or self.digest_limit is not None

    def among(self, is_sent: Callable[[int], bool]) -> "TrimState":
        """Return the trim without its entries for messages that are no longer sent."""
        return replace(
            self,
            truncated_results=tuple(each for each in self.truncated_results if is_sent(each[0])),
            truncated_texts=tuple(each for each in self.truncated_texts if is_sent(each[0])),
            omitted=tuple(each for each in self.omitted if is_sent(each[0])),
            stripped=tuple(each for each in self.stripped if is_sent(each[0])),
        )


class Excerpt(Struct, frozen=True, array_like=True):
    """A call, a result or a stretch of a result that stays when its message is shortened."""

    number: int
    """Its index among its message's calls or results. An id would not do, since clients rename them."""
    start: int
    stop: int | None
    """The end of the stretch, in characters, or None if the whole call or result stays."""
    tokens: int


class Piece(Struct, frozen=True, array_like=True):
    """The part of one message that a standing item keeps."""

    position: Position
    base_tokens: int
    """Its size when the message is hidden, without the excerpts."""
    form: Literal["blocks", "shortened", "whole"] = "whole"
    """What is sent if the message is hidden.

    `blocks`: some of its text blocks, as a user message. `shortened`: the message with its outputs cleared
    and its arguments shortened. `whole`: all of it.
    """
    blocks: tuple[str, ...] = ()
    """The first name of each block."""
    excerpts: tuple[Excerpt, ...] = ()

    @property
    def excerpt_tokens(self) -> int:
        return sum([each.tokens for each in self.excerpts])

    @property
    def tokens(self) -> int:
        return self.base_tokens + self.excerpt_tokens


ItemKind = Literal["context", "working_state", "user_words", "report", "task", "previous_reply", "pin"]
"""Why an item is kept. The user's words are sent for as long as their turn is. A report is never cleared, but
is hidden with its step. All other kinds outlive every cut.
"""


class StandingItem(Struct, frozen=True, array_like=True):
    """Content that is protected from cuts, such as a project's rules, a to-do list or a pinned message."""

    kind: ItemKind
    names: tuple[str, ...]
    """The subjects that it covers. It is superseded once newer items cover all of them."""
    pieces: tuple[Piece, ...]
    part_of: str | None = None
    """The name of the series that it belongs to, if any.

    Only the newest few of a series are kept, and an item that has the series' name supersedes them all.
    """
    open_call: str | None = None
    """The id of a call whose result has not come yet, or came in a later step."""
    late_result: tuple[Piece, ...] = ()
    """The step that holds the late result."""

    @property
    def position(self) -> Position:
        return self.pieces[0].position

    @property
    def tokens(self) -> int:
        return sum([piece.tokens for piece in self.pieces])

    @property
    def key(self) -> str:
        """The string that identifies it in `TrimState.evicted_items`."""
        return f"{self.position} {self.names[0]}"


class StandingScan(Struct, frozen=True, array_like=True):
    """The standing items found so far, so that a request need read only what is new."""

    rules: str = ""
    """A hash of the client, policy fields, rewording and redactions. A change in them forces a new scan."""
    scanned: Position = Position(0)
    """Where the next scan starts: at the newest lead or step, since that may still grow."""
    items: tuple[StandingItem, ...] = ()


class LastCut(Struct, frozen=True, array_like=True):
    """The values that were decided at the last cut, and stay the same until the next."""

    boundary: Position = Position(0)
    steps: int = 0
    """How many steps of its turn lie before the boundary."""
    horizon: int = 0
    """The history's length at the cut. Only standing items before this position supersede older ones."""
    digest_room: int = 0


class Passage(Struct, frozen=True, array_like=True):
    """A recalled stretch of a message's transcript."""

    message_id: str
    position: Position
    start: int
    stop: int


class Recall(Struct, frozen=True):
    """What was recalled for a question."""

    question_id: str
    """The user message that the passages were chosen for. They stay while its turn lasts."""
    passages: tuple[Passage, ...]
    unescaped: bool = False
    """Whether the passages' offsets refer to text with a call's escapes undone. False in format 0001."""


class AttachmentLimits(Struct, frozen=True, omit_defaults=True):
    """A provider's limits on a request, other than its tokens."""

    attachments: int | None = None
    bytes: int | None = None
    largest: int | None = None
    """The most bytes that one message with attachments may have."""


class CarriedState(Struct, frozen=True, omit_defaults=True):
    """What the next request's plan starts from."""

    fingerprint: str = ""
    """The policy and window that the trim was made for."""
    trim: TrimState = field(default=TrimState(), name="shape")
    calibration: Calibration = Calibration()
    stated_limit: int | None = None
    """The window that an overflow error stated. It binds even when the policy names a larger one."""
    ceiling: int | None = None
    """An estimated size to stay under, set when the upstream refuses a request that seemed to fit."""
    recall: Recall | None = None
    allowance: AttachmentLimits | None = None
    standing: StandingScan | None = None
    last_cut: LastCut = LastCut()


class ExchangeStats(Struct, frozen=True, omit_defaults=True):
    """The figures and the carried state that are stored with each reply."""

    model: str = ""
    reply_cap: int | None = None
    overhead: int = 0
    """The estimate for its instructions and tool definitions."""
    instructions_digest: str = ""
    tools_digest: str = ""
    state: CarriedState = CarriedState()
    usage: ReportedUsage = ReportedUsage()
    hidden_turns: int = 0
    hidden_steps: int = 0
    window_number: int = 0
    """How often the client said that it had compacted the conversation."""
    shortened_messages: int = 0
    compaction_id: int | None = None
    """The manual cut that was in force when the request was made."""
    prefix: str | None = None
    """A hash of the context that the reply's thinking was signed over."""
    keeps_thinking: bool = False
    """Whether the model accepts thinking after its prefix has changed, so that a cut need not remove it."""
    opens_with_thinking: bool = False
    """Whether the model keeps thinking in a turn only if the turn's first reply is sent with its thinking."""
    run: str | None = None
    upstream: str | None = None
    """The upstream URL of a `cutline run`, by which the window is looked up after its server has ended."""

    @property
    def head_digests(self) -> tuple[str, str]:
        return self.instructions_digest, self.tools_digest
