"""Reading a whole Chat Completions reply."""

from typing import Any

from app import jsontext
from app.core.tokens import ReportedUsage
from app.dialects.base import Reply
from app.dialects.content import count_at
from app.jsontext import Json


def chat_reply(body: Json) -> Reply:
    choice = next(iter(jsontext.objects_in(body.get("choices"))), {})
    failed = body.get("error") or choice.get("error") or choice.get("finish_reason") == "error"
    if failed or not isinstance(choice.get("message"), dict):
        return Reply()
    return reply_from(choice["message"], choice.get("finish_reason"), body.get("usage"))


def reply_from(message: Json, finish_reason: Any, usage: Any) -> Reply:
    cached = count_at(usage, "prompt_tokens_details", "cached_tokens")
    measured = ReportedUsage(
        count_at(usage, "prompt_tokens") or None,
        count_at(usage, "completion_tokens"),
        count_at(usage, "prompt_cache_hit_tokens") if cached is None else cached,
        count_at(usage, "prompt_tokens_details", "cache_write_tokens"),
    )
    cut_off = finish_reason in ("length", "content_filter", "model_length")
    # Upstreams refuse a null content that no call stands beside, when it is sent back.
    blank = message.get("content") is None and not (message.get("tool_calls") or message.get("function_call"))
    stored = {**message, "role": "assistant", **({"content": ""} if blank else {})}
    return Reply([stored], measured, cut_off=cut_off)
