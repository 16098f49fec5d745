"""The schema. A change here needs a migration."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    text,
)
from sqlalchemy.dialects.postgresql import TSVECTOR

from app.jsontext import utf8


class ExactText(TypeDecorator[str]):
    """Users' text. PostgreSQL's own type refuses NUL, and neither driver takes a lone surrogate."""

    impl = LargeBinary
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> bytes | None:
        return None if value is None else utf8(value)

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> str | None:
        return None if value is None else value.decode("utf-8", "surrogatepass")


Serial = BigInteger().with_variant(Integer, "sqlite")
metadata = MetaData()


def _required(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names]


def _zero_by_default(*names: str) -> list[Column[Any]]:
    return [Column(name, Integer, nullable=False, server_default="0") for name in names]


def _owner(primary_key: bool = False) -> Column[int]:
    owner = ForeignKey("conversations.pk", ondelete="CASCADE")
    return Column("conversation", BigInteger, owner, nullable=False, primary_key=primary_key)


def _anchor() -> list[Column[Any]]:
    return [*_required(Text, "message_id"), *_required(Integer, "position", "turn")]


def _where_set(column: str) -> dict[str, Any]:
    return dict.fromkeys(("sqlite_where", "postgresql_where"), text(f"{column} IS NOT NULL"))


# An empty agent stands for the workspace itself, and an empty workspace for the global level.
scopes = Table(
    "scopes",
    metadata,
    Column("workspace", Text, primary_key=True),
    Column("agent", Text, primary_key=True),
    *_required(LargeBinary, "policy"),
    *_required(Double, "created_at"),
)

keys = Table(
    "keys",
    metadata,
    Column("id", Text, primary_key=True),
    *_required(Text, "digest", "workspace", "hint"),
    Column("agent", Text),
    *_required(Double, "created_at"),
    Index("keys_by_digest", "digest", unique=True),
)

windows = Table(
    "windows",
    metadata,
    Column("upstream", Text, primary_key=True),
    Column("model", Text, primary_key=True),
    Column("listed", Integer),
    Column("learned", Integer),
    Column("learned_at", Double),
)

# A row with an empty workspace is a draft: a long history that is still being stored.
conversations = Table(
    "conversations",
    metadata,
    Column("pk", Serial, primary_key=True),
    *_required(Text, "workspace", "id", "agent", "api", "user_digest", "root_id", "head_id", "resume_key"),
    *_required(Integer, "head_position", "turns"),
    *_required(Boolean, "marked"),
    *_required(ExactText, "title"),
    *_required(LargeBinary, "policy", "latest", "totals"),
    *_required(Double, "created_at", "updated_at"),
    Index("conversations_by_id", "workspace", "id", unique=True),
    Index("conversations_by_update", "workspace", "updated_at"),
    Index("conversations_by_head", "head_id"),
    Index("conversations_by_resume_key", "resume_key"),
    # A late reply or summary must not land in a new conversation that took a deleted one's number.
    sqlite_autoincrement=True,
)

instructions = Table("instructions", metadata, _owner(primary_key=True), *_required(LargeBinary, "body"))

# SQLite indexes `terms` in the FTS5 table `message_search`, which a trigger clears of deleted rows.
messages = Table(
    "messages",
    metadata,
    Column("pk", Serial, primary_key=True),
    _owner(),
    *_required(Text, "id", "parent_id", "role"),
    *_required(Boolean, "on_main", "unfinished"),
    *_required(Integer, "position", "turn", "tokens", "output_tokens", "argument_tokens"),
    *_required(BigInteger, "total_tokens", "total_output_tokens", "total_argument_tokens"),
    *_required(Integer, "total_results", "last_reply", "lasting_turn"),
    Column("speaker", Text),
    Column("item_id", ExactText),
    *_required(Double, "created_at"),
    *_required(LargeBinary, "body"),
    *_required(Text().with_variant(TSVECTOR(), "postgresql"), "terms"),
    Index("messages_by_id", "id", "conversation", unique=True),
    Index("messages_by_position", "conversation", "position"),
    Index("messages_by_turn", "conversation", "turn", "position"),
    Index("messages_by_item", "item_id", **_where_set("item_id")),
    Index("messages_by_terms", "terms", postgresql_using="gin").ddl_if(dialect="postgresql"),
)

# One row for each answered request, anchored to the last message of its reply.
exchanges = Table(
    "exchanges",
    metadata,
    Column("pk", Serial, primary_key=True),
    _owner(),
    *_anchor(),
    Column("response_id", ExactText),
    *_required(Double, "created_at"),
    *_required(LargeBinary, "outcome"),
    Index("exchanges_by_position", "conversation", "position"),
    Index("exchanges_by_response", "response_id", **_where_set("response_id")),
)

compactions = Table(
    "compactions",
    metadata,
    Column("pk", Serial, primary_key=True),
    _owner(),
    *_anchor(),
    *_required(Text, "strategy", "status"),
    *_required(Integer, "opening", "hidden_turns", "newly_hidden_turns"),
    Column("focus", ExactText),
    Column("error", ExactText),
    *_required(Double, "created_at"),
    *_zero_by_default("hidden_steps"),
    Index("compactions_by_conversation", "conversation"),
    sqlite_autoincrement=True,
)

summaries = Table(
    "summaries",
    metadata,
    Column("pk", Serial, primary_key=True),
    _owner(),
    *_anchor(),
    *_required(Integer, "cleared_start", "cleared_stop", "tokens"),
    Column("compaction", BigInteger),
    *_required(ExactText, "text"),
    *_zero_by_default("cleared_steps_start", "cleared_steps_stop"),
    Index("summaries_by_turn", "conversation", "turn"),
)

# The primary key is what allows one summary at a time.
summary_jobs = Table(
    "summary_jobs",
    metadata,
    _owner(primary_key=True),
    Column("lease", Text),
    *_required(Integer, "turn", "failures"),
    Column("error", ExactText),
    *_required(Boolean, "needs_credential"),
    *_required(Double, "due_at"),
    *_zero_by_default("position"),
)

pins = Table(
    "pins",
    metadata,
    _owner(primary_key=True),
    Column("message_id", Text, primary_key=True),
    *_required(Integer, "position", "turn"),
    Column("scope", Text, nullable=False, server_default="turn"),
)
