"""Receipts, kept responses, probes, index purges, and windows that are learned for a scope."""

import json
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")
_STATS = [("exchanges", "outcome"), ("conversations", "latest")]


def upgrade() -> None:
    op.create_table(
        "receipts",
        sa.Column("started_at", sa.Double, primary_key=True),
        sa.Column("nonce", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("attempt", sa.Integer, nullable=False),
    )
    op.create_table(
        "kept_responses",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column(
            "conversation",
            sa.BigInteger,
            sa.ForeignKey("conversations.pk", ondelete="CASCADE"),
            nullable=False,
        ),
        sa.Column("request_digest", sa.Text, nullable=False),
        sa.Column("hidden_turns", sa.Integer, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("content_type", sa.LargeBinary, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
        sa.Index("kept_responses_by_conversation", "conversation"),
        sa.Index("kept_responses_by_age", "created_at"),
    )
    op.create_table(
        "probes",
        sa.Column("pk", _SERIAL, primary_key=True),
        sa.Column("ballast", sa.LargeBinary, nullable=False),
    )
    op.create_table("index_purges", sa.Column("pk", _SERIAL, primary_key=True), sqlite_autoincrement=True)
    if op.get_bind().dialect.name == "sqlite":
        # The index may hold the words of conversations that were deleted before now.
        op.execute("INSERT INTO index_purges (pk) SELECT 1 WHERE EXISTS (SELECT 1 FROM scopes)")

    op.create_table(
        "learned_windows",
        sa.Column("upstream", sa.Text, primary_key=True),
        sa.Column("model", sa.Text, primary_key=True),
        sa.Column("workspace", sa.Text, primary_key=True),
        sa.Column("agent", sa.Text, primary_key=True),
        sa.Column("tokens", sa.Integer, nullable=False),
        sa.Column("learned_at", sa.Double, nullable=False),
    )
    _judge_learned_limits(op.get_bind())
    op.drop_column("windows", "learned")
    op.drop_column("windows", "learned_at")


def _judge_learned_limits(connection: sa.Connection) -> None:
    """Keep the limits that the stored exchanges bear out. The others were taken on an error's word alone.

    A limit is borne out if it is round, a retry under it was answered, and the model took no larger prompt.
    """
    stated = [row for column in _STATS for row in _holding_a_limit(connection, *column)]
    limits = {(stats.get("model"), stats["state"]["stated_limit"]) for _, _, _, stats in stated}
    kept = {(model, limit) for model, limit in limits if not (limit % 100 and limit % 64)}
    for stats in _all_stats(connection) if kept else ():
        prompt = stats.get("usage", {}).get("prompt") or 0
        kept -= {(model, limit) for model, limit in kept if model == stats.get("model") and prompt > limit}

    for table, column, pk, stats in stated:
        state = stats["state"]
        if (stats.get("model"), state["stated_limit"]) not in kept:
            # With no fingerprint, the conversation's next request is planned afresh.
            state |= {"stated_limit": None, "fingerprint": ""}
            change = sa.text(f"UPDATE {table} SET {column} = :stats WHERE pk = :pk")
            connection.execute(change, {"stats": json.dumps(stats).encode(), "pk": pk})
    move = sa.text(
        "INSERT INTO learned_windows SELECT upstream, model, '', '', learned, learned_at FROM windows"
        " WHERE model = :model AND learned = :tokens"
    )
    for model, limit in kept:
        connection.execute(move, {"model": model, "tokens": limit})


def _holding_a_limit(connection: sa.Connection, table: str, column: str) -> list[tuple[str, str, int, Any]]:
    found = (
        f"instr({column}, :name)" if connection.dialect.name == "sqlite" else f"position(:name IN {column})"
    )
    query = sa.text(f"SELECT pk, {column} FROM {table} WHERE {found} > 0")
    rows = connection.execute(query.bindparams(sa.bindparam("name", b'"stated_limit":', sa.LargeBinary)))
    return [(table, column, pk, json.loads(bytes(stats))) for pk, stats in rows]


def _all_stats(connection: sa.Connection) -> Iterator[Any]:
    page, after = sa.text("SELECT pk, outcome FROM exchanges WHERE pk > :after ORDER BY pk LIMIT 1000"), 0
    while rows := connection.execute(page, {"after": after}).all():
        yield from (json.loads(bytes(row.outcome)) for row in rows)
        after = rows[-1].pk
