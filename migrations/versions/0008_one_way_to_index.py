"""List the messages that wait to be indexed by their empty terms, and remove half-stored histories.

Format 0007 kept that list in a table that could lose rows, and stored a long history in slices that stayed
behind if its client left.
"""

import sqlalchemy as sa
from alembic import op

from app.upgrades.progress import Progress

revision = "0008"
down_revision = "0007"

_UNINDEXED = sa.text("terms = ''")
# A message that was stored unindexed has one term, which names its conversation.
_BARE = {
    "sqlite": "terms = '§' || conversation || ' '",
    "postgresql": "length(terms) = 1",
}
# An import has no exchanges, so its rows are spared by their time: no later than the conversation, or the
# same as its first row.
_OFF_MAIN = """
    FROM messages JOIN conversations ON conversations.pk = messages.conversation
    WHERE NOT on_main AND chapter = 0 AND messages.created_at > conversations.created_at
"""
_FIRST_STORED_AT = "SELECT created_at FROM messages WHERE conversation = :pk ORDER BY pk LIMIT 1"
_ANCHORS = " UNION ".join(
    f"SELECT message_id FROM {table} WHERE conversation = :pk"
    for table in ("exchanges", "compactions", "summaries", "pins")
)


def upgrade() -> None:
    connection = op.get_bind()
    is_sqlite, bare = connection.dialect.name == "sqlite", _BARE[connection.dialect.name]
    op.drop_table("backlog")
    _remove_stray_slices(connection)
    if is_sqlite:
        op.execute(
            "INSERT INTO message_search (message_search, rowid, terms) "
            f"SELECT 'delete', pk, terms FROM messages WHERE {bare}"
        )
        op.execute("DROP TRIGGER message_removed")
        op.execute(
            "CREATE TRIGGER message_removed AFTER DELETE ON messages WHEN old.terms != '' BEGIN "
            "INSERT INTO message_search (message_search, rowid, terms) "
            "VALUES ('delete', old.pk, old.terms); END"
        )
    op.execute(f"UPDATE messages SET terms = '' WHERE {bare}")
    op.create_index(
        "messages_unindexed",
        "messages",
        ["conversation", "position"],
        sqlite_where=_UNINDEXED,
        postgresql_where=_UNINDEXED,
    )


def _remove_stray_slices(connection: sa.Connection) -> None:
    """Delete the messages off the main branch that lead to no reply, cut, summary or pin."""
    owners = connection.scalars(sa.text(f"SELECT DISTINCT conversation {_OFF_MAIN}")).all()
    progress = Progress("removing half-stored histories", len(owners))
    deepest_first = sa.text(
        f"SELECT messages.pk, messages.id, messages.parent_id {_OFF_MAIN} AND conversation = :pk "
        f"AND messages.created_at != ({_FIRST_STORED_AT}) ORDER BY position DESC"
    )
    for done, pk in enumerate(owners):
        progress.reached(done)
        needed, stray = set(connection.scalars(sa.text(_ANCHORS), {"pk": pk})), []
        for row_pk, message_id, parent_id in connection.execute(deepest_first, {"pk": pk}).all():
            if message_id in needed:
                needed.add(parent_id)
            else:
                stray.append({"row": row_pk})
        if stray:
            connection.execute(sa.text("DELETE FROM messages WHERE pk = :row"), stray)
            if connection.dialect.name == "sqlite":
                op.execute("INSERT INTO index_purges DEFAULT VALUES")
