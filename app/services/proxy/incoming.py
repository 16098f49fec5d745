"""Reading a call into the messages that it brings."""

import dataclasses
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NamedTuple

from app.core.history import History
from app.core.messages import Reading
from app.dialects.base import Dialect
from app.dialects.parsing import ModelRequest, read_fields, read_request, read_runs
from app.errors import Invalid
from app.names import foreign_id
from app.services.background import offloaded, paced
from app.services.proxy import references
from app.services.proxy.calls import Call, owner_of
from app.store.database import Database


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
        return owner_of(self.call, self.request)


async def parse(dialect: Dialect, call: Call, most_messages: int) -> ModelRequest:
    return await offloaded(
        call.is_large, lambda: read_request(dialect, read_fields(call.body), most_messages)
    )


async def read_messages(database: Database, call: Call, request: ModelRequest) -> Incoming | None:
    """None if the request leans on a history that Cutline does not have."""
    if not call.conversation_id and request.session_id:
        call = dataclasses.replace(call, conversation_id=foreign_id(request.session_id))
    if call.append and not call.conversation_id:
        raise Invalid("X-Conversation-Id", "is needed with `X-History: append`")
    if request.dialect.keeps_history_upstream(request.fields):
        return None
    after = None
    if references.has_references(request):
        expanded = await database.read(partial(references.expand, call=call, request=request))
        if not expanded:
            return None
        call, request, after = expanded

    if call.append or after:
        return Incoming(call, request, Continuation(await offloaded(call.is_large, request.readings), after))
    runs = read_runs(request.dialect, request.bodies, len(request.instructions.messages))
    entries = list(chain.from_iterable(await paced(runs, request.bodies)))
    return Incoming(call, request, History(entries, request.bodies))
