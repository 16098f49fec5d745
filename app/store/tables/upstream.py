"""What is known of the upstreams."""

from sqlalchemy import Column, Double, Integer, Table, Text

from app.store.tables.columns import metadata, required

windows = Table(
    "windows",
    metadata,
    Column("upstream", Text, primary_key=True),
    Column("model", Text, primary_key=True),
    Column("listed", Integer),
)

# Windows learned from overflow errors, for the scope of the key that got them. The admin's scope is empty.
learned_windows = Table(
    "learned_windows",
    metadata,
    *[Column(name, Text, primary_key=True) for name in ("upstream", "model", "workspace", "agent")],
    *required(Integer, "tokens"),
    *required(Double, "learned_at"),
)
