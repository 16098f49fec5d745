"""OpenTelemetry spans, as a collector receives them over OTLP."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.privacy.words import secret
from tests.support.checks import ok
from tests.support.environment import LOOPBACK
from tests.support.replies import Error, Say, Tokens

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
TRACED = {"traceparent": f"00-{TRACE}-{PARENT}-01"}


@contextmanager
def collector():
    """Yield an OTLP endpoint, and the list of the bodies that it gets."""
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["content-length"])))
            self.send_response(200)
            self.send_header("content-length", "0")
            self.end_headers()

    with ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://{LOOPBACK}:{server.server_port}", bodies
        server.shutdown()


def spans_in(bodies):
    resources = [
        each for body in bodies for each in ExportTraceServiceRequest.FromString(body).resource_spans
    ]
    assert {attributes(each.resource)["service.name"] for each in resources} == {"cutline"}
    return [span for each in resources for scope in each.scope_spans for span in scope.spans]


def attributes(holder):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in holder.attributes}


def test_requests_and_summaries_are_spans_under_the_callers_trace(start_server, converse, summarizer):
    word = secret()
    with collector() as (url, bodies):
        server = start_server(env={"OTEL_EXPORTER_OTLP_ENDPOINT": url})
        chat = converse(server=server, instructions=word, body={"user": word})
        chat.summarize_with(summarizer)
        chat.talk(2, word)
        ok(server.http.post(f"{chat.path}/compact", json={"wait": True, "focus": word}, headers=TRACED))
        chat.headers, chat.stream = TRACED, True
        sent = chat.say(word, reply=Say(word, usage=Tokens(50, 7, 20))).sent
        chat.model.script(Error(400, word))
        chat.post()
        chat.get("/messages", q=word)
        ok(server.http.delete(f"{chat.workspace_path}/users/{word}"))
        server.stop()

    assert word.encode() not in b"".join(bodies)
    traced = sorted(
        [it for it in spans_in(bodies) if it.trace_id.hex() == TRACE], key=lambda it: it.start_time_unix_nano
    )
    compact, summary, answered, refused = traced
    assert {each.parent_span_id.hex() for each in (compact, answered, refused)} == {PARENT}
    assert (summary.name, summary.parent_span_id) == (f"chat {summarizer.name}", compact.span_id)
    assert attributes(summary)["gen_ai.usage.input_tokens"] == summarizer.last.usage.prompt
    assert sent.headers["traceparent"] == f"00-{TRACE}-{answered.span_id.hex()}-01"
    assert answered.name == f"chat {chat.model.name}"
    expected = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": chat.model.name,
        "gen_ai.request.stream": True,
        "gen_ai.conversation.id": chat.id,
        "gen_ai.conversation.compacted": True,
        "gen_ai.usage.input_tokens": 50,
        "gen_ai.usage.output_tokens": 7,
        "gen_ai.usage.cache_read.input_tokens": 20,
        "cutline.hidden_turns": 2,
        "cutline.workspace": chat.workspace,
    }
    assert attributes(answered).items() >= expected.items()
    assert attributes(refused)["error.type"] == "400"


@pytest.mark.parametrize(
    ("variables", "warning"),
    [
        ({"OTEL_SDK_DISABLED": "true"}, ""),
        ({"OTEL_TRACES_EXPORTER": "none"}, ""),
        ({"OTEL_TRACES_EXPORTER": "typo"}, "typo"),
    ],
)
def test_nothing_is_exported_unless_an_exporter_is_set(start_server, converse, variables, warning):
    with collector() as (url, bodies):
        server = start_server(env={"OTEL_EXPORTER_OTLP_ENDPOINT": url} | variables)
        assert (
            converse(server=server, headers=TRACED).say().sent.headers["traceparent"] == TRACED["traceparent"]
        )
        server.stop()
    assert bodies == []
    assert ("traces not exported" in server.logs, warning in server.logs) == (bool(warning), True)
