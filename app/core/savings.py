"""What a request would have been without Cutline, and why it missed the provider's cache.

Both come from comparing a request with the one before it. Where the figures leave doubt, the uncut request
gets the warmer cache, so that a saving is understated. A known coding agent would have replaced its history
by a summary each time that it grew too large, so its uncut requests are smaller by what those took away.
"""

from collections.abc import Callable
from math import inf
from typing import Literal, NamedTuple

import xxhash
from msgspec import Struct, json
from msgspec.structs import replace

from app.core.history.message import Api
from app.core.history.rewording import Rewording
from app.core.planning.state import ExchangeStats, TrimState
from app.core.tokens import ReportedUsage

Cause = Literal["cut", "client", "time"]
Reason = Literal["cut", "quotation", "model", "instructions", "tools", "history", "pause", "dropped"]
REASONS: dict[Reason, tuple[Cause, str]] = {
    "cut": ("cut", "A cut, or its undo, changed what is sent."),
    "quotation": ("cut", "Cutline changed the summary, or the pinned or recalled text."),
    "model": ("client", "The client changed the model."),
    "instructions": ("client", "The client changed its instructions."),
    "tools": ("client", "The client changed its tools."),
    "history": ("client", "The client changed an earlier message."),
    "pause": ("time", "The cache expired during a pause."),
    "dropped": ("time", "Nothing seems to have changed, but the provider no longer held the prompt."),
}

# Providers cache in blocks, and only prompts above some size.
_BLOCK_TOKENS = 128
_SMALLEST_CACHED = 1024
# Anthropic keeps a prompt for five minutes or an hour, as asked; OpenAI for half an hour or twelve hours.
_SHORTEST_LIFE, _AUTOMATIC_LIFE, _HOUR = 300, 1800, 3600
_NO_TRIM = TrimState()
# The usual size of a coding agent's own summary.
_AGENT_SUMMARY_TOKENS = 2900


class Observation(NamedTuple):
    """What is known of an answered request by itself."""

    usage: ReportedUsage
    moment: float
    model: str
    instructions: str
    tools: str
    rewording: str
    cut: str
    """From `cut_of`. The three above are digests too."""
    overhead: int
    whole: int
    """The estimate for the request as the client made it."""
    sent: int
    """The estimate for what was sent. It equals `whole` if Cutline changed nothing."""
    extends: bool
    """Its history goes on from the last request's, with no edit."""
    cache_life: int
    window: int | None
    """The model's own, whatever the policy says."""
    compacts_at: float = inf
    """The size at which the client would compact its history by itself."""
    compacted: int = 0
    """How many tokens it would have compacted away before this request."""


class Footprint(Struct, frozen=True, array_like=True):
    """What a request leaves for the next one to be compared with. Stored as JSON: add fields at the end."""

    moment: float
    model: str
    instructions: str
    tools: str
    rewording: str
    cut: str
    whole: int
    sent: int
    prompt: int
    withheld: int
    """How much larger the prompt would have been, in the upstream's tokens, with no window to stop it."""
    cache_life: int
    caches: bool | None
    """Whether the upstream has been seen to cache, or seen not to."""
    compacted: int = 0
    """How much of the whole history the client's own compactions would have taken away."""


class CacheBreak(NamedTuple):
    reason: Reason
    lost_tokens: int


class Comparison(NamedTuple):
    uncut: ReportedUsage
    """What the upstream would have reported without Cutline."""
    compaction: ReportedUsage | None
    """The call by which the client would first have compacted its own history."""
    cache_break: CacheBreak | None
    footprint: Footprint | None


def cut_of(stats: ExchangeStats) -> str:
    """Name what a request hid and shortened. Empty if it went upstream whole."""
    trim, hidden = stats.state.trim, (stats.hidden_turns, stats.hidden_steps, stats.compaction_id)
    if not any(hidden) and trim == _NO_TRIM:
        return ""
    return xxhash.xxh3_64_hexdigest(json.encode([trim, *hidden]))


def rewording_of(rewording: Rewording) -> str:
    """Name what the client has rewritten of its history. Empty if nothing."""
    if not rewording:
        return ""
    keys, dropped = [each.key.encode() for each in rewording.wordings], rewording.dropped.stop
    inserted = [b"%d%b" % (each.before, body) for each in rewording.inserts for body in each.bodies]
    return xxhash.xxh3_64_hexdigest(b"".join([*keys, *inserted, b"%d" % dropped if dropped else b""]))


def cache_life(api: Api, usage: ReportedUsage, has_marks: Callable[[], bool]) -> int:
    """Tell how many seconds the provider should keep a prompt. 0 if it shows no sign of a cache."""
    if usage.cache_write_hour:
        return 12 * _HOUR if api == "responses" else _HOUR
    if api == "messages":
        return _SHORTEST_LIFE if usage.cached or usage.cache_write or has_marks() else 0
    return 0 if usage.cached is None else _AUTOMATIC_LIFE


