"""What is known of the upstreams."""

from sqlalchemy import Column, Double, Integer, Table, Text

from app.store.tables.columns import metadata

windows = Table(
    "windows",
    metadata,
    Column("upstream", Text, primary_key=True),
    Column("model", Text, primary_key=True),
    Column("listed", Integer),
    Column("learned", Integer),
    Column("learned_at", Double),
)
