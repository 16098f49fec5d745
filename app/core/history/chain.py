"""History as a hash chain: each message's id, position, turn and running totals follow from its parent's."""

from collections.abc import Iterable
from typing import NamedTuple, NewType

from msgspec import Struct

from app.core.history.identity import Identity, id_after, identify
from app.core.history.message import ParsedMessage, Role

Position = NewType("Position", int)
"""A message's index on its branch, from 0."""
Turn = NewType("Turn", int)
"""A turn's number, from 1."""
NO_TURN = Turn(0)


class Anchor(NamedTuple):
    """The message that a cut, a summary or a pin is tied to. Each applies to the branches that hold it."""

    id: str
    position: Position
    turn: Turn


class MessageMeta(Struct, frozen=True, gc=False):
    """What is known of a message without its body. The running totals make any range's size a subtraction."""

    id: str
    position: Position
    turn: Turn
    role: Role
    tokens: int
    output_tokens: int
    """The tokens that clearing its tool outputs would save."""
    argument_tokens: int
    """The tokens that shortening its calls' arguments would save."""
    total_tokens: int
    total_output_tokens: int
    total_argument_tokens: int
    total_results: int
    speaker: Role | None
    """The role of the latest message that is not a system message. None until a user has spoken."""
    unfinished: bool
    """Whether the turn, as of this message, still waits for a reply or for a tool's result."""
    last_reply: Position
    """The position of the newest assistant message, or -1. The model has not seen the results after it."""
    lasting_turn: Turn
    """The newest turn that holds a provider's own compaction, or 0."""

    @property
    def anchor(self) -> Anchor:
        return Anchor(self.id, self.position, self.turn)


START = MessageMeta(
    "", Position(-1), Turn(1), "system", 0, 0, 0, 0, 0, 0, 0, None, True, Position(-1), NO_TURN
)
"""The placeholder parent of a conversation's first message."""


class Facts(Struct, frozen=True, gc=False):
    """The properties of a message that do not depend on its position. `follow` makes its meta from them."""

    identity: Identity
    role: Role
    tokens: int
    output_tokens: int
    argument_tokens: int
    results: int
    calls: bool
    lasting: bool


def facts_of(message: ParsedMessage) -> Facts:
    role, kinds = message.role, [part.kind for part in message.parts]
    outputs = message.output_tokens if role in ("tool", "user") else 0
    arguments = message.argument_tokens if role == "assistant" else 0
    counts = kinds.count("result"), "call" in kinds, message.lasting
    return Facts(identify(message), role, message.tokens, outputs, arguments, *counts)


def follow(parent: MessageMeta, facts: Facts) -> MessageMeta:
    """Compute the meta of a message that comes directly after `parent`."""
    identity, role, speaker = facts.identity, facts.role, parent.speaker
    tool_media = identity.role == "user" and speaker == "tool" and identity.has_media
    starts_turn = identity.role == "user" and speaker in ("assistant", "tool") and not tool_media
    silent = identity.role == "system" or (speaker is None and identity.role != "user")
    position, turn = Position(parent.position + 1), Turn(parent.turn + starts_turn)
    outputs = facts.output_tokens if role == "tool" or tool_media else 0
    return MessageMeta(
        id=id_after(parent.id, identity),
        position=position,
        turn=turn,
        role=role,
        tokens=facts.tokens,
        output_tokens=outputs,
        argument_tokens=facts.argument_tokens,
        total_tokens=parent.total_tokens + facts.tokens,
        total_output_tokens=parent.total_output_tokens + outputs,
        total_argument_tokens=parent.total_argument_tokens + facts.argument_tokens,
        total_results=parent.total_results + facts.results,
        speaker=speaker if silent else identity.role,
        unfinished=parent.unfinished if silent or role == "system" else _is_unfinished(parent, facts),
        last_reply=position if role == "assistant" else parent.last_reply,
        lasting_turn=turn if facts.lasting else parent.lasting_turn,
    )


def _is_unfinished(parent: MessageMeta, facts: Facts) -> bool:
    if facts.role == "assistant":
        return facts.calls or (
            parent.role == "assistant" and parent.speaker == "assistant" and parent.unfinished
        )
    return facts.role == "user"


def chain(parent: MessageMeta, messages: Iterable[Facts]) -> list[MessageMeta]:
    """Compute the metas of consecutive messages that come after `parent`."""
    return [parent := follow(parent, facts) for facts in messages]
