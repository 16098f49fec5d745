"""What a request learns from one attempt to the next."""

from dataclasses import dataclass, field

from app.core.cuts import Summary
from app.core.planning.plan import RefusedAttempt
from app.core.planning.state import Allowance
from app.core.tokens import ReportedUsage
from app.core.window import Refusal


@dataclass(slots=True)
class RetryState:
    """What earlier attempts at a request have brought."""

    refused: RefusedAttempt | None = None
    allowance: Allowance | None = None
    """What the upstream takes in attachments and bytes, as far as its refusals have shown."""
    refusals: list[Refusal] = field(default_factory=list)
    unconfirmed_limit: int | None = None
    """The window that the refusals show. It is learned only if a request within it then succeeds."""
    conversation: int | None = None
    """The stored conversation that the request was first found to continue."""
    unstored: bool = False
    """The database is out, and the request is answered without being stored."""
    summary: Summary | None = None
    """Written for a conversation that is not stored yet."""
    summarizer_usage: list[ReportedUsage] = field(default_factory=list)
