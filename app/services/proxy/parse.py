"""The parse step: splitting a client's request into messages, and computing their ids."""

from collections.abc import Sequence
from dataclasses import dataclass

from app import clients, lanes
from app.clients.base import KnownClient
from app.core.history.branch import History
from app.core.history.chain import Facts, facts_of
from app.dialects.base import Dialect
from app.dialects.chaining import chain_history
from app.dialects.requests import RequestBody, parse_messages
from app.errors import Invalid
from app.lanes import Lane
from app.names import foreign_id
from app.services.proxy import references
from app.services.proxy.client import SMALL_BYTES, SMALL_MESSAGES, ClientRequest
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
    history: History | None
    """None if the messages go after stored ones."""
    facts: Sequence[Facts]
    """The facts about each message that the request holds."""
    after: str | None
    """The id of the stored reply that the messages follow.

    If None, they follow the end of the main branch.
    """
    lane: Lane
    """The lane for planning and storing the request, if no stored messages have to be compared."""

    @property
    def thread_lane(self) -> Lane:
        """The lane for work that may read any number of stored messages. It is never the event loop."""
        return lanes.CHAT if self.lane is lanes.LOOP else self.lane

    @property
    def owner(self) -> dict[str, str]:
        return self.client.owner(self)

    @property
    def instructions_digest(self) -> str:
        return self.instructions.digest(self.dialect)


async def parse(runtime: Runtime, dialect: Dialect, client: ClientRequest) -> ParsedRequest:
    """Split a request into messages, and compute their ids. Raises Unmanaged if it lacks its history."""
    most = runtime.settings.max_messages
    body = await client.body_lane.run(lambda: client.read(dialect, most))
    conversation_id = client.conversation_id or (foreign_id(body.session_id) if body.session_id else None)
    if client.append and not conversation_id:
        raise Invalid("X-Conversation-Id", "is needed with `X-History: append`")
    if dialect.keeps_history_upstream(body.fields):
        raise Unmanaged(body.model)
    appends, after, size = client.append, None, len(client.body)
    if references.has_references(body):
        expanded = await references.expanded(runtime, client, conversation_id, body)
        if not expanded:
            raise Unmanaged(body.model)
        appends = appends and not dialect.previous_response(body.fields)
        body, conversation_id, after = expanded
        size += sum(map(len, body.bodies))

    is_whole, first_index = not (appends or after), len(body.instructions.messages)
    is_small = size <= SMALL_BYTES and len(body.bodies) <= SMALL_MESSAGES

    def read_messages() -> tuple[History | None, list[Facts]]:
        if not is_whole:
            return None, [*map(facts_of, parse_messages(dialect, body.bodies, first_index))]
        runtime.caches.make_room_for(len(body.bodies))
        chained = chain_history(dialect, body.bodies, first_index, runtime.caches.chained)
        return History(chained.metas, body.bodies), chained.facts

    history, facts = await (lanes.LOOP if is_small else lanes.LARGE_CHAT).run(read_messages)
    return ParsedRequest(
        **{name: getattr(body, name) for name in RequestBody.__slots__},
        client=client,
        conversation_id=conversation_id,
        sender=clients.sender_of(client.all_headers, body),
        history=history,
        facts=facts,
        after=after,
        # A small request that builds on stored messages may need any amount of them.
        lane=(lanes.LOOP if is_whole else lanes.CHAT) if is_small else lanes.LARGE_CHAT,
    )
