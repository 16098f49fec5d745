"""Preparing a request again after the upstream refused its attachments or its bytes."""

from msgspec.structs import replace

from app import workload
from app.core.planning.carrying import OVERFLOW_RETRIES
from app.core.planning.plan import RefusedAttempt
from app.core.planning.state import Allowance
from app.dialects.base import Dialect
from app.dialects.requests import read_fields
from app.services.proxy.attempts import RetryState
from app.services.proxy.outage import prepare_attempt
from app.services.proxy.parse import ParsedRequest
from app.services.proxy.prepare import UpstreamRequest
from app.services.runtime import Runtime
from app.upstream.client import UpstreamError
from app.upstream.excess import excess_in

# No provider's limit is this low, so a smaller request that is refused with no figure has another fault.
_SMALLEST_BYTE_LIMIT = 64_000


async def lighten(
    runtime: Runtime,
    request: ParsedRequest,
    retry: RetryState,
    refused: UpstreamRequest,
    error: UpstreamError,
) -> UpstreamRequest | None:
    """Prepare a request without its old attachments. None: the error is another, or nothing can go."""
    excess = excess_in(error.status, error.complaint)
    if not excess or not refused.policy.auto_compact:
        return None
    sent = (await workload.run(lambda: _measures(request.dialect, refused.body)))[excess.of]
    # A figure is the limit only if the request passed it. The others are sizes, indexes or codes.
    stated = max((figure for figure in excess.figures if 0 < figure < 0.99 * sent), default=None)
    before = retry.allowance
    retry.allowance = replace(
        refused.stats.state.allowance or Allowance(), **{excess.of: stated or sent // 2}
    )
    lighter = await prepare_attempt(runtime, request, retry)
    if (
        lighter.stats.state.trim.stripped != refused.stats.state.trim.stripped
        and lighter.body != refused.body
    ):
        return lighter
    retry.allowance = before
    if excess.of != "bytes" or not (stated or sent > _SMALLEST_BYTE_LIMIT):
        return None
    for number in range(retry.refused.number + 1 if retry.refused else 0, OVERFLOW_RETRIES):
        retry.refused = RefusedAttempt(refused.tokens, None, number)
        lighter = await prepare_attempt(runtime, request, retry)
        if len(lighter.body) < len(refused.body):
            return lighter
    return None


def _measures(dialect: Dialect, body: bytes) -> dict[str, int]:
    """Measure a request as it was sent, by each field of an allowance."""
    messages = dialect.split_messages(read_fields(body).get(dialect.messages_field)) or []
    attached = [
        (sum([part.media for part in dialect.parse_encoded(each).parts]), len(each)) for each in messages
    ]
    largest = max((size for count, size in attached if count), default=0)
    return {"attachments": sum([count for count, _ in attached]), "bytes": len(body), "largest": largest}
