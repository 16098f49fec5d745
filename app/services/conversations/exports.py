"""Exporting a conversation. Its messages are read a few at a time, as the client downloads them."""

import re
import secrets
from collections.abc import AsyncIterator
from functools import partial

from app import jsontext, lanes
from app.core.planning import planner
from app.dialects.requests import Instructions
from app.errors import Conflict
from app.services.access import ConversationRef
from app.services.conversations import compactions
from app.services.runtime import Runtime
from app.store import conversations, listings
from app.store.db.database import Connection
from app.store.listings import Link
from app.views import conversations as views

_PIECE_BYTES, _PIECE_MESSAGES = 256 * 1024, 500


class Exporter:
    """Streams a conversation's export in pieces.

    The JSON is built from one snapshot, with a placeholder for each message. The bodies are read later, as
    each piece is sent. That is consistent, because only a redaction changes a stored body.
    """

    def __init__(self, runtime: Runtime, ref: ConversationRef, connection: Connection) -> None:
        self._runtime = runtime
        conversation = ref.find(connection)
        self._pk, self._token = conversation.pk, secrets.token_hex(8)
        rows = listings.tree(connection, conversation.pk)
        main = [row for row in rows if row.on_main]
        plan = planner.plan(runtime.snapshots.between_requests(connection, conversation).input)
        instructions = Instructions.decode(conversations.instructions_of(connection, conversation.pk))
        view = views.Export(
            id=conversation.id,
            workspace=conversation.workspace,
            agent=conversation.agent,
            api=conversation.api,
            instructions=instructions.field_value,
            messages=[*map(jsontext.loads, instructions.messages), *map(self._placeholder, main)],
            message_ids=[row.id for row in main],
            branches=self._branches([row for row in rows if not (row.on_main or row.chapter)]),
            earlier_chapters=self._earlier_chapters(rows),
            title=conversation.title if conversation.renamed else None,
            client=conversation.client,
            project=conversation.project,
            parent_id=conversation.parent_id,
            user=conversation.user,
            policy=jsontext.loads(conversation.policy),
            compactions=compactions.all_of(connection, conversation.pk, plan),
            summary=plan.summary.text if plan.summary else None,
            pinned_turns=sorted(plan.input.pinned),
        )
        self._template = jsontext.dumps(view)
        self._placeholders = re.compile(rb'\{"%b":\[(\d+),(\d+)\]\}' % self._token.encode())
        sizes = [row.size for row in rows]
        self.held_bytes = len(self._template) + min(sum(sizes), _PIECE_BYTES + max(sizes, default=0))
        """The most memory that the export holds while it is being sent."""
        # The first piece is read in the same snapshot. Most exports have only one, so deleting the
        # conversation cannot interrupt them.
        self._first_piece = self._piece(0, connection)

    async def pieces(self) -> AsyncIterator[bytes]:
        (piece, start), self._first_piece = self._first_piece, (b"", 0)
        yield piece
        while start < len(self._template):
            piece, start = await self._runtime.transactions.read(partial(self._piece, start), lanes.SCAN)
            yield piece

    def _piece(self, start: int, connection: Connection) -> tuple[bytes, int]:
        """Fill in the next few messages. Returns the JSON, and the template offset at which it ends."""
        keys, size, stop = list[int](), 0, len(self._template)
        for found in self._placeholders.finditer(self._template, start):
            if size >= _PIECE_BYTES or len(keys) == _PIECE_MESSAGES:
                stop = found.start()
                break
            keys.append(int(found[1]))
            size += int(found[2])
        if not conversations.by_pk(connection, self._pk):
            raise Conflict("The conversation was deleted during its export.", code="conversation_deleted")
        bodies = listings.bodies_by_key(connection, self._pk, keys)
        # A client's own bytes may hold half of a surrogate pair. Encoding the body again escapes it.
        encoded = {key: jsontext.dumps(jsontext.loads(body)) for key, body in bodies.items()}
        return self._placeholders.sub(lambda found: encoded[int(found[1])], self._template[start:stop]), stop

    def _placeholder(self, row: Link) -> jsontext.Json:
        return {self._token: [row.pk, row.size]}

    def _earlier_chapters(self, rows: list[Link]) -> list[views.Chapter]:
        """Return each closed chapter in full, including messages that it shares with an earlier one."""
        by_id, ends = {row.id: row for row in rows}, {row.chapter: row for row in rows if row.chapter}
        chapters = []
        for _, end in sorted(ends.items()):
            chain = [end]
            while parent := by_id.get(chain[-1].parent_id):
                chain.append(parent)
            chain.reverse()
            chapters.append(views.Chapter([*map(self._placeholder, chain)], [row.id for row in chain]))
        return chapters

    def _branches(self, rows: list[Link]) -> list[views.Branch]:
        """Group rows into branches. Parents must come before their children.

        A row extends the branch that ends at its parent, or else starts a new one.
        """
        found: list[views.Branch] = []
        ending_at: dict[str, views.Branch] = {}
        for row in rows:
            branch = ending_at.pop(row.parent_id, None)
            if not branch:
                found.append(branch := views.Branch(row.parent_id or None, [], []))
            branch.message_ids.append(row.id)
            branch.messages.append(self._placeholder(row))
            ending_at[row.id] = branch
        return found


async def export(runtime: Runtime, ref: ConversationRef) -> Exporter:
    return await runtime.transactions.read(partial(Exporter, runtime, ref), lanes.SCAN)
