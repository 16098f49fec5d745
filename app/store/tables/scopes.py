"""Workspaces, agents and keys."""

from sqlalchemy import Column, Double, Index, LargeBinary, Table, Text

from app.store.tables.columns import metadata, required, zero_by_default

# An empty agent stands for the workspace itself, and an empty workspace for the global level.
scopes = Table(
    "scopes",
    metadata,
    Column("workspace", Text, primary_key=True),
    Column("agent", Text, primary_key=True),
    *required(LargeBinary, "policy"),
    *required(Double, "created_at"),
)

# A revoked key keeps its row, so that reports can still name it.
keys = Table(
    "keys",
    metadata,
    Column("id", Text, primary_key=True),
    *required(Text, "digest", "workspace", "hint"),
    Column("agent", Text),
    *required(Double, "created_at"),
    Column("name", Text),
    Column("revoked_at", Double),
    Column("access", Text, nullable=False, server_default="full"),
    Column("expires_at", Double),
    Column("models", LargeBinary),
    Column("monthly_usd", Double),
    # Counted only for a key with a budget.
    *zero_by_default("spent_month"),
    Column("spent_usd", Double, nullable=False, server_default="0"),
    Index("keys_by_digest", "digest", unique=True),
)
