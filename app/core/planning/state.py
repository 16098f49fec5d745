"""What one exchange hands to the next. It is stored with the reply, so any replica can carry on.

These are stored as JSON: a field keeps its stored name, and a new one needs a default.
"""

from collections.abc import Callable

from msgspec import Struct, field
from msgspec.structs import replace

from app.core.history.chain import Position, Turn
from app.core.tokens import Calibration, ReportedUsage


class TrimState(Struct, frozen=True, omit_defaults=True):
    """What the window has forced so far. It is inherited from request to request, so the prefix holds."""

    cut: Turn = Turn(0)
    """Turns through this one have fallen out."""
    step: Position = Position(0)
    """The boundary, if it lies inside the turn after those."""
    outputs: Position = Position(0)
    """Tool outputs before this position are cleared."""
    arguments: Position = Position(0)
    """Bulky arguments before this position are shortened."""
    middles: tuple[tuple[Position, int], ...] = ()
    """Tool results that lose their middle: the position, and the tokens that stay."""
    omitted: tuple[tuple[Position, Position], ...] = ()
    """Runs of messages, as start and stop, that are too long to send. A note stands for each."""
    stripped: tuple[tuple[Position, int], ...] = ()
    """Messages that lose their attachments: the position, and the tokens that this saves."""
    released: tuple[Turn, ...] = ()
    """Opening and pinned turns that had to give way."""
    yielded: tuple[str, ...] = ()
    """The keys of all else that had to give way: standing context, pinned messages, the digest."""
    skipped: Turn = Turn(0)
    """Turns through this one went before their summary was ready."""
    skipped_step: Position = Position(0)
    """So did the steps before this position."""

    @property
    def shortened_before(self) -> int:
        """The position before which a message may be shortened. 0: none is."""
        singles = [at + 1 for at, _ in (*self.middles, *self.stripped)]
        return max(self.outputs, self.arguments, *singles, *[stop for _, stop in self.omitted])

    def among(self, is_sent: Callable[[int], bool]) -> "TrimState":
        """Forget what it says of single messages that are no longer sent."""
        return replace(
            self,
            middles=tuple(each for each in self.middles if is_sent(each[0])),
            omitted=tuple(each for each in self.omitted if is_sent(each[0])),
            stripped=tuple(each for each in self.stripped if is_sent(each[0])),
        )


class Piece(Struct, frozen=True, array_like=True):
    """What standing context needs of one message."""

    position: Position
    tokens: int
    results: tuple[int, ...] | None = None
    """Which of its results stay, from 0, while its other outputs are cleared. None: all of it stays."""
    blocks: tuple[str, ...] = ()
    """If any, only the text blocks with these first names are sent, as a user message."""


class Standing(Struct, frozen=True, array_like=True):
    """One item of standing context."""

    names: tuple[str, ...]
    """What it governs. Newer items that cover all of these supersede it."""
    pieces: tuple[Piece, ...]
    open_call: str | None = None
    """The call that it holds for a result that has yet to come, or that came late."""
    answered: Position | None = None
    """Where that late result is."""

    @property
    def key(self) -> str:
        return f"{self.pieces[0].position} {self.names[0]}"


class Landmarks(Struct, frozen=True, array_like=True):
    """The standing context found so far, so that a request need read only what is new."""

    rules: str = ""
    """Names the client, the `keep_tools` and the rewording that it was found by."""
    scanned: Position = Position(0)
    """Where to read on from: the start of the newest step, which may yet grow."""
    items: tuple[Standing, ...] = ()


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


class Allowance(Struct, frozen=True, omit_defaults=True):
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
    allowance: Allowance | None = None
    landmarks: Landmarks | None = None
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

    @property
    def head_digests(self) -> tuple[str, str]:
        return self.instructions_digest, self.tools_digest
