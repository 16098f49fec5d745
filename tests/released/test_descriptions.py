"""What the migration works out for a conversation that was stored without its client's headers."""

import json

import pytest

from app.upgrades.derived import described

REPLY = {"role": "assistant", "content": "Done"}
CODEX = "<environment_context>\n  <cwd>/srv/shop</cwd>\n</environment_context>"
CLAUDE = "You are Claude Code.\nPrimary working directory: /srv/shop"


def user(text):
    return {"role": "user", "content": text}


@pytest.mark.parametrize(
    ("api", "instructions", "opening", "expected"),
    [
        (
            "messages",
            CLAUDE,
            [user("<system-reminder>Rules</system-reminder>Fix it")],
            ("claude-code", b"shop", "s"),
        ),
        ("responses", None, [user(CODEX), user("Fix it")], ("codex", b"shop", None)),
        (
            "chat",
            None,
            [user("I am not sharing any files yet."), REPLY, user("Fix it")],
            ("aider", None, None),
        ),
        ("chat", None, [user("Fix it")], (None, None, None)),
    ],
)
def test_client_project_parent_and_title(api, instructions, opening, expected):
    row = {
        "id": "s:a",
        "workspace": "w",
        "agent": "a",
        "api": api,
        "user_digest": "",
        "title": b"Boilerplate",
    }
    bodies = [json.dumps(message).encode() for message in (*opening, REPLY)]
    values = described(row, json.dumps([instructions]).encode(), bodies, bodies)
    assert (values["client"], values["project"], values["parent_id"], values["title"]) == (
        *expected,
        b"Fix it",
    )
