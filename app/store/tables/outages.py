"""The tables that let an interrupted write, request or erasure be resumed or repeated safely."""

from sqlalchemy import BigInteger, Column, Double, Index, Integer, LargeBinary, Table, Text

from app.store.tables.columns import Serial, metadata, owner, required

# On PostgreSQL a receipt is written with each reply, to distinguish a commit whose answer was lost from one
# that failed.
receipts = Table(
    "receipts",
    metadata,
    Column("started_at", Double, primary_key=True),
    Column("nonce", BigInteger, primary_key=True, autoincrement=False),
    *required(Integer, "attempt"),
)

# The responses to requests that had an `Idempotency-Key`.
kept_responses = Table(
    "kept_responses",
    metadata,
    Column("key", Text, primary_key=True),
    owner(),
    *required(Text, "request_digest"),
    *required(Integer, "hidden_turns"),
    *required(Double, "created_at"),
    *required(LargeBinary, "content_type", "body"),
    Index("kept_responses_by_conversation", "conversation"),
    Index("kept_responses_by_age", "created_at"),
)

# A row stands for deleted messages whose words SQLite's search index still holds.
index_purges = Table(
    "index_purges", metadata, Column("pk", Serial, primary_key=True), sqlite_autoincrement=True
)

# The users and workspaces that were erased lately, so that requests which were under way store nothing.
recent_erasures = Table(
    "recent_erasures", metadata, Column("digest", Text, primary_key=True), *required(Double, "erased_at")
)

# Written and deleted again, to learn whether the database takes writes.
probes = Table("probes", metadata, Column("pk", Serial, primary_key=True), *required(LargeBinary, "ballast"))
