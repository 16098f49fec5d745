"""Cuts inside a turn, and pins on one message."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for table, column in (
        ("compactions", "hidden_steps"),
        ("summaries", "cleared_steps_start"),
        ("summaries", "cleared_steps_stop"),
        ("summary_jobs", "position"),
    ):
        op.add_column(table, sa.Column(column, sa.Integer, nullable=False, server_default="0"))
    op.add_column("pins", sa.Column("scope", sa.Text, nullable=False, server_default="turn"))
