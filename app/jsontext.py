"""Encoding, decoding and splitting JSON without changing its content.

msgspec is fast and can split a document without decoding it, but it refuses lone surrogate escapes. JSON
allows them and JavaScript clients send them whenever they cut a string inside an emoji, so those documents go
through the standard library.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any, NoReturn

import msgspec

from app.errors import BadRequest, Invalid

DEEPEST_NESTING = 128

Json = dict[str, Any]
Encoded = bytes | msgspec.Raw

_SPACE, _WIDEST_GAP = b" \t\r\n", 16
_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ARRAY = msgspec.json.Decoder(list[msgspec.Raw])


def loads(data: Encoded) -> Any:
    """Decode JSON. Raises ValueError for malformed text, and RecursionError for text nested too deeply."""
    try:
        return msgspec.json.decode(data)
    except ValueError:
        return json.loads(bytes(data), parse_constant=_refuse, parse_float=_finite)


@contextmanager
def reading_json() -> Iterator[None]:
    """Turn errors from decoding a caller's JSON inside this block into API errors that name the cause."""
    try:
        yield
    except RecursionError:
        raise Invalid("body", f"is nested more than {DEEPEST_NESTING} levels deep") from None
    except ValueError as error:
        raise BadRequest(f"The request body is not valid JSON: {error}", code="invalid_json") from None


def dumps(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return json.dumps(value, separators=(",", ":"), default=_plain).encode()


def loads_object(data: Encoded) -> Json:
    """Decode an object that an upstream or a model wrote. Anything else becomes an empty object."""
    try:
        return as_object(loads(data))
    except (ValueError, RecursionError):
        return {}


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def objects_in(value: Any) -> list[Json]:
    """Return the objects in a decoded array, or nothing if the value is not an array."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def is_string(data: Encoded) -> bool:
    return bytes(memoryview(data)[:1]) == b'"'


def split_object(data: Encoded) -> dict[str, Encoded] | None:
    """Return an object's members, still encoded, or None if the document is not an object."""
    try:
        return dict(_OBJECT.decode(data))
    except ValueError:
        value = loads(data)
        return {name: dumps(item) for name, item in value.items()} if isinstance(value, dict) else None


def split_with_items(data: bytes, name: str) -> tuple[dict[str, Encoded], list[Encoded]] | None:
    """Return an object's members and the items of its array `name`, scanning the array only once.

    This is a fast path for a body that is mostly one array. It returns None if it does not apply, and the
    caller must then use `split_object` and `split_array`.
    """
    try:
        items: list[Encoded] = _array_member(name).decode(data).items
        start, stop = data.index(items[0]), data.rindex(items[-1]) + len(items[-1])
        members: dict[str, Encoded] = dict(_OBJECT.decode(data[:start] + data[stop:]))
    except (ValueError, IndexError):
        return None
    # The first or last item's bytes may also occur elsewhere, so check that only the array's items were cut
    # out.
    gaps = stop - start - sum(map(len, items))
    if bytes(members.get(name, b"")).translate(None, _SPACE) != b"[]" or gaps > _WIDEST_GAP * len(items):
        return None
    members[name] = msgspec.Raw(memoryview(data)[data.rindex(b"[", 0, start) : data.index(b"]", stop) + 1])
    return members, items


@cache
def _array_member(name: str) -> msgspec.json.Decoder[Any]:
    fields = [("items", list[msgspec.Raw])]
    return msgspec.json.Decoder(msgspec.defstruct("Holder", fields, rename={"items": name}))


def split_array(data: Encoded) -> list[Encoded] | None:
    """Return an array's items, still encoded, or None if the document is not an array."""
    try:
        return list(_ARRAY.decode(data))
    except ValueError:
        value = loads(data)
        return [dumps(item) for item in value] if isinstance(value, list) else None


def join_object(members: Mapping[str, Encoded]) -> bytes:
    return b"{%b}" % b",".join([b"%b:%b" % (dumps(name), item) for name, item in members.items()])


def join_array(items: Iterable[Encoded]) -> bytes:
    return b"[%b]" % b",".join(items)


def utf8(text: str) -> bytes:
    """Encode text as UTF-8, allowing lone surrogates."""
    return text.encode("utf-8", "surrogatepass")


def _plain(value: Any) -> Any:
    return msgspec.to_builtins(value)


def _refuse(literal: str) -> NoReturn:
    raise ValueError(f"{literal} is not a JSON number")


def _finite(literal: str) -> float:
    number = float(literal)
    return number if abs(number) != float("inf") else _refuse(literal)
