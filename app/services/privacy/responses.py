"""Redacting a response that is kept for an `Idempotency-Key`."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from app import jsontext
from app.dialects.decoding import decode_reply
from app.dialects.redacting import STRUCTURE, MessageRedactor
from app.jsontext import Json
from app.upstream.sse import EventSplitter, data_of


def redacted_response(redactor: MessageRedactor, body: bytes) -> bytes:
    """Redact a JSON body, or an event stream, in which the text may be spread over several events."""
    if not redactor.fingerprints:
        return body
    if reply := decode_reply(body):
        return jsontext.dumps(new) if (new := redactor.value(reply)) != reply else body
    splitter = EventSplitter()
    events = [*splitter.feed(body), splitter.rest()]
    values = [decode_reply(data_of(event)) or {} for event in events]
    pieces: dict[str, list[tuple[Json, str]]] = defaultdict(list)
    for holder, in_delta in _objects_in(values):
        for name, text in holder.items():
            if (
                isinstance(text, str)
                and name not in STRUCTURE
                and (name == "delta" or in_delta)
                and name != "name"
            ):
                pieces[name].append((holder, name))
    for places in pieces.values():
        texts = redactor.pieces([holder[name] for holder, name in places])
        for (holder, name), text in zip(places, texts, strict=True):
            holder[name] = text
    return b"".join([_rewritten(event, redactor.value(it)) for event, it in zip(events, values, strict=True)])


def _objects_in(value: Any, in_delta: bool = False) -> Iterator[tuple[Json, bool]]:
    """Yield each object in some JSON, and whether it is a part of a delta."""
    if isinstance(value, dict):
        yield value, in_delta
        for name, item in value.items():
            yield from _objects_in(item, in_delta or name == "delta")
    elif isinstance(value, list):
        for item in value:
            yield from _objects_in(item, in_delta)


def _rewritten(event: bytes, value: Json) -> bytes:
    if value == (decode_reply(data_of(event)) or {}):
        return event
    for holder, _ in _objects_in(value):
        if holder.get("logprobs"):
            holder["logprobs"] = None
    others = [line for line in event.splitlines() if line and not line.startswith(b"data:")]
    return b"\n".join([*others, b"data: " + jsontext.dumps(value), b"", b""])
