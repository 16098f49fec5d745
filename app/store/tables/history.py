"""Conversations, their messages, and what is tied to those."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Double,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    false,
)
from sqlalchemy.dialects.postgresql import TSVECTOR

from app.store.tables.columns import (
    ExactText,
    Serial,
    anchor,
    metadata,
    only_where,
    owner,
    required,
    zero_by_default,
)

# A row with an empty workspace has been deleted, and its messages are being erased.
conversations = Table(
    "conversations",
    metadata,
    Column("pk", Serial, primary_key=True),
    *required(Text, "workspace", "id", "agent", "api", "user_digest", "root_id", "head_id", "resume_key"),
    *required(Integer, "head_position", "turns"),
    *required(Boolean, "marked"),
    *required(ExactText, "title"),
    *required(LargeBinary, "policy", "latest", "totals"),
    *required(Double, "created_at", "updated_at"),
    Column("client", Text),
    Column("project", ExactText),
    Column("parent_id", Text),
    Column("run", Text),
    Column("folder", Text),
    Column("title_terms", Text, nullable=False, server_default=""),
    Column("renamed", Boolean, nullable=False, server_default=false()),
    Column("reworded", Boolean, nullable=False, server_default=false()),
    *zero_by_default("closed_chapters"),
    Column("user", ExactText),
    Column("key_id", Text, nullable=False, server_default=""),
    Column("redactions", LargeBinary),
    # A copy of the field in `policy`, so that retention need not read every policy.
    Column("retention_days", Double),
    *zero_by_default("earlier_turns"),
    Index("conversations_by_user", "user_digest", **only_where("user_digest != ''")),
    Index("conversations_redacted", "root_id", **only_where("redactions IS NOT NULL")),
    Index("conversations_expiring", "retention_days", **only_where("retention_days IS NOT NULL")),
    Index("conversations_by_id", "workspace", "id", unique=True),
    Index("conversations_by_update", "workspace", "updated_at"),
    Index("conversations_by_head", "head_id", "user_digest", "updated_at"),
    Index("conversations_by_resume_key", "resume_key", "updated_at"),
    # Primary keys are never reused, or a late reply or summary could be stored in a new conversation.
    sqlite_autoincrement=True,
)

# The concatenation keeps the database off the workspace's indexes, which would select nearly every row.
NOT_DELETED = conversations.c.workspace + "" != ""

# The users that a conversation has named besides its current one. It still holds their words.
former_users = Table(
    "former_users",
    metadata,
    owner(primary_key=True),
    Column("user_digest", Text, primary_key=True),
    Index("former_users_by_user", "user_digest"),
)

instructions = Table("instructions", metadata, owner(primary_key=True), *required(LargeBinary, "body"))

# `terms` is empty until the message is indexed. SQLite then also lists it in the FTS5 table `message_search`,
# from which a trigger removes deleted rows.
messages = Table(
    "messages",
    metadata,
    Column("pk", Serial, primary_key=True),
    owner(),
    *required(Text, "id", "parent_id", "role"),
    *required(Boolean, "on_main", "unfinished"),
    *required(Integer, "position", "turn", "tokens", "output_tokens", "argument_tokens"),
    *required(BigInteger, "total_tokens", "total_output_tokens", "total_argument_tokens"),
    *required(Integer, "total_results", "last_reply", "lasting_turn"),
    Column("speaker", Text),
    Column("item_id", ExactText),
    *required(Double, "created_at"),
    *required(LargeBinary, "body"),
    *required(Text().with_variant(TSVECTOR(), "postgresql"), "terms"),
    # Above 0 for the messages that were on the main branch when that chapter closed.
    *zero_by_default("chapter"),
    Index("messages_by_id", "id", "conversation", unique=True),
    Index("messages_by_position", "conversation", "position"),
    Index("messages_by_turn", "conversation", "turn", "position"),
    Index("messages_by_item", "item_id", **only_where("item_id IS NOT NULL")),
    Index("messages_unindexed", "conversation", "position", **only_where("terms = ''")),
    Index("messages_by_terms", "terms", postgresql_using="gin").ddl_if(dialect="postgresql"),
)

IN_TRANSCRIPT = messages.c.on_main | (messages.c.chapter > 0)
"""A message is on the main branch, or in an earlier chapter."""


def in_chapter(closed: int | None) -> ColumnElement[bool]:
    """Build the condition that a message is in a closed chapter, or on the main branch if that is None."""
    return messages.c.on_main if closed is None else messages.c.chapter == closed


# The client's current versions of the main branch's messages, where they differ from the stored ones. A row
# whose `message_id` is not a real id stands for messages that the client has inserted or dropped.
wordings = Table(
    "wordings",
    metadata,
    owner(primary_key=True),
    Column("message_id", Text, primary_key=True),
    *required(Integer, "position", "tokens", "output_tokens", "argument_tokens"),
    *required(Text, "key"),
    *required(Boolean, "words_differ"),
    *required(LargeBinary, "body"),
)

# One row for each answered request, anchored to the last message of its reply.
exchanges = Table(
    "exchanges",
    metadata,
    Column("pk", Serial, primary_key=True),
    owner(),
    *anchor(),
    Column("response_id", ExactText),
    *required(Double, "created_at"),
    *required(LargeBinary, "outcome"),
    Column("side", Text),
    # The conversation's resume key before this exchange, so that a request with no id that edits this turn
    # can find it. Set only if the conversation is `marked`, or the request rewrote its history.
    Column("resume_key", Text),
    Index("exchanges_by_resume_key", "resume_key", **only_where("resume_key IS NOT NULL")),
    Index("exchanges_by_position", "conversation", "position"),
    Index("exchanges_by_response", "response_id", **only_where("response_id IS NOT NULL")),
)

compactions = Table(
    "compactions",
    metadata,
    Column("pk", Serial, primary_key=True),
    owner(),
    *anchor(),
    *required(Text, "strategy", "status"),
    *required(Integer, "opening", "hidden_turns", "newly_hidden_turns"),
    Column("focus", ExactText),
    Column("error", ExactText),
    *required(Double, "created_at"),
    *zero_by_default("hidden_steps"),
    Index("compactions_by_conversation", "conversation"),
    sqlite_autoincrement=True,
)

summaries = Table(
    "summaries",
    metadata,
    Column("pk", Serial, primary_key=True),
    owner(),
    *anchor(),
    *required(Integer, "cleared_start", "cleared_stop", "tokens"),
    Column("compaction", BigInteger),
    *required(ExactText, "text"),
    *zero_by_default("cleared_steps_start", "cleared_steps_stop"),
    # Null where an earlier release did not record it.
    Column("corrected", Boolean),
    Index("summaries_by_turn", "conversation", "turn"),
)

# The primary key limits each conversation to one job at a time.
summary_jobs = Table(
    "summary_jobs",
    metadata,
    owner(primary_key=True),
    Column("lease", Text),
    *required(Integer, "turn", "failures"),
    Column("error", ExactText),
    *required(Boolean, "needs_credential"),
    *required(Double, "due_at"),
    *zero_by_default("position"),
    Column("key_id", Text),
)

pins = Table(
    "pins",
    metadata,
    owner(primary_key=True),
    Column("message_id", Text, primary_key=True),
    *required(Integer, "position", "turn"),
    Column("scope", Text, nullable=False, server_default="turn"),
)
