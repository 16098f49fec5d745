"""Redacting a response that is kept for an `Idempotency-Key`."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from app import jsontext
from app.dialects.decoding import decode_reply
from app.dialects.redacting import STRUCTURE, MessageRedactor
from app.jsontext import Json
from app.upstream.sse import EventSplitter, data_of

_INDEXES = ("index", "output_index", "content_index", "summary_index")


def redacted_response(redactor: MessageRedactor, body: bytes) -> bytes:
    """Redact a JSON body or an event stream.

    In a stream, the text may be split across deltas, so each block's deltas are joined before redacting. If
    the block changes, its first delta gets the whole redacted text, and the others become empty.
    """
    if not redactor.fingerprints:
        return body
    if reply := decode_reply(body):
        return jsontext.dumps(new) if (new := redactor.value(reply)) != reply else body
    splitter = EventSplitter()
    events = [*splitter.feed(body), splitter.rest()]
    values = [decode_reply(data_of(event)) or {} for event in events]
    deltas: dict[tuple[str, str], list[Json]] = defaultdict(list)
    for value in values:
        for holder, place, in_delta in _objects_in(value, str(value.get("type"))):
            for name, text in holder.items():
                if (
                    isinstance(text, str)
                    and (in_delta or name == "delta")
                    and name not in (*STRUCTURE, "name")
                ):
                    deltas[place, name].append(holder)
    for (place, name), holders in deltas.items():
        whole = "".join([holder[name] for holder in holders])
        is_arguments = name in ("arguments", "partial_json") or "arguments" in place
        if (redacted := redactor.value(whole, "arguments" if is_arguments else name)) != whole:
            for holder in holders:
                holder[name], redacted = redacted, ""
    return b"".join([_rewritten(event, redactor.value(it)) for event, it in zip(events, values, strict=True)])


def _objects_in(value: Any, place: str = "", in_delta: bool = False) -> Iterator[tuple[Json, str, bool]]:
    """Yield each object in an event, a name for the block that it adds to, and whether it is a delta."""
    if isinstance(value, dict):
        place += "".join([f" {value[name]}" for name in _INDEXES if name in value])
        yield value, place, in_delta
        for name, item in value.items():
            yield from _objects_in(item, place, in_delta or name == "delta")
    elif isinstance(value, list):
        for item in value:
            yield from _objects_in(item, place, in_delta)


def _rewritten(event: bytes, value: Json) -> bytes:
    """Return an event with its data replaced, if that has changed.

    Log probabilities are dropped from a changed event, because their tokens spell out the original text.
    """
    if value == (decode_reply(data_of(event)) or {}):
        return event
    for holder, *_ in _objects_in(value):
        if holder.get("logprobs"):
            holder["logprobs"] = None
    others = [line for line in event.splitlines() if line and not line.startswith(b"data:")]
    return b"\n".join([*others, b"data: " + jsontext.dumps(value), b"", b""])
