"""The limits on a request's size. Each is checked before the memory that it guards is spent."""

import asyncio
import re
from collections.abc import Mapping

from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope

from app import lanes
from app.api.encodings import decompressed, encoding_in
from app.errors import HeadersTooLarge, Invalid, SlowRequest, TooLarge
from app.services.memory import MemoryReservation
from app.settings import Settings

MOST_HEADER_BYTES = 128 * 1024
_SILENT_SECONDS = 60
# A decoded JSON value takes about fifty bytes of memory, however short its text is.
_VALUES_PER_MESSAGE = 20
_FEWEST_MESSAGES = 200_000
_HARMLESS_BYTES = 2 * 1024 * 1024
_PIECE_BYTES = 64 * 1024
_NOT_SEPARATORS = bytes(set(range(256)) - set(b",[{"))
_BRACKET = re.compile(rb"([][{}])")


def headers_too_large() -> HeadersTooLarge:
    return HeadersTooLarge(
        f"The request's address and headers are over the limit of {MOST_HEADER_BYTES} bytes."
    )


def check_headers(scope: Scope) -> None:
    size = sum([len(name) + len(value) + len(b": \r\n") for name, value in scope["headers"]])
    if size + len(scope["raw_path"]) + len(scope["query_string"]) > MOST_HEADER_BYTES:
        raise headers_too_large()


async def read_body(
    receive: Receive, headers: Mapping[bytes, bytes], settings: Settings, memory: MemoryReservation
) -> bytes:
    """Read and decompress a body, and reserve memory for it.

    Only bytes that have arrived are reserved, so a large `Content-Length` alone blocks no other request.
    """
    encoding = encoding_in(headers.get(b"content-encoding", b""))
    declared = int(headers.get(b"content-length", 0))
    _check_size(declared, settings)
    memory.require_room(declared)
    chunks, size, more = [], 0, True
    while more:
        message = await _next_piece(receive)
        chunk, more = message["body"], message.get("more_body", False)
        size += len(chunk)
        _reserve(len(chunk), size, settings, memory)
        chunks.append(chunk)
    body = b"".join(chunks)
    return await _decompress(body, encoding, settings, memory) if encoding and body else body


async def _decompress(body: bytes, encoding: str, settings: Settings, memory: MemoryReservation) -> bytes:
    pieces, chunks, size = decompressed(body, encoding), [], 0
    lane = lanes.CHAT if len(body) <= _HARMLESS_BYTES else lanes.LARGE_CHAT
    while chunk := await lane.run(lambda: next(pieces, b"")):
        size += len(chunk)
        _reserve(len(chunk), size, settings, memory)
        chunks.append(chunk)
    return b"".join(chunks)


def _reserve(added: int, total: int, settings: Settings, memory: MemoryReservation) -> None:
    _check_size(total, settings)
    memory.require_room(added)
    memory.add(added)


async def _next_piece(receive: Receive) -> Message:
    try:
        async with asyncio.timeout(_SILENT_SECONDS):
            message = await receive()
    except TimeoutError:
        raise SlowRequest(f"No part of the request body came for {_SILENT_SECONDS} seconds.") from None
    if message["type"] == "http.disconnect":
        raise ClientDisconnect
    return message


def _check_size(size: int, settings: Settings) -> None:
    for limit, name in ((settings.max_body_bytes, "BODY"), (settings.max_held_bytes, "HELD")):
        if size > limit:
            raise TooLarge(f"The request body is over the limit of {limit} bytes (CUTLINE_MAX_{name}_BYTES).")


async def check_values(body: bytes, most_messages: int) -> None:
    """Refuse a JSON body with far more values than its messages could have, without decoding it."""

    def count() -> None:
        counter, starts = ValueCounter(most_messages), range(0, len(body), _PIECE_BYTES)
        # This rough count includes commas inside strings. It is quick, and only huge bodies need the exact
        # one.
        rough = sum([len(body[at : at + _PIECE_BYTES].translate(None, _NOT_SEPARATORS)) for at in starts])
        for at in starts if rough > counter.most_in_one else ():
            counter.feed(body[at : at + _PIECE_BYTES])

    # A form with a file starts with its boundary, and is never decoded as JSON.
    if len(body) > _HARMLESS_BYTES and not body.startswith(b"--"):
        await lanes.LARGE_CHAT.run(count)


class ValueCounter:
    """Counts the values in a JSON text that is fed in pieces, and raises Invalid if there are too many.

    It does not check that the text is well formed.
    """

    def __init__(self, most_messages: int) -> None:
        self._most_messages = most_messages
        # A list that is only somewhat too long is left to the parser, whose error can name the field.
        self.most_in_one = 2 * max(most_messages, _FEWEST_MESSAGES)
        self._most = _VALUES_PER_MESSAGE * max(most_messages, _FEWEST_MESSAGES)
        self._total = 0
        self._open = [0]
        """The commas so far in each list or object that has not ended."""
        self._in_string = False
        self._backslash = b""

    def feed(self, piece: bytes) -> None:
        for token in _BRACKET.split(self._outside_strings(piece)):
            if token in (b"[", b"{"):
                self._open.append(0)
                self._total += 1
            elif token in (b"]", b"}"):
                del self._open[max(len(self._open) - 1, 1) :]
            elif commas := token.count(b","):
                self._total += commas
                self._open[-1] += commas
                if self._open[-1] > self.most_in_one:
                    limit = f"the limit for messages is {self._most_messages} (CUTLINE_MAX_MESSAGES)"
                    raise Invalid("body", f"holds a list or object of over {self.most_in_one} items; {limit}")
        if self._total > self._most:
            raise Invalid(
                "body", f"holds over {self._most} values, a limit that grows with CUTLINE_MAX_MESSAGES"
            )

    def _outside_strings(self, piece: bytes) -> bytes:
        """Return the bytes of a piece that are outside JSON strings. A string or escape may span pieces."""
        plain = (self._backslash + piece).replace(b"\\\\", b"__").replace(b'\\"', b"__")
        self._backslash = b"\\" if plain.endswith(b"\\") else b""
        parts = plain.split(b'"')
        outside = b"".join(parts[self._in_string :: 2])
        self._in_string ^= len(parts) % 2 == 0
        return outside
