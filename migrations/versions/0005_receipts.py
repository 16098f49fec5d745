"""Receipts for stored replies, and the evidence for a window."""

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    pass
