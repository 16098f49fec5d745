"""Reading a whole Messages reply."""

from app.dialects.base import Reply
from app.dialects.usage import reported
from app.jsontext import Json


def messages_reply(body: Json) -> Reply:
    if not isinstance(body.get("content"), list):
        return Reply()
    cut_off = body.get("stop_reason") in ("max_tokens", "refusal", "model_context_window_exceeded")
    message = {"role": "assistant", "content": body["content"]}
    return Reply([message], reported("messages", body.get("usage")), cut_off=cut_off)
