"""Rewrites, side requests, chapters, and a conversation's client, project and parent."""

import sqlalchemy as sa
from alembic import op

from app.upgrades.progress import Progress

revision = "0004"
down_revision = "0003"

_BATCH = 500
_NEAR_AN_END = 64
_conversations = sa.table(
    "conversations",
    *map(sa.column, ("pk", "workspace", "id", "agent", "api", "user_digest", "head_position", "resume_key")),
    *map(sa.column, ("client", "parent_id", "title_terms")),
    *(sa.column(name, sa.LargeBinary) for name in ("title", "project")),
)
_messages = sa.table(
    "messages",
    sa.column("conversation"),
    sa.column("position"),
    sa.column("on_main", sa.Boolean),
    sa.column("body", sa.LargeBinary),
)
_instructions = sa.table("instructions", sa.column("conversation"), sa.column("body", sa.LargeBinary))


def upgrade() -> None:
    for column in (
        sa.Column("client", sa.Text),
        sa.Column("project", sa.LargeBinary),
        sa.Column("parent_id", sa.Text),
        sa.Column("title_terms", sa.Text, nullable=False, server_default=""),
        sa.Column("renamed", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("reworded", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("closed_chapters", sa.Integer, nullable=False, server_default="0"),
    ):
        op.add_column("conversations", column)
    op.add_column("messages", sa.Column("chapter", sa.Integer, nullable=False, server_default="0"))
    op.add_column("exchanges", sa.Column("side", sa.Text))
    op.add_column("exchanges", sa.Column("resume_key", sa.Text))
    keyed = sa.text("resume_key IS NOT NULL")
    op.create_index(
        "exchanges_by_resume_key", "exchanges", ["resume_key"], sqlite_where=keyed, postgresql_where=keyed
    )
    for name, columns in (("head", ["head_id", "user_digest"]), ("resume_key", ["resume_key"])):
        op.drop_index(f"conversations_by_{name}", "conversations")
        op.create_index(f"conversations_by_{name}", "conversations", [*columns, "updated_at"])
    owner = sa.ForeignKey("conversations.pk", ondelete="CASCADE")
    op.create_table(
        "wordings",
        sa.Column("conversation", sa.BigInteger, owner, primary_key=True),
        sa.Column("message_id", sa.Text, primary_key=True),
        *(
            sa.Column(name, sa.Integer, nullable=False)
            for name in ("position", "tokens", "output_tokens", "argument_tokens")
        ),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("words_differ", sa.Boolean, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    _describe_conversations(op.get_bind())


def _describe_conversations(connection: sa.Connection) -> None:
    """Give each conversation the values that its opening and closing messages imply."""
    c, after = _conversations.c, 0
    stored = sa.select(_conversations).where(c.workspace != "").order_by(c.pk).limit(_BATCH)
    progress = Progress(
        "describing conversations", connection.execute(sa.select(sa.func.max(c.pk))).scalar() or 0
    )
    while rows := connection.execute(stored.where(c.pk > after)).all():
        from app.upgrades.derived import described

        for row in rows:
            progress.reached(row.pk)
            instructions = connection.execute(
                sa.select(_instructions.c.body).filter_by(conversation=row.pk)
            ).scalar()
            opening = _bodies(connection, row.pk, 0)
            closing = (
                opening
                if row.head_position < _NEAR_AN_END
                else _bodies(connection, row.pk, row.head_position + 1 - _NEAR_AN_END)
            )
            values = described(row._asdict(), instructions or b"[null]", opening, closing)
            connection.execute(sa.update(_conversations).filter_by(pk=row.pk).values(values))
        after = rows[-1].pk


def _bodies(connection: sa.Connection, conversation: int, start: int) -> list[bytes]:
    m = _messages.c
    chosen = sa.select(m.body).filter_by(conversation=conversation).where(m.on_main, m.position >= start)
    return list(
        connection.execute(chosen.where(m.position < start + _NEAR_AN_END).order_by(m.position)).scalars()
    )
