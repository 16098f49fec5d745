"""Reading the `usage` of a reply, which each API and some providers count in their own way."""

from typing import Any

from msgspec.structs import replace

from app.core.history.message import Api
from app.core.tokens import ReportedUsage
from app.dialects.content import count_at
from app.jsontext import Json, as_object, objects_in

_MESSAGE_ROUNDS = ("message", "fallback_message")
_TICKS_IN_A_DOLLAR = 10**10
_LARGEST_COST = 1_000_000


def reported(api: Api, usage: Any) -> ReportedUsage:
    """Read a `usage` object in an API's format into the token counts of the prompt and the reply."""
    if api == "messages":
        return replace(_anthropic(usage), context=_last_round(usage))
    prompt, completion = ("prompt", "completion") if api == "chat" else ("input", "output")
    details = as_object(usage).get(f"{prompt}_tokens_details")
    cached, written = count_at(details, "cached_tokens"), count_at(details, "cache_write_tokens")
    if cached is None:
        # DeepSeek, Moonshot and Mistral, in that order.
        cached = _first_count(usage, "prompt_cache_hit_tokens", "cached_tokens", "num_cached_tokens")
    return ReportedUsage(
        count_at(usage, f"{prompt}_tokens") or None,
        count_at(usage, f"{completion}_tokens"),
        cached,
        # LiteLLM passes on Anthropic's name for the writes.
        count_at(usage, "cache_creation_input_tokens") if written is None else written,
        count_at(details, "cache_write_tokens_details", "ttl_12h_tokens")
        or count_at(details, "cache_creation_token_details", "ephemeral_1h_input_tokens"),
    )


def billed_rounds(api: Api, usage: Json) -> list[tuple[str, ReportedUsage]]:
    """Return the tokens that each round of a call was billed for, with its model if it names one."""
    if api != "messages":
        return [("", _with_uncounted(reported(api, usage), usage))]
    # Anthropic's totals leave out its compactions and advisors, and each round has its own size tier.
    rounds, total = objects_in(usage.get("iterations")), _anthropic(usage)
    in_total = [_anthropic(each).prompt or 0 for each in rounds if each.get("type") in _MESSAGE_ROUNDS]
    if rounds and sum(in_total) >= (total.prompt or 0):
        return [_round(each) for each in rounds]
    return [("", total), *(_round(each) for each in rounds if each.get("type") not in _MESSAGE_ROUNDS)]


def stated_cost(usage: Json) -> tuple[float | None, bool]:
    """Return the dollars that a provider says a call cost, and whether that is the whole bill."""
    # This is xAI's field. Azure passes it on as 0, and bills at its own prices.
    if ticks := _number(usage.get("cost_in_usd_ticks"), _LARGEST_COST * _TICKS_IN_A_DOLLAR):
        return ticks / _TICKS_IN_A_DOLLAR, True
    cost = usage.get("cost", usage.get("estimated_cost"))  # OpenRouter, DeepInfra
    if isinstance(cost, dict):
        cost = cost.get("total_cost") if cost.get("currency", "USD") == "USD" else None  # Perplexity
    if (dollars := _number(cost)) is None or not usage.get("is_byok"):
        return dollars, dollars is not None
    # With the user's own provider key, OpenRouter's cost is only its fee.
    providers = _number(as_object(usage.get("cost_details")).get("upstream_inference_cost"))
    return dollars + (providers or 0), bool(providers)


def _anthropic(usage: Any) -> ReportedUsage:
    plain, written, cached = (
        count_at(usage, f"{kind}input_tokens") for kind in ("", "cache_creation_", "cache_read_")
    )
    return ReportedUsage(
        (plain or 0) + (written or 0) + (cached or 0) or None,
        count_at(usage, "output_tokens"),
        cached,
        written,
        count_at(usage, "cache_creation", "ephemeral_1h_input_tokens"),
    )


def _last_round(usage: Any) -> int | None:
    """Return the size of the last of several rounds, with its reply. The top-level usage is their sum."""
    iterations = objects_in(as_object(usage).get("iterations"))
    rounds = [each for each in iterations if each.get("type") in _MESSAGE_ROUNDS]
    if len(iterations) < 2 or not rounds:
        return None
    last = _anthropic(rounds[-1])
    return (last.prompt or 0) + (last.completion or 0) or None


def _with_uncounted(counted: ReportedUsage, usage: Json) -> ReportedUsage:
    """Add the tokens that a provider counts beside the prompt and the completion, or only in the total."""
    if counted.prompt is None or counted.completion is None:
        return counted
    total = count_at(usage, "total_tokens")
    uncounted = max((total or 0) - counted.prompt - counted.completion, 0)
    reasoning = count_at(usage, "completion_tokens_details", "reasoning_tokens") or 0
    cached = count_at(usage, "cache_read_input_tokens") or counted.cached or 0
    in_cache = cached + (counted.cache_write or 0)
    # Some gateways report the prompt as Anthropic does, without its part in the cache.
    if uncounted == in_cache and uncounted not in (0, reasoning):
        return replace(counted, prompt=counted.prompt + in_cache, cached=cached)
    if total is None and reasoning > counted.completion:
        uncounted = reasoning
    counted = replace(counted, completion=counted.completion + uncounted)
    prompt = counted.prompt or 0
    return replace(counted, prompt=prompt + in_cache, cached=cached) if cached > prompt else counted


def _first_count(usage: Any, *names: str) -> int | None:
    return next((count for name in names if (count := count_at(usage, name)) is not None), None)


def _number(value: Any, most: float = _LARGEST_COST) -> float | None:
    return value if type(value) in (int, float) and 0 <= value <= most else None


def _round(iteration: Json) -> tuple[str, ReportedUsage]:
    model = iteration.get("model")
    return model if isinstance(model, str) and model.isprintable() else "", _anthropic(iteration)
