"""What a request learns from one attempt to the next."""

from dataclasses import dataclass, field

from app.core.cuts import Summary
from app.core.planning.plan import RefusedAttempt
from app.core.planning.state import Allowance
from app.core.tokens import ReportedUsage


@dataclass(slots=True)
class RetryState:
    """What earlier attempts at a request have brought."""

    refused: RefusedAttempt | None = None
    allowance: Allowance | None = None
    """What the upstream takes in attachments and bytes, as far as its refusals have shown."""
    unconfirmed_limit: int | None = None
    """What a doubtful overflow error stated. It becomes the model's window if a smaller request succeeds."""
    summary: Summary | None = None
    """Written for a conversation that is not stored yet."""
    summarizer_usage: list[ReportedUsage] = field(default_factory=list)
