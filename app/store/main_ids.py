"""The ids of a main branch. A client that rewrites its history needs them all for each request."""

import threading

from cachetools import LRUCache
from sqlalchemy import Connection, bindparam, select

from app import workload
from app.store.db.statements import fetch
from app.store.tables.history import messages

_m = messages.c
_IDS = (
    select(_m.id)
    .where(_m.conversation == bindparam("conversation"), _m.on_main, _m.position >= bindparam("start"))
    .order_by(_m.position)
)
_remembered: LRUCache[tuple[int, int], list[str]] = LRUCache(200_000, getsizeof=len)
_lock = threading.Lock()


def ids_from(connection: Connection, conversation: int, start: int, stop: int) -> list[str]:
    """Read the ids from `start` to the branch's end, which is at `stop`."""

    def read(first: int) -> list[str]:
        workload.spend((stop - first) * workload.READ_ROW)
        return [row[0] for row in fetch(connection, _IDS, conversation=conversation, start=first)]

    with _lock:
        known = _remembered.get((conversation, start), [])
    newer = read(start + len(known) - 1) if known else []
    # An id covers every message before it, so the last one that is remembered vouches for the others.
    ids = known + newer[1:] if newer and newer[0] == known[-1] else read(start)
    with _lock:
        if 0 < len(ids) <= _remembered.maxsize:
            _remembered[conversation, start] = ids
    return ids
