"""Decompressing a request's body."""

import gzip
import io
import sys
import zlib
from collections.abc import Callable, Iterator

from app.errors import BadRequest, UnsupportedEncoding

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_PIECE_BYTES = 1024 * 1024
_READERS: dict[str, Callable[[io.BytesIO], io.BufferedIOBase]] = {
    "gzip": gzip.open,
    "x-gzip": gzip.open,
    "zstd": zstd.open,
}


def encoding_in(header: bytes) -> str | None:
    """Return the compression that a `Content-Encoding` names, if any."""
    name = header.decode("latin-1").strip().lower()
    if name in ("", "identity"):
        return None
    if name not in _READERS:
        raise UnsupportedEncoding("Send the body uncompressed, or in gzip or zstd.", param="Content-Encoding")
    return name


def decompressed(body: bytes, encoding: str) -> Iterator[bytes]:
    """Yield a body in small pieces, so that the caller can stop one that grows too large."""
    try:
        with _READERS[encoding](io.BytesIO(body)) as reader:
            while piece := reader.read(_PIECE_BYTES):
                yield piece
    except (OSError, EOFError, zlib.error, zstd.ZstdError):
        raise BadRequest(f"The body is not valid {encoding}.", param="Content-Encoding") from None
