"""Store a conversation's user, key, redactions and retention, recent erasures, and the limits of keys.

Also count the turns of closed chapters, and note which summaries have been corrected.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    added: dict[str, list[sa.Column[Any]]] = {
        "conversations": [
            sa.Column("user", sa.LargeBinary),
            sa.Column("key_id", sa.Text, nullable=False, server_default=""),
            sa.Column("redactions", sa.LargeBinary),
            sa.Column("retention_days", sa.Double),
            sa.Column("earlier_turns", sa.Integer, nullable=False, server_default="0"),
        ],
        "summaries": [sa.Column("corrected", sa.Boolean)],
        "summary_jobs": [sa.Column("key_id", sa.Text)],
        "keys": [
            sa.Column("access", sa.Text, nullable=False, server_default="full"),
            sa.Column("expires_at", sa.Double),
            sa.Column("models", sa.LargeBinary),
            sa.Column("monthly_usd", sa.Double),
            sa.Column("spent_month", sa.Integer, nullable=False, server_default="0"),
            sa.Column("spent_usd", sa.Double, nullable=False, server_default="0"),
        ],
    }
    for table, columns in added.items():
        for column in columns:
            op.add_column(table, column)
    op.execute(
        """
        UPDATE conversations SET earlier_turns = (
            SELECT coalesce(sum(turns), 0) FROM (
                SELECT max(turn) AS turns FROM messages
                WHERE conversation = conversations.pk AND chapter > 0 GROUP BY chapter
            ) AS chapters
        )
        WHERE closed_chapters > 0
        """
    )
    for name, indexed, condition in (
        ("by_user", "user_digest", "user_digest != ''"),
        ("redacted", "root_id", "redactions IS NOT NULL"),
        ("expiring", "retention_days", "retention_days IS NOT NULL"),
    ):
        where = sa.text(condition)
        op.create_index(
            f"conversations_{name}", "conversations", [indexed], sqlite_where=where, postgresql_where=where
        )
    op.create_table(
        "former_users",
        sa.Column(
            "conversation",
            sa.BigInteger,
            sa.ForeignKey("conversations.pk", ondelete="CASCADE"),
            primary_key=True,
        ),
        sa.Column("user_digest", sa.Text, primary_key=True),
    )
    op.create_index("former_users_by_user", "former_users", ["user_digest"])
    op.create_table(
        "recent_erasures",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("erased_at", sa.Double, nullable=False),
    )
