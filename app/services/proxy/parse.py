"""The parse step: a client's request, as the messages that it brings."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from app import clients, workload
from app.clients.base import KnownClient
from app.core.history.branch import History
from app.core.history.chain import Facts
from app.core.history.message import ParsedMessage
from app.dialects.base import Dialect
from app.dialects.chaining import Chainer
from app.dialects.requests import RequestBody, parse_messages, read_request
from app.errors import Invalid
from app.names import foreign_id
from app.services.proxy import references
from app.services.proxy.client import ClientRequest
from app.services.runtime import Runtime


class Unmanaged(Exception):
    """The request has no history that Cutline can store or cut, so it is relayed as it came."""

    def __init__(self, model: str) -> None:
        self.model = model


@dataclass(slots=True, kw_only=True)
class ParsedRequest(RequestBody):
    """A chat request. It holds either a whole history, or new messages that go after stored ones."""

    client: ClientRequest
    conversation_id: str | None
    sender: KnownClient | None
    history: History | None = None
    facts: Sequence[Facts] = ()
    """For each message of a whole history."""
    appended: list[ParsedMessage] = field(default_factory=list)
    after: str | None = None
    """The stored reply that the appended messages follow. None: whichever ends the main branch."""

    @property
    def owner(self) -> dict[str, str]:
        return self.client.owner(self)


async def parse(runtime: Runtime, dialect: Dialect, client: ClientRequest) -> ParsedRequest:
    """Split a request into messages, and give them ids. Raises Unmanaged if its history is out of reach."""
    most = runtime.settings.max_messages
    body = await workload.run(lambda: read_request(dialect, client.body, most))
    conversation_id = client.conversation_id or (foreign_id(body.session_id) if body.session_id else None)
    if client.append and not conversation_id:
        raise Invalid("X-Conversation-Id", "is needed with `X-History: append`")
    if dialect.keeps_history_upstream(body.fields):
        raise Unmanaged(body.model)
    appends, after = client.append, None
    if references.has_references(body):
        expanded = await references.expanded(runtime, client, conversation_id, body)
        if not expanded:
            raise Unmanaged(body.model)
        appends = appends and not dialect.previous_response(body.fields)
        body, conversation_id, after = expanded

    values = {name: getattr(body, name) for name in RequestBody.__slots__}
    request = ParsedRequest(
        **values,
        client=client,
        conversation_id=conversation_id,
        after=after,
        sender=clients.sender_of(client.all_headers, body),
    )
    first_index = len(body.instructions.messages)
    if appends or after:
        request.appended = await workload.run(lambda: parse_messages(dialect, body.bodies, first_index))
    else:
        chainer = Chainer(dialect, body.bodies, first_index)
        await workload.run_each(chainer.add, chainer.runs_left())
        request.history, request.facts = History(chainer.metas, body.bodies), chainer.facts
    return request
