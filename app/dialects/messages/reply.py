"""Reading a whole Messages reply."""

from app.core.tokens import ReportedUsage
from app.dialects import content
from app.dialects.base import Reply
from app.jsontext import Json


def messages_reply(body: Json) -> Reply:
    if not isinstance(body.get("content"), list):
        return Reply()
    usage = body.get("usage")
    counts = [
        content.count_at(usage, f"{kind}input_tokens") for kind in ("", "cache_creation_", "cache_read_")
    ]
    measured = ReportedUsage(
        sum(filter(None, counts)) or None,
        content.count_at(usage, "output_tokens"),
        cached=counts[2],
        cache_write=counts[1],
        cache_write_hour=content.count_at(usage, "cache_creation", "ephemeral_1h_input_tokens"),
    )
    cut_off = body.get("stop_reason") in ("max_tokens", "refusal", "model_context_window_exceeded")
    return Reply([{"role": "assistant", "content": body["content"]}], measured, cut_off=cut_off)
