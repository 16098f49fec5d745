"""What each request cost, and names for keys."""

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    pass
