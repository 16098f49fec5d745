"""OpenTelemetry spans, named by version 0.1 of its GenAI conventions. They hold no message text.

Unless an exporter is set, the SDK is not imported, and each function here returns at once.
"""

import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.metadata import entry_points, version
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from app import logs
from app.core.tokens import ReportedUsage
from app.logs import log

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.trace import Span

Headers = list[tuple[bytes, bytes]]

_PROPAGATED = (b"traceparent", b"tracestate")
_OTLP_EXPORTERS = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}
_FROM_LOGS = {
    "request_id": "cutline.request_id",
    "key_id": "cutline.key_id",
    "workspace": "cutline.workspace",
    "agent": "cutline.agent",
    "conversation": "gen_ai.conversation.id",
}
_USAGE = {
    "prompt": "gen_ai.usage.input_tokens",
    "completion": "gen_ai.usage.output_tokens",
    "cached": "gen_ai.usage.cache_read.input_tokens",
    "cache_write": "gen_ai.usage.cache_write.input_tokens",
}
_CLOSE_SECONDS = 3

_provider: "TracerProvider | None" = None
_current: "ContextVar[Span | None]" = ContextVar("span", default=None)


def configure() -> None:
    """Start exporting if the `OTEL_` variables ask for it. A fault in them is logged, and stops nothing."""
    global _provider
    if not (names := _exporter_names()):
        return
    try:
        _provider = _exporting_to(names)
    except ImportError:
        log.warning("traces not exported", extra={"fields": {"cause": "The `otel` extra is not installed."}})
    except ValueError as error:
        log.warning("traces not exported", extra={"fields": {"cause": str(error)}})


def _exporter_names() -> list[str]:
    def setting(name: str) -> str:
        return os.getenv(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.getenv(f"OTEL_EXPORTER_OTLP_{name}", "")

    if os.getenv("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return []
    listed = os.getenv("OTEL_TRACES_EXPORTER") or ("otlp" if setting("ENDPOINT") else "none")
    protocol = setting("PROTOCOL").strip() or "http/protobuf"
    names = [name.strip().lower() for name in listed.split(",")]
    return [_OTLP_EXPORTERS.get(protocol, protocol) if it == "otlp" else it for it in names if it != "none"]


def _exporting_to(names: Iterable[str]) -> "TracerProvider":
    from opentelemetry.sdk.resources import SERVICE_NAME, SERVICE_VERSION, OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    own = Resource.create({SERVICE_NAME: "cutline", SERVICE_VERSION: version("cutline")})
    # It is not made the global provider, through which libraries would export paths and queries.
    provider = TracerProvider(resource=own.merge(OTELResourceDetector().detect()), shutdown_on_exit=False)
    for name in names:
        if not (found := entry_points(group="opentelemetry_traces_exporter", name=name)):
            raise ValueError(f"No exporter named {name} is installed.")
        provider.add_span_processor(BatchSpanProcessor(found[name].load()()))
    return provider


def close() -> None:
    """Export the last spans. A collector that does not answer must not hold up the shutdown."""
    if _provider:
        (thread := threading.Thread(target=_provider.shutdown, daemon=True)).start()
        thread.join(_CLOSE_SECONDS)


def is_on() -> bool:
    return _provider is not None


@contextmanager
def span(*, is_call: bool, headers: Headers | None = None) -> Iterator[None]:
    """Open a span. Its parent is the `traceparent` in `headers`, or the current span if `headers` is None."""
    if not _provider:
        yield
        return
    from opentelemetry.trace import INVALID_SPAN, SpanKind, set_span_in_context
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    if headers is None:
        parent = set_span_in_context(_current.get() or INVALID_SPAN)
    else:
        carrier = {name.decode(): value.decode("latin-1") for name, value in headers if name in _PROPAGATED}
        parent = TraceContextTextMapPropagator().extract(carrier)
    kind = SpanKind.CLIENT if is_call else SpanKind.SERVER
    opened = _provider.get_tracer("cutline").start_span("request", parent, kind)
    token = _current.set(opened)
    try:
        yield
    finally:
        _current.reset(token)
        opened.set_attributes(
            {_FROM_LOGS[it]: str(logs.noted()[it]) for it in _FROM_LOGS & logs.noted().keys()}
        )
        opened.end()


def with_context(headers: Headers) -> Headers:
    """Return headers for the upstream, in which the current span is the parent."""
    if not (current := _current.get()):
        return headers
    from opentelemetry.trace import set_span_in_context
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    carrier: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(carrier, set_span_in_context(current))
    own = [(name.encode(), value.encode()) for name, value in carrier.items()]
    return [header for header in headers if header[0] not in _PROPAGATED] + own


def note(attributes: dict[str, str | int | float | bool | None]) -> None:
    """Add the attributes that have a value to the current span."""
    if current := _current.get():
        current.set_attributes({name: value for name, value in attributes.items() if value is not None})


def note_route(method: str, route: str, status: int, *, is_call: bool) -> None:
    """Record a request's route and status on the current span.

    The span is named after the route, unless it is already named after a call to a model.
    """
    if current := _current.get():
        if "model" not in logs.noted():
            current.update_name(f"{method} {route}")
        note({"http.request.method": method, "http.route": route, "http.response.status_code": status})
        if status >= (400 if is_call else 500):
            note_error(str(status))


def note_call(operation: str, model: str, api: str | None, upstream_url: str, stream: bool | None) -> None:
    """Name the current span after a call to a model, and record the call's attributes."""
    if current := _current.get():
        url = urlsplit(upstream_url)
        current.update_name(f"{operation} {model}")
        note(
            {
                "gen_ai.operation.name": operation,
                # The conventions ask for the API's flavour, since a gateway hides who serves it.
                "gen_ai.provider.name": "anthropic" if api == "messages" else "openai",
                "gen_ai.request.model": model,
                "gen_ai.request.stream": stream,
                "server.address": url.hostname,
                "server.port": url.port or (443 if url.scheme == "https" else 80),
            }
        )


def note_reply(served_by: str, calls: Sequence[ReportedUsage]) -> None:
    """Add the model that answered, and the tokens that its calls reported."""
    note({"gen_ai.response.model": served_by or None})
    for field, name in _USAGE.items():
        if counts := [count for each in calls if (count := getattr(each, field)) is not None]:
            note({name: sum(counts)})


def note_error(kind: str) -> None:
    """Mark the current span as failed. An error's own message may quote text, so it is left out."""
    if current := _current.get():
        from opentelemetry.trace import StatusCode

        current.set_attribute("error.type", kind)
        current.set_status(StatusCode.ERROR)
