"""Reading a whole Responses reply."""

from app import jsontext
from app.core.tokens import ReportedUsage
from app.dialects import content
from app.dialects.base import Reply
from app.jsontext import Json


def responses_reply(body: Json) -> Reply:
    if body.get("error") or body.get("status") in ("failed", "cancelled"):
        return Reply()
    usage = body.get("usage")
    measured = ReportedUsage(
        content.count_at(usage, "input_tokens") or None,
        content.count_at(usage, "output_tokens"),
        content.count_at(usage, "input_tokens_details", "cached_tokens"),
        content.count_at(usage, "input_tokens_details", "cache_write_tokens"),
    )
    items = jsontext.objects_in(body.get("output"))
    # Reasoning that was cut off before its successor would make every later request invalid.
    while items and items[-1].get("type") == "reasoning":
        items.pop()
    if not items and "output" in body:
        items = [{"type": "message", "role": "assistant", "content": ""}]
    response_id = body["id"] if isinstance(body.get("id"), str) else None
    return Reply(items, measured, response_id, cut_off=body.get("status") == "incomplete")
