"""What requests cost."""

from sqlalchemy import BigInteger, Column, Double, ForeignKey, Index, Integer, LargeBinary, Table, Text, text

from app.store.tables.columns import ExactText, Serial, metadata, required

GROUPS = ("day", "agent", "model", "key_id")
TOKENS = ("prompt_tokens", "cached_tokens", "cache_write_tokens", "completion_tokens")
_UNPRICED = text("unpriced_model IS NOT NULL")

# One row for each answered call. It holds no message, and outlives its conversation: the money stays spent.
charges = Table(
    "charges",
    metadata,
    Column("pk", Serial, primary_key=True),
    Column("conversation", BigInteger, ForeignKey("conversations.pk", ondelete="SET NULL")),
    *required(Text, "workspace", "agent", "model", "key_id", "run", "kind"),
    *required(Integer, "day", "turn"),
    *required(Double, "created_at"),
    *required(BigInteger, *TOKENS),
    Column("usd", Double),
    Column("usd_without_cutline", Double),
    Column("break_reason", Text),
    Column("lost_tokens", BigInteger),
    Column("lost_usd", Double),
    Column("footprint", LargeBinary),
    Column("project", ExactText),
    # Set only while a call has no price. Both are JSON: its upstream and model names, and everything else
    # that is needed to price it later.
    Column("unpriced_model", Text),
    Column("unpriced_call", LargeBinary),
    Column("call_id", BigInteger),
    Index("charges_by_call", "call_id", unique=True),
    Index("charges_unpriced", "unpriced_model", "pk", sqlite_where=_UNPRICED, postgresql_where=_UNPRICED),
    Index("charges_by_conversation", "conversation", "pk"),
    # A report reads this index alone, and in order, which on SQLite takes under half the time of a sort.
    Index("charges_by_day", "workspace", *GROUPS, "created_at", *TOKENS, "usd", "usd_without_cutline"),
)
