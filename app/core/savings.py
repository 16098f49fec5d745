"""Estimating what a request would have been without Cutline, and why it missed the provider's cache.

Both come from comparing a request with the one before it. Where the figures are ambiguous, more of the uncut
request is assumed to be cached, so that a saving is understated. A known coding agent would have replaced its
history with a summary whenever it grew too large, so those tokens are subtracted from its uncut requests.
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
    """The facts about one answered request, before it is compared with another."""

    usage: ReportedUsage
    moment: float
    model: str
    instructions: str
    tools: str
    rewording: str
    cut: str
    """The hash from `cut_of`. `instructions`, `tools` and `rewording` are hashes too."""
    overhead: int
    whole: int
    """The estimated tokens of the request as the client made it."""
    sent: int
    """The estimated tokens of what was sent. It equals `whole` if Cutline changed nothing."""
    extends: bool
    """Whether its history continues the last request's, with no edit."""
    cache_life: int
    window: int | None
    """The model's own window, whatever the policy says."""
    compacts_at: float = inf
    """The size at which the client would compact its history by itself."""
    compacted: int = 0
    """How many tokens it would have compacted away before this request."""


class Footprint(Struct, frozen=True, array_like=True):
    """What is kept of a request, to compare the next one with.

    It is stored as a JSON array, so new fields must go at the end.
    """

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
    """Return a hash of what a request hid and shortened, or an empty string if it was sent whole."""
    trim, hidden = stats.state.trim, (stats.hidden_turns, stats.hidden_steps, stats.compaction_id)
    if not any(hidden) and trim == _NO_TRIM:
        return ""
    return xxhash.xxh3_64_hexdigest(json.encode([trim, *hidden]))


def rewording_of(rewording: Rewording) -> str:
    """Return a hash of what the client has rewritten in its history, or an empty string if nothing."""
    if not rewording:
        return ""
    keys, dropped = [each.key.encode() for each in rewording.wordings], rewording.dropped.stop
    inserted = [b"%d%b" % (each.before, body) for each in rewording.inserts for body in each.bodies]
    return xxhash.xxh3_64_hexdigest(b"".join([*keys, *inserted, b"%d" % dropped if dropped else b""]))


def cache_life(api: Api, usage: ReportedUsage, has_marks: Callable[[], bool]) -> int:
    """Return how many seconds the provider should cache a prompt, or 0 if it shows no sign of a cache."""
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
    reason = _reason(now, before, head_was_cached=cached > 0.9 * head) if before else None
    caches = _caches(now, before, reason)
    withheld = _withheld(now, before, prompt)

    # `warm` is the cached part of the uncut prompt. The withheld tokens come after the instructions, so they
    # count as cached if the cache hit reached past the instructions.
    warm, cache_break = cached + withheld if cached > head + _BLOCK_TOKENS else cached, None
    if before and reason:
        lost, earlier = min(before.prompt, prompt) - cached, before.prompt + before.withheld
        if lost > _BLOCK_TOKENS and _was_cached(before, caches, before.prompt):
            cache_break = CacheBreak(reason, lost)
        caused_by_cutline = REASONS[reason][0] == "cut" and (withheld or before.withheld)
        if caused_by_cutline and _was_cached(before, caches, earlier):
            warm = earlier
        elif cached and not cache_break:
            warm = cached + withheld

    # If the history is now smaller than what was compacted away, the client has started it again.
    compacted = now.compacted if withheld and prompt + withheld - now.compacted > head else 0
    size, warm = prompt + withheld - compacted, max(warm - compacted, min(warm, round(head)))
    compaction = None
    if withheld and size > now.compacts_at:
        compaction = replace(_uncut(now, size, warm), completion=_AGENT_SUMMARY_TOKENS)
        # After compacting, the client sends its instructions, the summary and what is new since its last
        # request.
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
    """Return the prompt's size and its cached part.

    A provider that runs tools itself reports the sum over its rounds, so the size is capped at the last
    round's.
    """
    prompt = usage.prompt or 0
    if usage.context:
        prompt = min(prompt, max(usage.context - (usage.completion or 0), 1))
    return prompt, min(usage.cached or 0, prompt)


def _reason(now: Observation, before: Footprint, head_was_cached: bool) -> Reason:
    """Return the likely reason for a cache miss.

    A cut is blamed only if the cache would have hit without it.
    """
    pause = now.moment - before.moment
    if now.model != before.model:
        return "model"
    if before.cache_life and pause > before.cache_life and not _extends_cached(now, before):
        return "pause"
    # Instructions may hold a line that changes, and that the provider leaves out of its cache.
    same_head = head_was_cached or (now.tools, now.instructions) == (before.tools, before.instructions)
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
    """Tell whether the upstream caches prompts, or return None if that is not known yet.

    It does not if it has never reported a hit, although a large prompt was sent again.
    """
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
    """Estimate how many of the upstream's tokens Cutline left out of a request.

    The estimate builds on the previous one, so that noise in the scale is not multiplied by the size of the
    whole history.
    """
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
