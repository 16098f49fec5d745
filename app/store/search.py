"""Full-text search: FTS5 on SQLite, a GIN index on PostgreSQL, both over the core's terms."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    Select,
    Text,
    bindparam,
    cast,
    column,
    func,
    select,
    table,
    text,
)
from sqlalchemy.dialects.postgresql import TSQUERY

from app import jsontext
from app.core.recall.terms import SYMBOL_MARK, index_terms
from app.core.storage import Postings
from app.store.db.statements import fetch
from app.store.tables.history import messages

# A tsvector holds at most 1 MB, at up to four bytes a character and with some overhead for each term.
_MOST_TERM_BYTES = 600_000
_MOST_QUERY_TERMS = 64
_MOST_POSTINGS = 3000
_fts = table("message_search", column("rowid"), column("terms"), column("message_search"))
_MERGED_PAGES = 100
_COMMAND = text("INSERT INTO message_search (message_search, rank) VALUES (:name, :value)")
_CHANGES = text("SELECT total_changes()")


def document(conversation: int, terms: str) -> str:
    """Return a message's indexed text. It includes a term for its conversation, to filter searches by."""
    return f"{_scope(conversation)} {terms}"


def terms_of(transcript: str) -> str:
    """Return a text's search terms, joined by spaces and truncated to fit in a tsvector."""
    terms = " ".join(index_terms(transcript))
    if len(terms) > _MOST_TERM_BYTES // 4:
        return terms.encode()[:_MOST_TERM_BYTES].rpartition(b" ")[0].decode()
    return terms


def merge_segments(connection: Connection, afresh: bool = False) -> bool:
    """Do one step of merging FTS5's segments into one, which drops the words of deleted messages.

    `afresh` starts a new merge. Returns True once the merge is complete.
    """

    def command(name: str, value: int) -> bool:
        """Run one of FTS5's commands, and tell whether it did any work."""
        before = connection.execute(_CHANGES).scalar_one()
        connection.execute(_COMMAND, {"name": name, "value": value})
        return bool(connection.execute(_CHANGES).scalar_one() - before > 1)

    if afresh:
        # Otherwise a few new segments would hide the merge that is under way.
        command("usermerge", 2)
    # New messages create more work between any two writes, so the merge can only be seen to be complete by a
    # second command in the same write.
    return not (
        command("merge", -_MERGED_PAGES if afresh else _MERGED_PAGES) and command("merge", _MERGED_PAGES)
    )


def conditions(
    connection: Connection, query: str, conversation: int | None = None
) -> list[ColumnElement[bool]]:
    """Return the search conditions for a query, to be tried in order until one finds messages.

    The first requires all of the query's words and symbols, and the second only its words. No character in a
    query is treated as search syntax.
    """
    dialect, scope = connection.dialect.name, [] if conversation is None else [_scope(conversation)]
    terms = sorted(index_terms(query), key=len, reverse=True)[:_MOST_QUERY_TERMS]
    words = [term for term in terms if not term.startswith(SYMBOL_MARK)]
    return [
        _matching(dialect, bindparam("terms", _all_of(dialect, [*scope, *each])))
        for each in ([terms] if words == terms else [terms, words])
        if each
    ]


def newest_matches(
    connection: Connection, chosen: Select[Any], terms: Sequence[str], conversations: Sequence[int] | None
) -> Select[Any]:
    """Restrict a query to messages with all the terms, newest first, and to `conversations` if given."""
    dialect = connection.dialect.name
    query = _all_of(dialect, terms)
    if conversations:
        either, both = (" | ", " & ") if dialect == "postgresql" else (" OR ", " AND ")
        scopes = either.join([_all_of(dialect, [_scope(each)]) for each in conversations])
        query = f"({scopes}){both}({query})"
    if dialect == "postgresql":
        _avoid_table_scans(connection)
        # The addition keeps the planner from walking the primary key in the hope of early matches.
        return chosen.where(_matching(dialect, bindparam("terms", query))).order_by(
            (messages.c.pk + 0).desc()
        )
    chosen = chosen.join(_fts, messages.c.pk == _fts.c.rowid)
    return chosen.where(_fts_match(bindparam("terms", query))).order_by(_fts.c.rowid.desc())


def postings(
    connection: Connection, conversation: int, terms: Sequence[str], stop: int, cleared: range
) -> dict[str, Postings]:
    """Find, for each term, the main branch's messages that hold it, before `stop` and in no cleared turn."""
    dialect = connection.dialect.name
    _avoid_table_scans(connection)
    limit = max(_MOST_POSTINGS // len(terms), 150)
    queries = {f"term_{at}": _all_of(dialect, [_scope(conversation), term]) for at, term in enumerate(terms)}
    bounds = {"stop": stop, "cleared_start": cleared.start, "cleared_stop": cleared.stop, "limit": limit}
    [lists] = fetch(connection, _postings(dialect, len(terms)), **queries, **bounds)
    found = {}
    for term, listed in zip(terms, lists, strict=True):
        sizes = dict(jsontext.loads(f"[{listed or ''}]".encode()))
        # Rows come roughly oldest first, so if the limit was hit, the last position reached gives an estimate
        # of how common the term is.
        reach = max(sizes) + 1 if len(sizes) == limit else stop
        found[term] = Postings(sizes, round(len(sizes) * stop / reach))
    return found


@cache
def _postings(dialect: str, terms: int) -> Executable:
    """Build a query that returns one row, with a list of `[position,tokens]` pairs for each term.

    Fetching thousands of separate rows would take longer than the search itself.
    """
    m = messages.c
    pair = "[" + cast(m.position, Text) + "," + cast(m.tokens, Text) + "]"
    outside = (m.turn < bindparam("cleared_start")) | (m.turn >= bindparam("cleared_stop"))
    usable = select(pair.label("pair")).where(m.on_main, m.position < bindparam("stop"), outside)
    usable = usable.limit(bindparam("limit"))

    def listed(query: ColumnElement[Any]) -> ColumnElement[str]:
        if dialect == "postgresql":
            rows = usable.where(_matching(dialect, query)).subquery()
        else:
            rows = usable.join_from(_fts, messages, m.pk == _fts.c.rowid).where(_fts_match(query)).subquery()
        return select(
            (func.string_agg if dialect == "postgresql" else func.group_concat)(rows.c.pair, ",")
        ).scalar_subquery()

    return select(*[listed(bindparam(f"term_{at}")) for at in range(terms)])


def _avoid_table_scans(connection: Connection) -> None:
    """Disable sequential scans. Under a LIMIT, PostgreSQL would choose one, expecting early matches."""
    if connection.dialect.name == "postgresql":
        connection.execute(text("SET LOCAL enable_seqscan = off"))


def _matching(dialect: str, terms: ColumnElement[Any]) -> ColumnElement[bool]:
    if dialect == "postgresql":
        return messages.c.terms.bool_op("@@")(cast(terms, TSQUERY))
    return messages.c.pk.in_(select(_fts.c.rowid).where(_fts_match(terms)))


def _fts_match(terms: ColumnElement[Any]) -> ColumnElement[bool]:
    return _fts.c.message_search.bool_op("MATCH")(terms)


def _all_of(dialect: str, terms: Iterable[str]) -> str:
    """Write a query for all the terms. They hold no ASCII punctuation, so quoting them is enough."""
    if dialect == "postgresql":
        return " & ".join([f"'{term}'" for term in terms])
    return " ".join([f'"{term}"' for term in terms])


def _scope(conversation: int) -> str:
    return f"§{conversation}"
