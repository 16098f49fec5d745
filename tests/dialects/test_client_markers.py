"""What is read from each known client's requests."""

import json

import pytest

from app import clients
from app.dialects import DIALECTS
from app.dialects.requests import read_request

CLAUDE, CODEX = {b"user-agent": b"claude-cli/2.1.358"}, {b"originator": b"codex_exec"}
OPENCODE, TOOLS = {b"user-agent": b"opencode/1.19.5"}, {"tools": [{"name": "read"}]}
TITLE_SCHEMA = {"output_config": {"format": {"schema": {"properties": {"title": {}}}}}}
FORKED = {
    "role": "assistant",
    "content": [{"type": "text", "text": "Done", "cache_control": {"type": "ephemeral"}}],
}


def say(role, text):
    return {"role": role, "content": text}


HELLO = say("user", "Hello")


@pytest.mark.parametrize(
    ("api", "headers", "messages", "fields", "name", "side"),
    [
        ("messages", CLAUDE, [HELLO], TOOLS, "claude-code", None),
        ("messages", CLAUDE, [HELLO], TITLE_SCHEMA, "claude-code", "title"),
        ("messages", CLAUDE, [say("user", "[SUGGESTION MODE: guess")], TOOLS, "claude-code", "suggestion"),
        (
            "messages",
            CLAUDE,
            [HELLO, FORKED, say("user", "<system-reminder>New words</system-reminder>")],
            TOOLS,
            "claude-code",
            "question",
        ),
        ("messages", CLAUDE, [say("user", "What does [SUGGESTION MODE: mean?")], TOOLS, "claude-code", None),
        ("responses", CODEX, [HELLO], {}, "codex", None),
        (
            "responses",
            {b"x-codex-turn-metadata": b'{"request_kind": "compaction"}'},
            [HELLO],
            {},
            "codex",
            "summary",
        ),
        ("responses", {b"x-codex-turn-metadata": b"[not json"}, [HELLO], {}, "codex", None),
        ("chat", OPENCODE, [say("system", "You are a title generator."), HELLO], {}, "opencode", "title"),
        (
            "chat",
            OPENCODE,
            [say("system", "You are tasked with summarizing."), HELLO],
            {},
            "opencode",
            "summary",
        ),
        ("chat", OPENCODE, [say("system", "You summarize code."), HELLO], TOOLS, "opencode", None),
        (
            "chat",
            {},
            [HELLO, say("assistant", "Ok, any changes I propose will be to those files."), HELLO],
            {},
            "aider",
            None,
        ),
        (
            "chat",
            {},
            [say("system", "*Briefly* summarize this partial conversation"), HELLO],
            {},
            "aider",
            "summary",
        ),
        (
            "chat",
            {b"x-openwebui-chat-id": b"c"},
            [say("user", "### Task:\nSuggest follow-up questions")],
            {},
            "open-webui",
            "suggestion",
        ),
        ("chat", {}, [say("system", "Act as an expert software developer."), HELLO], {}, None, None),
        ("chat", {}, [say("user", "### Task:\nWrite a poem")], {}, None, None),
    ],
)
def test_the_sender_and_the_kind_of_request(api, headers, messages, fields, name, side):
    dialect = DIALECTS[api]
    body = json.dumps({"model": "m", dialect.messages_field: messages} | fields).encode()
    request = read_request(dialect, body, 100)
    sender = clients.sender_of(headers, request)
    assert (sender and sender.name, sender and sender.side_kind(headers, request)) == (name, side)
