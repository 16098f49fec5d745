"""Reading a call into the messages that it brings, with references to stored ones expanded."""

import asyncio
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from app import jsontext
from app.core.history import History
from app.core.messages import Reading
from app.dialects.base import Dialect
from app.dialects.parsing import Instructions, ModelRequest, read_fields, read_history, read_request
from app.errors import Invalid
from app.names import is_name
from app.services.proxy.calls import Call
from app.store import conversations, exchanges, messages
from app.store.database import Connection, Database

T = TypeVar("T")

LARGE_BYTES = 4_000_000
"""Work on more than this runs in a thread, so that it does not hold up other requests."""


class Continuation(NamedTuple):
    """New messages that go after stored ones."""

    readings: list[Reading]
    after: str | None
    """The reply that they follow. None: whichever ends the main branch."""


@dataclass(slots=True)
class Incoming:
    call: Call
    request: ModelRequest
    said: History | Continuation

    @property
    def owner(self) -> dict[str, str]:
        return _owner(self.call, self.request)


async def offloaded(large: bool, work: Callable[[], T]) -> T:
    return await asyncio.to_thread(work) if large else work()


def foreign_id(text: str) -> str:
    """Another program's id as one of ours. It never fails a request."""
    return text if is_name(text) else hashlib.sha256(jsontext.utf8(text)).hexdigest()[:32]


async def read_call(
    database: Database, dialect: Dialect, call: Call, most_messages: int
) -> Incoming | ModelRequest:
    """Gives the bare request if it leans on a history that Cutline does not have."""
    large = len(call.body) > LARGE_BYTES
    request = await offloaded(large, lambda: read_request(dialect, read_fields(call.body), most_messages))
    if not call.conversation_id and request.session_id:
        call.conversation_id, call.id_is_foreign = foreign_id(request.session_id), True
    if call.append and not call.conversation_id:
        raise Invalid("X-Conversation-Id", "is needed with `X-History: append`")
    if dialect.keeps_history_upstream(request.fields):
        return request

    if references := dialect.references(request.bodies):
        items = await database.read(
            lambda connection: messages.items(
                connection, call.workspace, call.caller.agent, references.values()
            )
        )
        if not items.keys() >= set(references.values()):
            return request
        for index, item_id in references.items():
            request.bodies[index] = items[item_id]

    after = None
    if response_id := dialect.previous_response(request.fields):
        chain = await database.read(lambda connection: _chain(connection, call, request, response_id))
        if not chain:
            return request
        request.fields = {
            name: value for name, value in request.fields.items() if name != "previous_response_id"
        }
        request.instructions = Instructions(
            request.instructions.field, request.instructions.messages or chain.leading
        )
        request.bodies = [*chain.bodies, *request.bodies]
        call.conversation_id, call.append, after = chain.conversation_id, False, chain.head_id
        large = large or bool(chain.bodies)

    if call.append or after:
        return Incoming(call, request, Continuation(await offloaded(large, request.readings), after))
    first_index = len(request.instructions.messages)
    return Incoming(
        call, request, await offloaded(large, lambda: read_history(dialect, request.bodies, first_index))
    )


class _Chain(NamedTuple):
    """What a previous response stands for: the end of its conversation, or else a history to resend."""

    conversation_id: str | None
    head_id: str | None
    leading: list[jsontext.Encoded]
    bodies: list[jsontext.Encoded]


def _chain(connection: Connection, call: Call, request: ModelRequest, response_id: str) -> _Chain | None:
    found = exchanges.by_response(connection, call.workspace, call.caller.agent, response_id)
    conversation = found and conversations.by_pk(connection, found[0])
    if not found or not conversation:
        return None
    leading = list(Instructions.decode(conversations.instructions_of(connection, conversation.pk)).messages)
    same_owner = all(getattr(conversation, name) == value for name, value in _owner(call, request).items())
    continued = call.conversation_id == conversation.id if call.conversation_id else same_owner
    if continued and found[1] == conversation.head_id:
        return _Chain(conversation.id, conversation.head_id, leading, [])
    history = messages.history_through(connection, conversation.pk, found[1])
    return _Chain(call.conversation_id, None, leading, history.read(0, len(history))[1])


def _owner(call: Call, request: ModelRequest) -> dict[str, str]:
    """What a request with no id must share with the conversation that it continues."""
    user_digest = request.user and hashlib.sha256(jsontext.utf8(request.user)).hexdigest()[:32]
    return {
        "workspace": call.workspace,
        "agent": call.agent,
        "api": request.dialect.api,
        "user_digest": user_digest,
    }
