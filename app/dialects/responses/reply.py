"""Reading a whole Responses reply."""

from app import jsontext
from app.dialects.base import Reply
from app.dialects.usage import reported
from app.jsontext import Json


def responses_reply(body: Json) -> Reply:
    if body.get("error") or body.get("status") in ("failed", "cancelled"):
        return Reply()
    measured = reported("responses", body.get("usage"))
    items = jsontext.objects_in(body.get("output"))
    # Reasoning that was cut off before its successor would make every later request invalid.
    while items and items[-1].get("type") == "reasoning":
        items.pop()
    if not items and "output" in body:
        items = [{"type": "message", "role": "assistant", "content": ""}]
    response_id = body["id"] if isinstance(body.get("id"), str) else None
    return Reply(items, measured, response_id, cut_off=body.get("status") == "incomplete")
