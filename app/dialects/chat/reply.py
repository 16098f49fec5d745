"""Reading a whole Chat Completions reply."""

from typing import Any

from app import jsontext
from app.dialects.base import Reply
from app.dialects.usage import reported
from app.jsontext import Json


def chat_reply(body: Json) -> Reply:
    choice = next(iter(jsontext.objects_in(body.get("choices"))), {})
    failed = body.get("error") or choice.get("error") or choice.get("finish_reason") == "error"
    if failed or not isinstance(choice.get("message"), dict):
        return Reply()
    return reply_from(choice["message"], choice.get("finish_reason"), body.get("usage"))


def reply_from(message: Json, finish_reason: Any, usage: Any) -> Reply:
    """Build a reply from an assistant message, which may have been assembled from a stream."""
    cut_off = finish_reason in ("length", "content_filter", "model_length")
    # The message will be sent back later, and upstreams refuse a null content unless there is a call.
    blank = message.get("content") is None and not (message.get("tool_calls") or message.get("function_call"))
    stored = {**message, "role": "assistant", **({"content": ""} if blank else {})}
    return Reply([stored], reported("chat", usage), cut_off=cut_off)