def compare(now: Observation, before: Footprint | None) -> Comparison:
    """Compare a request with the one before it on the main branch, if there is one."""
    prompt, cached = _last_round(now.usage)
    if not prompt:
        return Comparison(now.usage, None, None, None)
    head = now.overhead * prompt / max(now.sent, 1)
    reason = _reason(now, before, head_held=cached > 0.9 * head) if before else None
    caches = _caches(now, before, reason)
    withheld = _withheld(now, before, prompt)

    # What was left out comes after the instructions, so it is warm if the cache reached past them.
    warm, cache_break = cached + withheld if cached > head + _BLOCK_TOKENS else cached, None
    if before and reason:
        lost, earlier = min(before.prompt, prompt) - cached, before.prompt + before.withheld
        if lost > _BLOCK_TOKENS and _was_cached(before, caches, before.prompt):
            cache_break = CacheBreak(reason, lost)
        is_ours = REASONS[reason][0] == "cut" and (withheld or before.withheld)
        if is_ours and _was_cached(before, caches, earlier):
            warm = earlier
        elif cached and not cache_break:
            warm = cached + withheld

    # A history that has shrunk to less than was compacted away has been begun anew.
    compacted = now.compacted if withheld and prompt + withheld - now.compacted > head else 0
    size, warm = prompt + withheld - compacted, max(warm - compacted, min(warm, round(head)))
    compaction = None
    if withheld and size > now.compacts_at:
        compaction = replace(_uncut(now, size, warm), completion=_AGENT_SUMMARY_TOKENS)
        # It goes on with its instructions, the summary and what is new since its last request.
        new = max(prompt + withheld - before.prompt - before.withheld, 0) if before else 0
        left = min(round(head) + _AGENT_SUMMARY_TOKENS + new, size)
        compacted, size, warm = compacted + size - left, left, min(warm, round(head))

    footprint = Footprint(
        moment=now.moment,
        model=now.model,
        instructions=now.instructions,
        tools=now.tools,
        rewording=now.rewording,
        cut=now.cut,
        whole=now.whole,
        sent=now.sent,
        prompt=prompt,
        withheld=withheld,
        cache_life=now.cache_life,
        caches=caches,
        compacted=compacted,
    )
    return Comparison(_uncut(now, size, warm), compaction, cache_break, footprint)


def _last_round(usage: ReportedUsage) -> tuple[int, int]:
    """Return the prompt's size and its cached part. A provider that runs tools sums up its rounds."""
    prompt = usage.prompt or 0
    if usage.context:
        prompt = min(prompt, max(usage.context - (usage.completion or 0), 1))
    return prompt, min(usage.cached or 0, prompt)


def _reason(now: Observation, before: Footprint, head_held: bool) -> Reason:
    """Return what would explain a miss. A cut is blamed only if the cache would have held without it."""
    pause = now.moment - before.moment
    if now.model != before.model:
        return "model"
    if before.cache_life and pause > before.cache_life and not _extends_cached(now, before):
        return "pause"
    # Instructions may hold a line that changes, and that the provider leaves out of its cache.
    same_head = head_held or (now.tools, now.instructions) == (before.tools, before.instructions)
    if same_head and now.cut != before.cut and now.whole >= before.whole:
        return "cut"
    if now.tools != before.tools:
        return "tools"
    if now.instructions != before.instructions:
        return "instructions"
    if not now.extends or now.rewording != before.rewording:
        return "history"
    if now.whole - now.sent != before.whole - before.sent:
        return "quotation"
    return "pause" if pause > _SHORTEST_LIFE else "dropped"


def _extends_cached(now: Observation, before: Footprint) -> bool:
    return (now.usage.cached or 0) >= before.prompt - _BLOCK_TOKENS > 0


def _caches(now: Observation, before: Footprint | None, reason: Reason | None) -> bool | None:
    """Tell whether the upstream caches. It does not if a large prompt was sent again with never a hit."""
    if now.usage.cached or now.usage.cache_write:
        return True
    if not before or reason == "model":
        return None
    if before.caches is None and reason == "dropped" and before.prompt >= _SMALLEST_CACHED:
        return False
    return before.caches


def _was_cached(before: Footprint, caches: bool | None, prompt: int) -> bool:
    """Tell whether the provider would have kept a prompt of that size from the request before."""
    return bool(before.cache_life) and prompt >= _SMALLEST_CACHED if caches is None else caches


def _withheld(now: Observation, before: Footprint | None, prompt: int) -> int:
    """Measure what was left out. It builds on the last measure, so the scale's jitter is not multiplied."""
    scale = prompt / max(now.sent, 1)
    if now.whole == now.sent:
        return 0
    if not before or before.model != now.model:
        return round(scale * (now.whole - now.sent))
    if now.whole - now.sent == before.whole - before.sent:
        return before.withheld
    whole = before.prompt + before.withheld + scale * (now.whole - before.whole)
    return round(whole - prompt if now.whole >= before.whole else scale * (now.whole - now.sent))


def _uncut(now: Observation, whole: int, warm: int) -> ReportedUsage:
    """Return the usage of a prompt of `whole` tokens, `warm` of them cached, once it is cut to the window."""
    usage, (prompt, cached) = now.usage, _last_round(now.usage)
    if (whole, warm) == (prompt, cached):
        return usage
    size = max(min(whole, max(now.window or whole, prompt)), 1)
    warm = min(max(size - max(whole - warm, 0), min(warm, cached), 0), size)
    billed, read = usage.prompt or 0, usage.cached or 0
    size, warm = size + billed - prompt, warm + read - cached
    # Of the tokens that were not cached, the same share is written to the cache.
    share = max(size - warm, 0) / max(billed - read, 1)
    written, for_an_hour = (round(share * (it or 0)) for it in (usage.cache_write, usage.cache_write_hour))
    return ReportedUsage(size, usage.completion, warm, written, for_an_hour)
