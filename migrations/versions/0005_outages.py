"""Receipts, kept responses, probes, index purges, and windows that are learned for a scope."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")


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
    # These figures were taken on an error's word alone. Learning a right one again costs one refusal.
    op.execute("UPDATE windows SET learned = NULL, learned_at = NULL")
