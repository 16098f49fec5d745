"""What one exchange hands to the next. It is stored with the reply, so any replica can carry on.

These are stored as JSON: a field keeps its stored name, and a new one needs a default.
"""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from app.core.history.chain import Position, Turn
from app.core.tokens import Calibration, ReportedUsage

Sizes = tuple[tuple[Position, int], ...]
"""A number of tokens for each of some messages."""


class TrimState(Struct, frozen=True, omit_defaults=True):
    """What the reducers have done so far. Each request inherits it, so the prompt's start stays the same."""

    cut: Turn = Turn(0)
    """Turns through this one are hidden."""
    step: Position = Position(0)
    """The boundary, if it lies inside the turn after those."""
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
    """So were the steps before this position."""
    reasoning: Position = Position(0)
    """Reasoning before this position is removed."""
    truncated_texts: Sizes = ()
    """Replies and questions that lose their middle, with the tokens that this saves."""
    previous_turn: Turn = Turn(0)
    """The hidden turn whose question and last reply are still sent, or 0."""
    digest_limit: int | None = None
    """The digest's largest size, while the whole of it does not fit."""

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
    """Which of its message's calls or results it is, from 0. Ids do not serve, since clients rename them."""
    start: int
    stop: int | None
    """None: the whole call or result stays."""
    tokens: int


class Piece(Struct, frozen=True, array_like=True):
    """What a standing item needs of one message."""

    position: Position
    base_tokens: int
    """Its size when the message is hidden, without the excerpts."""
    form: Literal["blocks", "shortened", "whole"] = "whole"
    """What is sent of a hidden message: some text blocks, as a user message; the message with its outputs
    cleared and its arguments shortened; or all of it.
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
    """Something that cuts leave in the context."""

    kind: ItemKind
    names: tuple[str, ...]
    """What it governs. Newer items that cover all of these supersede it."""
    pieces: tuple[Piece, ...]
    part_of: str | None = None
    """The name of a series that it adds to. The newest few stand, until an item of that name comes."""
    open_call: str | None = None
    """A call whose result has yet to come, or came late."""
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
        return f"{self.position} {self.names[0]}"


class StandingScan(Struct, frozen=True, array_like=True):
    """The standing items found so far, so that a request need read only what is new."""

    rules: str = ""
    """A hash of the client, the policy fields and the rewording that they were found by."""
    scanned: Position = Position(0)
    """Where to read on from: the start of the newest step, which may yet grow."""
    items: tuple[StandingItem, ...] = ()


class LastCut(Struct, frozen=True, array_like=True):
    """What was fixed when the context was last cut, and holds until it is cut again."""

    boundary: Position = Position(0)
    steps: int = 0
    """How many steps of its turn lie before the boundary."""
    horizon: int = 0
    """How long the history was. Only standing context within that supersedes older items."""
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
    """Whether they count characters with a call's escapes undone. Those of format 0001 do not."""


class AttachmentLimits(Struct, frozen=True, omit_defaults=True):
    """A provider's limits on a request, other than its tokens."""

    attachments: int | None = None
    bytes: int | None = None
    largest: int | None = None
    """The bytes of one message with attachments."""


class CarriedState(Struct, frozen=True, omit_defaults=True):
    """What the next request's plan starts from."""

    fingerprint: str = ""
    """The policy and window that the trim was made for."""
    trim: TrimState = field(default=TrimState(), name="shape")
    calibration: Calibration = Calibration()
    stated_limit: int | None = None
    """The window that an overflow error stated. It binds even when the policy names a larger one."""
    ceiling: int | None = None
    """An estimate above which the upstream refused the request, though it seemed to fit."""
    recall: Recall | None = None
    allowance: AttachmentLimits | None = None
    standing: StandingScan | None = None
    last_cut: LastCut = LastCut()


class ExchangeStats(Struct, frozen=True, omit_defaults=True):
    """What is kept of an answered request."""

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
    """Names the context that the reply's thinking was signed over."""
    keeps_thinking: bool = False
    """The model does not check that prefix, so no cut takes its thinking away."""
    opens_with_thinking: bool = False
    """The model goes on thinking only in a turn whose first reply has its thinking."""
    run: str | None = None
    upstream: str | None = None
    """For a run, its upstream's URL, under which the window is found after that run's server has ended."""

    @property
    def head_digests(self) -> tuple[str, str]:
        return self.instructions_digest, self.tools_digest
