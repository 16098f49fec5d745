"""Charging a conversation for an exchange."""

from app.core.planning.state import ExchangeStats
from app.services.proxy.attempts import RetryState
from app.services.proxy.filing import Filed
from app.services.proxy.parse import ParsedRequest
from app.services.proxy.prepare import UpstreamRequest
from app.services.runtime import Runtime
from app.store.db.database import Connection


def add_chat(
    connection: Connection,
    runtime: Runtime,
    request: ParsedRequest,
    retry: RetryState,
    sent: UpstreamRequest,
    stats: ExchangeStats,
    filed: Filed,
) -> None:
    """Charge for a request that has just been filed, and for the summary that it waited for."""
