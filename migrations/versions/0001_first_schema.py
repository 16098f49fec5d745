"""The first schema."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import TSVECTOR

revision = "0001"
down_revision = None


def upgrade() -> None:
    _create_scopes()
    _create_history()
    _create_marks()
    _create_search()


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _serial() -> sa.Column[int]:
    return sa.Column("pk", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True)


def _owner(primary_key: bool = False) -> sa.Column[int]:
    owner = sa.ForeignKey("conversations.pk", ondelete="CASCADE")
    return sa.Column("conversation", sa.BigInteger, owner, nullable=False, primary_key=primary_key)


def _anchor() -> list[sa.Column[Any]]:
    return [*_required(sa.Text, "message_id"), *_required(sa.Integer, "position", "turn")]


def _where_set(column: str) -> dict[str, Any]:
    return dict.fromkeys(("sqlite_where", "postgresql_where"), sa.text(f"{column} IS NOT NULL"))


def _create_scopes() -> None:
    op.create_table(
        "scopes",
        sa.Column("workspace", sa.Text, primary_key=True),
        sa.Column("agent", sa.Text, primary_key=True),
        *_required(sa.LargeBinary, "policy"),
        *_required(sa.Double, "created_at"),
    )
    op.create_table(
        "keys",
        sa.Column("id", sa.Text, primary_key=True),
        *_required(sa.Text, "digest", "workspace", "hint"),
        sa.Column("agent", sa.Text),
        *_required(sa.Double, "created_at"),
        sa.Index("keys_by_digest", "digest", unique=True),
    )
    op.create_table(
        "windows",
        sa.Column("upstream", sa.Text, primary_key=True),
        sa.Column("model", sa.Text, primary_key=True),
        sa.Column("listed", sa.Integer),
        sa.Column("learned", sa.Integer),
        sa.Column("learned_at", sa.Double),
    )


def _create_history() -> None:
    op.create_table(
        "conversations",
        _serial(),
        *_required(
            sa.Text, "workspace", "id", "agent", "api", "user_digest", "root_id", "head_id", "resume_key"
        ),
        *_required(sa.Integer, "head_position", "turns"),
        *_required(sa.Boolean, "marked"),
        *_required(sa.LargeBinary, "title", "policy", "latest", "totals"),
        *_required(sa.Double, "created_at", "updated_at"),
        sa.Index("conversations_by_id", "workspace", "id", unique=True),
        sa.Index("conversations_by_update", "workspace", "updated_at"),
        sa.Index("conversations_by_head", "head_id"),
        sa.Index("conversations_by_resume_key", "resume_key"),
        sqlite_autoincrement=True,
    )
    op.create_table("instructions", _owner(primary_key=True), *_required(sa.LargeBinary, "body"))
    op.create_table(
        "messages",
        _serial(),
        _owner(),
        *_required(sa.Text, "id", "parent_id", "role"),
        *_required(sa.Boolean, "on_main", "unfinished"),
        *_required(sa.Integer, "position", "turn", "tokens", "output_tokens", "argument_tokens"),
        *_required(sa.BigInteger, "total_tokens", "total_output_tokens", "total_argument_tokens"),
        *_required(sa.Integer, "total_results", "last_reply", "lasting_turn"),
        sa.Column("speaker", sa.Text),
        sa.Column("item_id", sa.LargeBinary),
        *_required(sa.Double, "created_at"),
        *_required(sa.LargeBinary, "body"),
        *_required(sa.Text().with_variant(TSVECTOR(), "postgresql"), "terms"),
        sa.Index("messages_by_id", "id", "conversation", unique=True),
        sa.Index("messages_by_position", "conversation", "position"),
        sa.Index("messages_by_turn", "conversation", "turn", "position"),
        sa.Index("messages_by_item", "item_id", **_where_set("item_id")),
    )
    op.create_table(
        "exchanges",
        _serial(),
        _owner(),
        *_anchor(),
        sa.Column("response_id", sa.LargeBinary),
        *_required(sa.Double, "created_at"),
        *_required(sa.LargeBinary, "outcome"),
        sa.Index("exchanges_by_position", "conversation", "position"),
        sa.Index("exchanges_by_response", "response_id", **_where_set("response_id")),
    )


def _create_marks() -> None:
    op.create_table(
        "compactions",
        _serial(),
        _owner(),
        *_anchor(),
        *_required(sa.Text, "strategy", "status"),
        *_required(sa.Integer, "opening", "hidden_turns", "newly_hidden_turns"),
        sa.Column("focus", sa.LargeBinary),
        sa.Column("error", sa.LargeBinary),
        *_required(sa.Double, "created_at"),
        sa.Index("compactions_by_conversation", "conversation"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "summaries",
        _serial(),
        _owner(),
        *_anchor(),
        *_required(sa.Integer, "cleared_start", "cleared_stop", "tokens"),
        sa.Column("compaction", sa.BigInteger),
        *_required(sa.LargeBinary, "text"),
        sa.Index("summaries_by_turn", "conversation", "turn"),
    )
    op.create_table(
        "summary_jobs",
        _owner(primary_key=True),
        sa.Column("lease", sa.Text),
        *_required(sa.Integer, "turn", "failures"),
        sa.Column("error", sa.LargeBinary),
        *_required(sa.Boolean, "needs_credential"),
        *_required(sa.Double, "due_at"),
    )
    op.create_table(
        "pins",
        _owner(primary_key=True),
        sa.Column("message_id", sa.Text, primary_key=True),
        *_required(sa.Integer, "position", "turn"),
    )


def _create_search() -> None:
    if op.get_bind().dialect.name == "postgresql":
        # Every search reads the whole pending list, so it is kept short.
        op.create_index(
            "messages_by_terms",
            "messages",
            ["terms"],
            postgresql_using="gin",
            postgresql_with={"gin_pending_list_limit": 256},
        )
        return
    op.execute(
        "CREATE VIRTUAL TABLE message_search USING fts5"
        "(terms, content='messages', content_rowid='pk', detail=none, columnsize=0, tokenize='ascii')"
    )
    op.execute(
        "CREATE TRIGGER message_removed AFTER DELETE ON messages BEGIN "
        "INSERT INTO message_search (message_search, rowid, terms) VALUES ('delete', old.pk, old.terms); END"
    )
