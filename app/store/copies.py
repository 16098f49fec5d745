"""An in-memory copy of what planning needs, for use while the database cannot be read."""

import threading
from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, Select, StaticPool, Table, create_engine, func, insert, literal, select

from app.core.history.branch import History
from app.store import anchors
from app.store.conversations import ConversationRecord, by_pk
from app.store.db.database import T, Work
from app.store.tables import metadata
from app.store.tables.history import compactions, conversations, exchanges, pins, summaries
from app.store.tables.scopes import keys, scopes
from app.store.tables.upstream import learned_windows, windows

_c = conversations.c
_IN_FORCE = compactions.c.status.in_(["summarizing", "done"])
_FORMER_KEYS = 5000


class Copy:
    """Policies, windows and manual cuts, and some conversations without their messages.

    The rows go into an SQLite database in memory on first use, so that the usual queries read them.
    """

    def __init__(self, connection: Connection, recent: Collection[int]) -> None:
        """Copy every conversation that has a manual cut or a redaction, and the `recent` ones."""
        cut = select(compactions.c.conversation).where(_IN_FORCE)
        wanted = cut.union(
            select(_c.pk).where(_c.pk.in_(recent)), select(_c.pk).where(_c.redactions.is_not(None))
        )
        newest = select(func.max(summaries.c.pk)).where(summaries.c.conversation.in_(wanted))
        # Exchanges are copied only for their resume keys, by which an edit of a rewritten history finds its
        # cuts.
        former_keys = select(*[column for column in exchanges.c if column.name != "outcome"])
        former_keys = former_keys.add_columns(literal(b"{}").label("outcome"))
        former_keys = former_keys.where(
            exchanges.c.conversation.in_(cut), exchanges.c.resume_key.is_not(None)
        )
        queries: dict[Table, Select[Any]] = {
            scopes: select(scopes).where(scopes.c.policy != b"{}"),
            windows: select(windows),
            learned_windows: select(learned_windows),
            conversations: select(conversations).where(_c.pk.in_(wanted)),
            compactions: select(compactions).where(_IN_FORCE),
            exchanges: former_keys.order_by(exchanges.c.pk.desc()).limit(_FORMER_KEYS),
            pins: select(pins).where(pins.c.conversation.in_(wanted)),
            summaries: select(summaries).where(summaries.c.pk.in_(newest.group_by(summaries.c.conversation))),
        }
        self._rows = {table: connection.execute(query).all() for table, query in queries.items()}
        self._connection: Connection | None = None
        self._lock = threading.Lock()

    def read(self, work: Work[T]) -> T:
        """Run work on the copy. This blocks while others read it, so call it from a thread."""
        with self._lock:
            self._connection = self._connection or self._filled()
            return work(self._connection)

    def _filled(self) -> Connection:
        engine = create_engine("sqlite://", poolclass=StaticPool, connect_args={"check_same_thread": False})
        connection = engine.connect()
        metadata.create_all(connection)
        for table, rows in self._rows.items():
            if rows:
                connection.execute(insert(table), [row._asdict() for row in rows])
        return connection


def valid_digests(connection: Connection, digests: Collection[str]) -> set[str]:
    """Return those of the key digests whose keys have not been revoked."""
    chosen = select(keys.c.digest).where(keys.c.digest.in_(digests), keys.c.revoked_at.is_(None))
    return set(connection.execute(chosen).scalars())


def holder_of_cut(
    connection: Connection, owner: dict[str, str], history: History
) -> ConversationRecord | None:
    """Find the owner's conversation that has the latest cut anchored to a message of the history."""
    cuts = select(compactions).join(conversations).filter_by(**owner).order_by(compactions.c.position.desc())
    held = (row.conversation for row in connection.execute(cuts).all() if history.holds(anchors.of(row)))
    return by_pk(connection, next(held, 0))
