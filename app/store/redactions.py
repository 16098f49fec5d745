"""Rewriting the texts that are stored for a conversation. The caller has locked it."""

from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import Column, Connection, delete, select, text, update

from app.store import search, wordings
from app.store.tables import history
from app.store.tables.history import compactions, instructions, messages, summaries
from app.store.tables.outages import kept_responses

_FROM_INDEX = text(
    "INSERT INTO message_search (message_search, rowid, terms) "
    "SELECT 'delete', pk, terms FROM messages WHERE pk = :pk AND terms != ''"
)
_INTO_INDEX = text("INSERT INTO message_search (rowid, terms) SELECT pk, terms FROM messages WHERE pk = :pk")


def rewrite_texts(connection: Connection, conversation: int, redacted: Callable[[str], str]) -> None:
    """Rewrite the summaries, and the focus and the error of each manual cut."""
    for column in (summaries.c.text, compactions.c.focus, compactions.c.error):
        _rewrite(connection, conversation, column, redacted)


def rewrite_bodies(connection: Connection, conversation: int, redacted: Callable[[Any], bytes]) -> None:
    """Rewrite the instructions, and the client's own wordings of messages."""
    _rewrite(connection, conversation, instructions.c.body, redacted)
    if rewording := wordings.of(connection, conversation):
        connection.execute(delete(history.wordings).filter_by(conversation=conversation))
        wordings.put(connection, conversation, rewording, redacted)


def kept_keys(connection: Connection, conversation: int) -> Sequence[str]:
    """List the keys of the responses that are stored for a conversation's `Idempotency-Key` requests."""
    return connection.scalars(select(kept_responses.c.key).filter_by(conversation=conversation)).all()


def rewrite_kept(connection: Connection, key: str, redacted: Callable[[bytes], bytes]) -> None:
    """Rewrite the response that is stored under one such key."""
    body = connection.scalar(select(kept_responses.c.body).filter_by(key=key))
    if body and (new := redacted(body)) != body:
        connection.execute(update(kept_responses).filter_by(key=key).values(body=new))


def replace_message(connection: Connection, conversation: int, pk: int, body: bytes, transcript: str) -> None:
    """Replace a message's body, and index it now, so that no indexer can add the terms of the old one."""
    terms, has_fts = (
        search.document(conversation, search.terms_of(transcript)),
        connection.dialect.name == "sqlite",
    )
    if has_fts:
        connection.execute(_FROM_INDEX, {"pk": pk})
    connection.execute(update(messages).filter_by(pk=pk).values(body=body, terms=terms))
    if has_fts:
        connection.execute(_INTO_INDEX, {"pk": pk})


def _rewrite(
    connection: Connection, conversation: int, column: Column[Any], redacted: Callable[[Any], Any]
) -> None:
    [key] = column.table.primary_key
    chosen = select(key, column).where(column.table.c.conversation == conversation, column.is_not(None))
    for pk, value in connection.execute(chosen).all():
        if (new := redacted(value)) != value:
            connection.execute(update(column.table).where(key == pk).values({column: new}))
