"""Credentials reach no log, metric or database, and message text no log or metric."""

import json
from pathlib import Path

from tests.operation.keys import ADMIN_KEY, UPSTREAM_KEY, bearer, issue_key
from tests.support.checks import failure, ok
from tests.support.environment import eventually
from tests.support.marks import on_both_databases
from tests.support.replies import Error, Reset
from tests.support.wire import WIRES

TEXT = "confidential"
CALLER_KEY = "key-of-the-caller"


def exercise(converse, server, summarizer, headers):
    """Pass `TEXT` through everything that carries it, failures included, since those are what gets logged."""
    for api in WIRES:
        chat = converse(api, server=server, id=api, headers=headers, instructions=TEXT, stream=True)
        chat.summarize_with(summarizer)
        chat.say(TEXT, calls=1, output=TEXT, reply=TEXT)
        chat.model.script(Error(400, f"Cannot answer {TEXT}"), Reset(), Reset(after=2, reply=TEXT))
        assert [chat.post([chat.question(TEXT)]).status_code for _ in range(3)] == [400, 502, 200]
        assert chat.post([TEXT]).status_code == 422

        summarizer.script(f"A summary: {TEXT}")
        assert chat.compact(focus=TEXT)["status"] == "done"
        ok(chat.rest("PATCH", "/summary", {"text": TEXT}))
        assert chat.messages(q=TEXT)

    # Providers quote the request, and the key, in their errors.
    summarizer.default = lambda request: Error(401, f"{TEXT}: {request.headers.get('authorization')}")
    chat = converse(server=server, id="failing", headers=headers)
    chat.say(TEXT)
    chat.rest("POST", "/compact")
    eventually(lambda: chat.get("/compactions")["data"][0]["error"], "the summary to fail")
    failure(server.http.post("/v1/chat/completions", content=f'{{"messages": "{TEXT}', headers=headers), 400)


def observable(server):
    metrics = server.http.get("/metrics")
    assert metrics.status_code == 200
    server.stop()
    return server.logs + metrics.text


def database_contents(request, server):
    url = server.settings["database_url"]
    if url.startswith("postgres"):
        return request.getfixturevalue("postgres").dump(url).encode()
    file = Path(url.removeprefix("sqlite:///"))
    return b"".join(part.read_bytes() for part in file.parent.glob(f"{file.name}*"))


def leaks(contents, secrets):
    """A dump of PostgreSQL shows binary columns in hexadecimal."""
    return [s for s in secrets if s.encode() in contents or s.encode().hex().encode() in contents]


@on_both_databases
def test_keys_and_text_stay_private(request, start_server, converse, summarizer, workspace):
    server = start_server(admin_key=ADMIN_KEY, upstream_api_key=UPSTREAM_KEY, log_level="debug")
    issued = issue_key(server, workspace)
    exercise(converse, server, summarizer, bearer(issued))
    failure(server.http.get("/v1/models", headers={"authorization": f"Bearer {CALLER_KEY}"}), 401)

    secrets = [ADMIN_KEY, UPSTREAM_KEY, CALLER_KEY, issued["key"], TEXT]
    assert leaks(observable(server).encode(), secrets) == []
    assert leaks(database_contents(request, server), secrets) == [TEXT]


def test_a_credential_that_is_passed_on_is_kept_nowhere(request, start_server, converse, summarizer):
    server = start_server(log_level="debug")
    exercise(converse, server, summarizer, {"authorization": f"Bearer {CALLER_KEY}"})

    assert all(CALLER_KEY in str(list(sent.headers.values())) for sent in summarizer.requests)
    assert leaks(observable(server).encode(), [CALLER_KEY, TEXT]) == []
    assert leaks(database_contents(request, server), [CALLER_KEY, TEXT]) == [TEXT]


def test_a_request_is_found_in_the_log_by_the_id_in_its_reply(converse):
    chat = converse()
    replies = [chat.say().response, chat.rest("POST", "/undo")]

    for reply in replies:
        request_id = reply.headers["x-cutline-request-id"]
        eventually(lambda request_id=request_id: request_id in chat.server.logs, "the log line")
        [line] = [json.loads(line) for line in chat.server.logs.splitlines() if request_id in line]
        assert (line["request_id"], line["status"]) == (request_id, reply.status_code)
