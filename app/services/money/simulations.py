"""Trying a policy on a stored conversation."""

import asyncio
import dataclasses
import time

from app import jsontext, workload
from app.core.simulation import Replay
from app.dialects import DIALECTS
from app.dialects.rendering import render_messages
from app.jsontext import Json
from app.services.access import ConversationRef
from app.services.runtime import Runtime
from app.store import messages
from app.store.db.database import Connection
from app.views import money as views

# Each takes a core, a thread and a connection, which chats must not have to wait for.
_ONE_AT_A_TIME = asyncio.Lock()


async def simulate(runtime: Runtime, ref: ConversationRef, fields: Json) -> views.Simulation:
    """Replay the main branch, as if the fields had been set on the conversation from its start."""

    def read(connection: Connection) -> views.Simulation:
        workload.spend()
        stored = ref.find(connection)
        changed = dataclasses.replace(stored, policy=jsontext.dumps(jsontext.loads(stored.policy) | fields))
        given = runtime.snapshots.between_requests(connection, changed).input
        # Each message is replayed as it was first sent, whatever its client made of it later.
        given.history = messages.history_through(connection, stored.pk, stored.head_id)
        dialect = DIALECTS[stored.api]
        replay = Replay(given, stored.api, lambda plan: render_messages(dialect, plan, None, None).bodies)
        # Sleeping hands Python's lock to the event loop, which would otherwise wait 5 ms for it each time.
        outcome = replay.run(between_requests=lambda: time.sleep(0))
        return views.Simulation(**outcome._asdict(), context_window=given.window)

    async with _ONE_AT_A_TIME:
        return await runtime.transactions.read(read)
