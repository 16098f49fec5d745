"""Index calls again, now that their arguments are read without escapes. Only the terms change."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import TSVECTOR

from app.upgrades.progress import Progress

revision = "0003"
down_revision = "0002"

_BATCH = 1000
_conversations = sa.table("conversations", sa.column("pk"), sa.column("workspace", sa.Text), sa.column("api"))
_messages = sa.table(
    "messages",
    sa.column("pk", sa.BigInteger),
    sa.column("conversation"),
    sa.column("role", sa.Text),
    sa.column("body", sa.LargeBinary),
    sa.column("terms", sa.Text().with_variant(TSVECTOR(), "postgresql")),
)
_m = _messages.c
_BODY = sa.select(_m.body).where(_m.pk == sa.bindparam("message"))
_SET_TERMS = sa.update(_messages).where(_m.pk == sa.bindparam("message"))
# FTS5 keeps no copy of a row, so it must be told the old terms in order to forget them.
_UNINDEX = sa.text(
    "INSERT INTO message_search (message_search, rowid, terms) "
    "SELECT 'delete', pk, terms FROM messages WHERE pk = :message"
)
_INDEX = sa.text(
    "INSERT INTO message_search (rowid, terms) SELECT pk, terms FROM messages WHERE pk = :message"
)


def upgrade() -> None:
    connection = op.get_bind()
    first, last = connection.execute(sa.select(sa.func.min(_m.pk), sa.func.max(_m.pk))).one()
    progress = Progress("indexing calls", (last or 0) - (first or 0))
    for start in range(first or 0, (last or 0) + 1, _BATCH):
        progress.reached(start - (first or 0))
        for pk, conversation, api in connection.execute(_with_escapes(connection.dialect.name, start)).all():
            # One body at a time, since each may take many megabytes.
            body = connection.execute(_BODY, {"message": pk}).scalar()
            if body and (terms := _terms_from_app(api, conversation, body)):
                _replace_terms(connection, pk, terms)


def _with_escapes(dialect: str, start: int) -> sa.Executable:
    """Select a batch's assistant messages that hold a backslash. Drafts name no API, and are left out."""
    backslash = "instr(body, x'5c')" if dialect == "sqlite" else "position(decode('5c', 'hex') IN body)"
    return (
        sa.select(_m.pk, _m.conversation, _conversations.c.api)
        .join_from(_messages, _conversations, _conversations.c.pk == _m.conversation)
        .where(_m.pk >= start, _m.pk < start + _BATCH, _conversations.c.workspace != "")
        .where(_m.role == "assistant", sa.text(f"{backslash} > 0"))
        .order_by(_m.pk)
    )


def _replace_terms(connection: sa.Connection, pk: int, terms: str) -> None:
    on_sqlite = connection.dialect.name == "sqlite"
    if on_sqlite:
        connection.execute(_UNINDEX, {"message": pk})
    connection.execute(_SET_TERMS, {"message": pk, "terms": terms})
    if on_sqlite:
        connection.execute(_INDEX, {"message": pk})


def _terms_from_app(api: str, conversation: int, body: bytes) -> str | None:
    """Work out a message's new terms."""
    from app.upgrades.derived import terms_if_escaped

    return terms_if_escaped(api, conversation, body)
