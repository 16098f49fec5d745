"""Give each new charge its call's id, and what it takes to price the call later."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("charges", sa.Column("unpriced_model", sa.Text))
    op.add_column("charges", sa.Column("unpriced_call", sa.LargeBinary))
    op.add_column("charges", sa.Column("call_id", sa.BigInteger))
    op.create_index("charges_by_call", "charges", ["call_id"], unique=True)
    unpriced = sa.text("unpriced_model IS NOT NULL")
    op.create_index(
        "charges_unpriced",
        "charges",
        ["unpriced_model", "pk"],
        sqlite_where=unpriced,
        postgresql_where=unpriced,
    )
