"""Preparing a request again after the upstream refused its attachments or its bytes."""

from app.services.proxy.attempts import RetryState
from app.services.proxy.parse import ParsedRequest
from app.services.proxy.prepare import UpstreamRequest
from app.services.runtime import Runtime
from app.upstream.client import UpstreamError


async def lighten(
    runtime: Runtime,
    request: ParsedRequest,
    retry: RetryState,
    refused: UpstreamRequest,
    error: UpstreamError,
) -> UpstreamRequest | None:
    """Prepare a request without its old attachments. None: the error is another, or nothing can go."""
    return None
