"""What the upstream has reported: a conversation's totals, and how full its window is."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct, field, json

from app.core.planning.plan import Plan
from app.core.planning.state import ExchangeStats
from app.core.tokens import ReportedUsage

UsageState = Literal["unmeasured", "measured", "compacted", "summarizing"]
UsageLevel = Literal["ok", "warning", "critical"]


class TokenSums(Struct):
    requests: int = 0
    prompt_tokens: int = 0
    cached_tokens: int = 0
    completion_tokens: int = 0


class Totals(Struct, frozen=True):
    """Sums of what the upstream reported, for the chat and for its summarizer. Stored as JSON."""

    chat: TokenSums = field(default_factory=TokenSums)
    summarizer: TokenSums = field(default_factory=TokenSums)


decode_totals = json.Decoder(Totals).decode


def added(
    encoded: bytes, chat: Sequence[ReportedUsage] = (), summarizer: Sequence[ReportedUsage] = ()
) -> bytes:
    """Add calls to a conversation's encoded totals."""
    totals = decode_totals(encoded)
    for sums, calls in ((totals.chat, chat), (totals.summarizer, summarizer)):
        for usage in calls:
            sums.requests += 1
            sums.prompt_tokens += usage.prompt or 0
            sums.cached_tokens += usage.cached or 0
            sums.completion_tokens += usage.completion or 0
    return json.encode(totals)


class Fullness(NamedTuple):
    """How full the window is, by the upstream's own figures."""

    state: UsageState
    last: ReportedUsage
    used_tokens: int | None
    percent: float | None

    @property
    def level(self) -> UsageLevel | None:
        if self.percent is None:
            return None
        return "critical" if self.percent >= 90 else "warning" if self.percent >= 70 else "ok"


def fullness(plan: Plan, latest: ExchangeStats) -> Fullness:
    """Return how full the window is, using the latest exchange's figures only if they still apply."""
    cut_now, cut_then = plan.manual_cut.id if plan.manual_cut else 0, latest.compaction_id or 0
    # After an undo, the figures describe a smaller context than the current one.
    last = ReportedUsage() if cut_then > cut_now else latest.usage
    used = None
    if last.prompt and cut_then == cut_now and not plan.pending_cut:
        used = last.context or last.prompt + (last.completion or 0)

    state: UsageState
    if plan.pending_cut or plan.input.summarizing:
        state = "summarizing"
    elif cut_now > cut_then:
        state = "compacted"
    else:
        state = "measured" if used else "unmeasured"
    window = plan.input.window
    return Fullness(state, last, used, round(100 * used / window, 1) if used and window else None)
