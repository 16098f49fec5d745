"""Pricing each call as it is stored."""

from collections.abc import Mapping, Sequence

from app.core.planning.summaries import SummaryTask
from app.core.prices import Price
from app.core.tokens import ReportedUsage
from app.store.conversations import ConversationRecord
from app.store.db.database import Connection


def add_summary(
    connection: Connection,
    prices: Mapping[str, Price],
    conversation: ConversationRecord,
    task: SummaryTask,
    used: Sequence[ReportedUsage],
) -> None:
    """Charge a conversation for the calls that a background summary took."""
