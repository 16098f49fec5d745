"""What each request cost, and names for keys. Exchanges that are already stored are priced."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import sqlalchemy as sa
from alembic import op

from app.upgrades.progress import Progress

revision = "0006"
down_revision = "0005"

_BATCH = 1000
_TOKENS = ("prompt_tokens", "cached_tokens", "cache_write_tokens", "completion_tokens")
_GROUPS = ("day", "agent", "model", "key_id")
_CONVERSATIONS = sa.text(
    "SELECT pk, workspace, agent, api, turns, totals, created_at, updated_at FROM conversations "
    f"WHERE pk > :after AND workspace != '' ORDER BY pk LIMIT {_BATCH}"
)
_EXCHANGES = sa.text(
    "SELECT e.created_at, e.turn, e.position, e.outcome, coalesce(m.total_tokens - m.tokens, 0) "
    "FROM exchanges e LEFT JOIN messages m ON m.conversation = e.conversation AND m.id = e.message_id "
    "WHERE e.conversation = :conversation ORDER BY e.pk"
)
_WINDOWS = sa.text("SELECT model, max(listed) FROM windows GROUP BY model")


def upgrade() -> None:
    op.add_column("keys", sa.Column("name", sa.Text))
    op.add_column("keys", sa.Column("revoked_at", sa.Double))
    names = ("workspace", "agent", "model", "key_id", "run", "kind")
    charges = op.create_table(
        "charges",
        sa.Column("pk", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("conversation", sa.BigInteger, sa.ForeignKey("conversations.pk", ondelete="SET NULL")),
        *(sa.Column(name, sa.Text, nullable=False) for name in names),
        *(sa.Column(name, sa.Integer, nullable=False) for name in ("day", "turn")),
        sa.Column("created_at", sa.Double, nullable=False),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in _TOKENS),
        sa.Column("usd", sa.Double),
        sa.Column("usd_without_cutline", sa.Double),
        sa.Column("break_reason", sa.Text),
        sa.Column("lost_tokens", sa.BigInteger),
        sa.Column("lost_usd", sa.Double),
        sa.Column("footprint", sa.LargeBinary),
    )
    connection = op.get_bind()
    rows = _priced_by_app(connection)
    while batch := list(islice(rows, _BATCH)):
        connection.execute(charges.insert(), batch)
    op.create_index("charges_by_conversation", "charges", ["conversation", "pk"])
    by_day = ["workspace", *_GROUPS, "created_at", *_TOKENS, "usd", "usd_without_cutline"]
    op.create_index("charges_by_day", "charges", by_day)


def _conversations(connection: sa.Connection) -> Iterator[Any]:
    last = connection.execute(sa.text("SELECT max(pk) FROM conversations")).scalar()
    after, progress = 0, Progress("pricing requests", last or 0)
    while rows := connection.execute(_CONVERSATIONS, {"after": after}).all():
        for row in rows:
            progress.reached(row.pk)
            yield row
        after = rows[-1].pk


def _priced_by_app(connection: sa.Connection) -> Iterator[dict[str, Any]]:
    """Give a charge for each stored call."""
    from app.settings import load_settings
    from app.upgrades.pricing import OldExchange, old_requests, old_summaries

    prices = load_settings().prices
    windows = {row[0]: row[1] for row in connection.execute(_WINDOWS)}
    for it in _conversations(connection):
        exchanges = [OldExchange(*row) for row in connection.execute(_EXCHANGES, {"conversation": it.pk})]
        payer = {"conversation": it.pk, "workspace": it.workspace, "agent": it.agent, "key_id": "", "run": ""}
        summaries = [(it.updated_at, charge) for charge in old_summaries(it.totals, it.turns)]
        for moment, charge in (*old_requests(prices, windows, it.api, it.created_at, exchanges), *summaries):
            yield {**payer, **charge._asdict(), "created_at": moment, "day": int(moment // (24 * 3600))}
