"""How full the window is. Only the upstream's own figures are shown."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct, field, json

from app.core.plans import Plan
from app.core.state import Outcome
from app.core.tokens import Measured
from app.views import TokenTotals, Usage, WindowSource


class Totals(Struct, frozen=True):
    """Sums of what the upstream reported, for the chat and for its summarizer."""

    chat: TokenTotals = field(default_factory=lambda: TokenTotals(0, 0, 0, 0))
    summarizer: TokenTotals = field(default_factory=lambda: TokenTotals(0, 0, 0, 0))


_TOTALS = json.Decoder(Totals)


def added(encoded: bytes, chat: Sequence[Measured] = (), summarizer: Sequence[Measured] = ()) -> bytes:
    totals = _TOTALS.decode(encoded)
    for sums, calls in ((totals.chat, chat), (totals.summarizer, summarizer)):
        for usage in calls:
            sums.requests += 1
            sums.prompt_tokens += usage.prompt or 0
            sums.cached_tokens += usage.cached or 0
            sums.completion_tokens += usage.completion or 0
    return json.encode(totals)


def report(plan: Plan, latest: Outcome, window_source: WindowSource | None, encoded_totals: bytes) -> Usage:
    last, totals = latest.usage, _TOTALS.decode(encoded_totals)
    standing, then = plan.manual_cut.id if plan.manual_cut else 0, latest.compaction_id or 0
    if then > standing:
        # That cut was undone: its figures describe a smaller context than today's.
        last = Measured()
    used = None
    if last.prompt and then == standing and not plan.pending_cut:
        used = last.prompt + (last.completion or 0)

    state: Literal["unmeasured", "measured", "compacted", "summarizing"]
    if plan.pending_cut or plan.situation.summarizing:
        state = "summarizing"
    elif standing > then:
        state = "compacted"
    else:
        state = "measured" if used else "unmeasured"

    window = plan.situation.window
    percent = round(100 * used / window, 1) if used and window else None
    return Usage(
        state=state,
        used_tokens=used,
        context_window=window,
        context_window_source=window_source,
        percent=percent,
        level=None if percent is None else _level(percent),
        prompt_tokens=last.prompt,
        completion_tokens=last.completion,
        cached_tokens=last.cached,
        totals=totals.chat,
        summarizer_totals=totals.summarizer,
    )


def _level(percent: float) -> Literal["ok", "warning", "critical"]:
    if percent >= 90:
        return "critical"
    return "warning" if percent >= 70 else "ok"
