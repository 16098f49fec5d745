"""History as a hash chain: each message's id, position, turn and running totals follow from its parent's."""

from collections.abc import Iterable
from typing import NamedTuple, NewType

from msgspec import Struct

from app.core.history.identity import id_after, identify
from app.core.history.message import ParsedMessage, Role

Position = NewType("Position", int)
"""A message's place on its branch, from 0."""
Turn = NewType("Turn", int)
"""A turn's number, from 1."""
NO_TURN = Turn(0)


class Anchor(NamedTuple):
    """A message that a cut, a summary or a pin hangs on. It applies to the histories that hold it."""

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
    argument_tokens: int
    total_tokens: int
    total_output_tokens: int
    total_argument_tokens: int
    total_results: int
    speaker: Role | None
    """Who spoke last, system messages aside. None until a user has."""
    unfinished: bool
    """The turn so far waits for a reply or for a tool's result."""
    last_reply: Position
    """The newest assistant message. The model has not yet seen the results after it."""
    lasting_turn: Turn
    """The newest turn that holds a provider's own compaction, or 0."""

    @property
    def anchor(self) -> Anchor:
        return Anchor(self.id, self.position, self.turn)


START = MessageMeta(
    "", Position(-1), Turn(1), "system", 0, 0, 0, 0, 0, 0, 0, None, True, Position(-1), NO_TURN
)
"""What comes before a first message."""


def follow(parent: MessageMeta, message: ParsedMessage) -> MessageMeta:
    """Place a message after its parent."""
    identity, role, tokens = identify(message), message.role, message.tokens
    tool_media = identity.role == "user" and parent.speaker == "tool" and identity.has_media
    starts_turn = identity.role == "user" and parent.speaker in ("assistant", "tool") and not tool_media
    silent = identity.role == "system" or (parent.speaker is None and identity.role != "user")
    position, turn = Position(parent.position + 1), Turn(parent.turn + starts_turn)
    outputs = message.output_tokens if role == "tool" or tool_media else 0
    arguments = message.argument_tokens if role == "assistant" else 0
    return MessageMeta(
        id=id_after(parent.id, identity),
        position=position,
        turn=turn,
        role=role,
        tokens=tokens,
        output_tokens=outputs,
        argument_tokens=arguments,
        total_tokens=parent.total_tokens + tokens,
        total_output_tokens=parent.total_output_tokens + outputs,
        total_argument_tokens=parent.total_argument_tokens + arguments,
        total_results=parent.total_results + sum([part.kind == "result" for part in message.parts]),
        speaker=parent.speaker if silent else identity.role,
        unfinished=parent.unfinished if silent else _waits(parent, message),
        last_reply=position if role == "assistant" else parent.last_reply,
        lasting_turn=turn if message.lasting else parent.lasting_turn,
    )


def _waits(parent: MessageMeta, message: ParsedMessage) -> bool:
    if message.role == "assistant":
        return message.has("call") or (parent.speaker == "assistant" and parent.unfinished)
    return message.role == "user"


def chain(parent: MessageMeta, messages: Iterable[ParsedMessage]) -> list[MessageMeta]:
    """Place messages one after another."""
    return [parent := follow(parent, message) for message in messages]
