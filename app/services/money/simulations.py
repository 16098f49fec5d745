"""Trying a policy on a stored conversation."""

import dataclasses

from app import jsontext, lanes
from app.core.simulation import Replay
from app.dialects import DIALECTS
from app.dialects.rendering import render_messages
from app.jsontext import Json
from app.services.access import ConversationRef
from app.services.caches import digest_cache
from app.services.runtime import Runtime
from app.store import messages
from app.store.db.database import Connection
from app.views import money as views


async def simulate(runtime: Runtime, ref: ConversationRef, fields: Json) -> views.Simulation:
    """Replay the main branch, as if the fields had been set on the conversation from its start."""

    def read(connection: Connection) -> views.Simulation:
        stored = ref.find(connection)
        changed = dataclasses.replace(stored, policy=jsontext.dumps(jsontext.loads(stored.policy) | fields))
        given = runtime.snapshots.between_requests(connection, changed).input
        # Each message is replayed as it was first sent, whatever its client made of it later.
        given.history = messages.history_through(connection, stored.pk, stored.head_id)
        # A replay makes a digest for every cut, which would evict those of live conversations.
        given.digests = digest_cache()
        dialect = DIALECTS[stored.api]
        replay = Replay(given, stored.api, lambda plan: render_messages(dialect, plan, None, None).bodies)
        outcome = replay.run(between_requests=lanes.stop_if_cancelled)
        return views.Simulation(**outcome._asdict(), context_window=given.window)

    await runtime.indexer.catch_up((await runtime.transactions.read(ref.find, lanes.LOOP)).pk)
    return await runtime.transactions.read(read, lanes.SIMULATION)
