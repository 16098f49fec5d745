"""Uvicorn's HTTP protocol, with a limit on the size of headers.

Uvicorn's parser has no such limit, and it buffers headers before Cutline can check a key.
"""

import asyncio
from urllib.parse import unquote

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from app.api.errors import error_response
from app.api.limits import MOST_HEADER_BYTES, headers_too_large

# Closing at once would reset the connection of a client that is still sending, before it reads the answer.
_LINGER_SECONDS = 1
_LONGEST_PARSED_URL = 2**16 - 1


class BoundedProtocol(HttpToolsProtocol):
    """Answers 431 once a request's address and headers exceed `MOST_HEADER_BYTES`."""

    url = b""
    _unparsed = 0
    """How many bytes have arrived since the parser last completed a request's headers or a piece of body."""

    def data_received(self, data: bytes) -> None:
        if self._unparsed > MOST_HEADER_BYTES:
            return
        self._unparsed += len(data)
        super().data_received(data)
        if self._unparsed > MOST_HEADER_BYTES and not self.transport.is_closing():
            self._refuse()

    def on_headers_complete(self) -> None:
        self._unparsed = 0
        if len(self.url) <= _LONGEST_PARSED_URL:
            return super().on_headers_complete()
        # The URL parser refuses a URL this long, so it is given "/" instead. The request starts in a later
        # task, so the real path can still be put in its scope.
        (path, _, query), self.url = self.url.partition(b"?"), b"/"
        super().on_headers_complete()
        self.scope.update({"path": unquote(path.decode("latin-1")), "raw_path": path, "query_string": query})
        return None

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        super().on_body(body)

    def _refuse(self) -> None:
        if self.cycle and not self.cycle.response_complete:
            # The excess is in the trailers of an unanswered request, or in a pipelined request behind it, so
            # no response can be sent for it now.
            return self.transport.abort()
        path = self.url[:1000].partition(b"?")[0].decode("latin-1")
        response = error_response(path, headers_too_large(), {"connection": "close"})
        head = b"".join([b"%b: %b\r\n" % header for header in response.raw_headers])
        self.transport.write(
            b"HTTP/1.1 431 Request Header Fields Too Large\r\n%b\r\n%b" % (head, bytes(response.body))
        )
        asyncio.get_running_loop().call_later(_LINGER_SECONDS, self.transport.close)
        return None

    def _unsupported_upgrade_warning(self) -> None:
        """Keep uvicorn from advising a WebSocket library. The route tells the client that there is none."""
