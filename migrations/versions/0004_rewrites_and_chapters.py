"""Rewrites, side requests, chapters, and a conversation's client, project and parent."""

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    pass
