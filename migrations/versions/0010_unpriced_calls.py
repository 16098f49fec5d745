"""Keep what it takes to price a call later. Stored charges name no upstream, so they get none of it."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("charges", sa.Column("unpriced_model", sa.Text))
    op.add_column("charges", sa.Column("unpriced_call", sa.LargeBinary))
    unpriced = sa.text("unpriced_model IS NOT NULL")
    op.create_index(
        "charges_unpriced",
        "charges",
        ["unpriced_model", "pk"],
        sqlite_where=unpriced,
        postgresql_where=unpriced,
    )
