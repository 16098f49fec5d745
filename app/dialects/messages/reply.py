"""Reading a whole Messages reply."""

from typing import Any

from app import jsontext
from app.core.tokens import ReportedUsage
from app.dialects import content
from app.dialects.base import Reply
from app.jsontext import Json


def messages_reply(body: Json) -> Reply:
    if not isinstance(body.get("content"), list):
        return Reply()
    usage = body.get("usage")
    counts = _prompt_counts(usage)
    measured = ReportedUsage(
        sum(filter(None, counts)) or None,
        content.count_at(usage, "output_tokens"),
        cached=counts[2],
        cache_write=counts[1],
        cache_write_hour=content.count_at(usage, "cache_creation", "ephemeral_1h_input_tokens"),
        context=_last_round(usage),
    )
    cut_off = body.get("stop_reason") in ("max_tokens", "refusal", "model_context_window_exceeded")
    return Reply([{"role": "assistant", "content": body["content"]}], measured, cut_off=cut_off)


def _prompt_counts(usage: Any) -> list[int | None]:
    return [content.count_at(usage, f"{kind}input_tokens") for kind in ("", "cache_creation_", "cache_read_")]


def _last_round(usage: Any) -> int | None:
    """Measure the context that the last of several rounds left. The usage around them is their sum."""
    iterations = jsontext.objects_in(jsontext.as_object(usage).get("iterations"))
    rounds = [each for each in iterations if each.get("type") in ("message", "fallback_message")]
    if len(iterations) < 2 or not rounds:
        return None
    return (
        sum(filter(None, [*_prompt_counts(rounds[-1]), content.count_at(rounds[-1], "output_tokens")]))
        or None
    )
