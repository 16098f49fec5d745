"""Schemathesis finds no 5xx and no response that is off its schema."""

import json

import pytest

from app.core.policy import Policy
from tests.operation.keys import ADMIN_KEY, issue_key
from tests.operation.programs import run
from tests.support.checks import ok
from tests.support.environment import ROOT

DESCRIBED = json.loads((ROOT / "openapi/openapi.json").read_text())["paths"]
OPERATIONS = {
    (method.upper(), path): operation["operationId"]
    for path, methods in DESCRIBED.items()
    for method, operation in methods.items()
}
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
]
# These go last, since they erase what the others need: directly, or by a retention period.
ERASING = "erase_workspace|update_(global|workspace|agent)_policy"
WORKSPACE = "/api/v1/workspaces/real"


def prepare_conversation(http, id):
    """One with measured replies, a branch, a summary and a cut that can be undone. Returns a message's id."""
    path = f"{WORKSPACE}/conversations/{id}"
    history = [{"role": role, "content": "Hello"} for role in ["user", "assistant"] * 3]
    ok(http.put(path, json={"messages": history}))
    body = {"model": "demo", "messages": history[:-1]}
    ok(http.post("/w/real/a/default/v1/chat/completions", json=body, headers={"x-conversation-id": id}))
    # Every field is set here, so that what is fuzzed at the levels above does not reach it.
    policy = Policy(strategy="summarize", summarizer_model="demo").model_dump()
    ok(http.patch(f"{path}/policy", json=policy))
    assert ok(http.post(f"{path}/compact", json={"keep_turns": 2, "wait": True}))["status"] == "done"
    return ok(http.get(f"{path}/messages"))["data"][0]["id"]


def configuration(server):
    """Point the paths at things that exist. An operation that writes gets a conversation of its own."""
    message_id = prepare_conversation(server.http, "read")
    lines = ["[phases.coverage]", "unexpected-methods = []"]
    lines += ["[parameters]", '"path.workspace" = "real"', '"path.conversation_id" = "read"']
    lines += [f'"path.message_id" = "{message_id}"', f'"path.key_id" = "{issue_key(server, "real")["id"]}"']
    for (method, path), name in OPERATIONS.items():
        if method != "GET" and "{conversation_id}" in path:
            if name != "import_conversation":
                prepare_conversation(server.http, name)
            lines += ["[[operations]]", f'include-operation-id = "{name}"']
            lines += [f'parameters = {{ "path.conversation_id" = "{name}" }}']
    return "\n".join(lines)


# PostgreSQL refuses more than SQLite does: NUL in text, and numbers beyond a column's range.
@pytest.mark.parametrize("database", ["postgres"])
@pytest.mark.timeout(400)
def test_generated_requests_reach_every_operation_and_break_none(start_server, tmp_path):
    server = start_server(flags=["--demo"], admin_key=ADMIN_KEY, log_level="debug")
    (tmp_path / "schemathesis.toml").write_text(configuration(server))
    prepared = len(server.logs)

    for selection in ("--exclude-operation-id-regex", "--include-operation-id-regex"):
        run(
            *("schemathesis", "run", f"{server.url}/openapi.json", "--header", f"x-api-key:{ADMIN_KEY}"),
            *("--checks", ",".join(CHECKS), "--phases", "examples,coverage,fuzzing", "--max-examples", "3"),
            *(
                "--seed",
                "1",
                "--generation-database",
                "none",
                "--suppress-health-check",
                "all",
                "--no-shrink",
            ),
            *(selection, ERASING),
            cwd=tmp_path,
            env={"no_proxy": "127.0.0.1"},
        )

    server.stop()
    lines = [json.loads(line) for line in server.logs[prepared:].splitlines() if line.startswith("{")]
    succeeded = {(line["method"], line["route"]) for line in lines if line.get("status", 400) < 300}
    assert OPERATIONS.keys() - succeeded == set()
    assert [line for line in lines if line["level"] == "error"] == []
