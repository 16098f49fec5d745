"""Exporting a conversation. Its messages are read a few at a time, as the client takes them."""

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
    """An export's JSON, with a placeholder for each message.

    All but the messages' bodies comes from one snapshot. Those are read later: only a redaction changes one.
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
        self._frame = jsontext.dumps(view)
        self._placeholders = re.compile(rb'\{"%b":\[(\d+),(\d+)\]\}' % self._token.encode())
        sizes = [row.size for row in rows]
        self.held_bytes = len(self._frame) + min(sum(sizes), _PIECE_BYTES + max(sizes, default=0))
        """The most memory that it takes while it is being sent."""
        # Most exports are one piece, which a delete then cannot break off.
        self._first_piece = self._piece(0, connection)

    async def pieces(self) -> AsyncIterator[bytes]:
        (piece, start), self._first_piece = self._first_piece, (b"", 0)
        yield piece
        while start < len(self._frame):
            piece, start = await self._runtime.transactions.read(partial(self._piece, start), lanes.SCAN)
            yield piece

    def _piece(self, start: int, connection: Connection) -> tuple[bytes, int]:
        """Fill in the next few messages. Returns the text, and the offset in the frame at which it ends."""
        keys, size, stop = list[int](), 0, len(self._frame)
        for found in self._placeholders.finditer(self._frame, start):
            if size >= _PIECE_BYTES or len(keys) == _PIECE_MESSAGES:
                stop = found.start()
                break
            keys.append(int(found[1]))
            size += int(found[2])
        if not conversations.by_pk(connection, self._pk):
            raise Conflict("The conversation was deleted during its export.", code="conversation_deleted")
        bodies = listings.bodies_by_key(connection, self._pk, keys)
        # A client's own bytes may hold half of a surrogate pair, which encoding them again escapes.
        encoded = {key: jsontext.dumps(jsontext.loads(body)) for key, body in bodies.items()}
        return self._placeholders.sub(lambda found: encoded[int(found[1])], self._frame[start:stop]), stop

    def _placeholder(self, row: Link) -> jsontext.Json:
        return {self._token: [row.pk, row.size]}

    def _earlier_chapters(self, rows: list[Link]) -> list[views.Chapter]:
        """Return each closed chapter whole, with what it repeats of an earlier one."""
        by_id, ends = {row.id: row for row in rows}, {row.chapter: row for row in rows if row.chapter}
        chapters = []
        for _, end in sorted(ends.items()):
            held = [end]
            while parent := by_id.get(held[-1].parent_id):
                held.append(parent)
            held.reverse()
            chapters.append(views.Chapter([*map(self._placeholder, held)], [row.id for row in held]))
        return chapters

    def _branches(self, rows: list[Link]) -> list[views.Branch]:
        """Group rows, parents first, into branches. Each extends the one that ends at its parent, if any."""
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
