"""What one exchange hands to the next. It is stored with the reply, so any replica can carry on."""

from msgspec import Struct

from app.core.layout import Shape
from app.core.tokens import Calibration, Measured


class Passage(Struct, frozen=True, array_like=True):
    """A recalled stretch of a message's transcript."""

    message_id: str
    position: int
    start: int
    stop: int


class Recall(Struct, frozen=True):
    question_id: str
    """The user message that the passages were chosen for. They stay while its turn lasts."""
    passages: tuple[Passage, ...]


class State(Struct, frozen=True, omit_defaults=True):
    fingerprint: str = ""
    """The policy and window that the shape was made for."""
    shape: Shape = Shape()
    calibration: Calibration = Calibration()
    stated_limit: int | None = None
    """The window that an overflow error stated. It binds even when the policy names a larger one."""
    ceiling: int | None = None
    """An estimate above which the upstream refused the request, though it seemed to fit."""
    recall: Recall | None = None


class Outcome(Struct, frozen=True, omit_defaults=True):
    """What is kept of an answered request. Stored as JSON: a new field needs a default."""

    model: str = ""
    reply_cap: int | None = None
    overhead: int = 0
    """The estimate for its instructions and tool definitions."""
    instructions_digest: str = ""
    tools_digest: str = ""
    state: State = State()
    usage: Measured = Measured()
    hidden_turns: int = 0
    shortened_messages: int = 0
    compaction_id: int | None = None
    """The manual cut that stood when the request was made."""
    prefix: str | None = None
    """Names the context that the reply's thinking was signed over."""

    @property
    def head_digests(self) -> tuple[str, str]:
        return self.instructions_digest, self.tools_digest
