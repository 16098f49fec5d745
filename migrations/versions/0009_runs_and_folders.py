"""Store a conversation's run and folder, and each charge's project."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("conversations", sa.Column("run", sa.Text))
    op.add_column("conversations", sa.Column("folder", sa.Text))
    op.add_column("charges", sa.Column("project", sa.LargeBinary))
    op.execute(
        """
        UPDATE charges SET project = (SELECT project FROM conversations WHERE pk = charges.conversation)
        WHERE conversation IN (SELECT pk FROM conversations WHERE project IS NOT NULL)
        """
    )
