"""Rewrites, side requests, chapters, and a conversation's client, project and parent."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("conversations", sa.Column("client", sa.Text))
