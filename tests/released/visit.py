"""The calls whose answers are recorded, in order: first those that read, then those that write."""

import json
from urllib.parse import urlencode

from tests.released.stories import AGENT, WORKSPACE

W = f"/api/v1/workspaces/{WORKSPACE}"
READ = ("", "/messages", "/context", "/usage", "/compactions", "/exchanges", "/policy", "/export")
QUERIES = ("pear", "CAFE", "pruned", "100%", "梨の木", "harvest", "first row", "4471", "mulberry", "spring")
UNDONE = ("cleared", "compacted", "signed-thinking")
REPLANNED = ("dropped-turns", "cleared-outputs", "refused-once")
SENT_HEADERS = (
    *("anthropic-version", "x-workspace", "x-agent", "x-conversation-id"),
    *("x-claude-code-session-id", "x-claude-code-agent-id"),
)


def steps(clients, keys):
    """Each step is a `check` that it belongs to, a `call`, and perhaps the `only` fields worth recording."""
    yield from _reading(clients)
    yield from _with_keys(keys)
    for name, chat in clients.items():
        asked = next_request(chat)
        yield {"check": f"next-request:{name}", "call": asked}
        yield step(f"next-request:{name}", "GET", f"{chat.path}/export", only=["message_ids", "branches"])
        if name in UNDONE:
            yield step(f"undo:{name}", "POST", f"{chat.path}/undo", {})
            yield step(f"undo:{name}", "GET", f"{chat.path}/context?include_messages=false")
            yield {"check": f"undo:{name}", "call": asked}
        if name.startswith(REPLANNED):
            # Without `keep_turns` in reach, this field changes nothing but the policy's fingerprint.
            yield step(f"new-policy:{name}", "PATCH", f"{chat.path}/policy", {"step_turns": 3}, only=[])
            yield step(f"new-policy:{name}", "GET", f"{chat.path}/context", only=["boundary"])
    yield from _adding()


def _reading(clients):
    for path in ("/api/v1/workspaces", f"{W}/agents", f"{W}/conversations"):
        yield step("lists", "GET", path)
    for scope in ("/api/v1", W, f"{W}/agents/{AGENT}"):
        yield step("policies", "GET", f"{scope}/policy")
    for query in QUERIES:
        for path in (f"{W}/conversations", f"{clients['media-chat'].path}/messages"):
            yield step("search", "GET", f"{path}?{urlencode({'q': query})}")
    for name, chat in clients.items():
        for route in READ:
            yield step(f"stored:{name}", "GET", chat.path + route)


def _with_keys(keys):
    yield step("keys", "GET", f"{W}/keys")
    for key in [*keys, "a-key-that-was-never-issued"]:
        for path in ("/api/v1/access", f"{W}/conversations/agent-policy", f"{W}/conversations/branch"):
            made = step("keys", "GET", path)
            made["call"]["headers"] = {"authorization": f"Bearer {key}"}
            yield made


def _adding():
    """New rows in each table that numbers its own."""
    path = f"{W}/conversations/added"
    messages = [{"role": "user", "content": "Plant a hazel"}, {"role": "assistant", "content": "Planted"}]
    yield step("new-rows", "PUT", path, {"messages": messages}, only=["last_message_id"])
    yield step("new-rows", "PATCH", f"{path}/policy", {"strategy": "summarize"}, only=[])
    yield step("new-rows", "POST", f"{path}/compact", {"wait": True}, only=["id", "status", "summary"])


def next_request(chat):
    """The results that the last reply waits for, or else a new question."""
    waiting = chat.read(chat.transcript[-1:]).parts("call")
    request = chat.request(
        chat.wire.results([(part.call_id, "Sunny") for part in waiting]) if waiting else None
    )
    headers = {name: request.headers[name] for name in SENT_HEADERS if name in request.headers}
    return {
        "method": "POST",
        "path": request.url.path,
        "headers": headers,
        "body": json.loads(request.content),
    }


def step(check, method, path, body=None, **more):
    call = {"method": method, "path": path} | ({} if body is None else {"body": body})
    return {"check": check, "call": call, **more}
