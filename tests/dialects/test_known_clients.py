"""Clients that name their conversations in headers of their own."""

import pytest

from tests.support.checks import failure, ok


def conversation_ids(chat):
    return sorted(
        row["id"] for row in ok(chat.server.http.get(f"{chat.workspace_path}/conversations"))["data"]
    )


@pytest.mark.parametrize(
    ("api", "header"),
    [
        ("messages", "x-claude-code-session-id"),
        ("responses", "thread-id"),
        ("responses", "session_id"),
        ("chat", "x-session-id"),
        ("chat", "x-session-affinity"),
        ("chat", "X-OpenWebUI-Chat-Id"),
        ("chat", "x-litellm-session-id"),
        ("chat", "Helicone-Session-Id"),
    ],
)
def test_a_clients_own_header_names_the_conversation(converse, api, header):
    chat = converse(api, id=None, headers={header: "0b5e-41"})
    chat.talk(3)
    chat.rewind(1)
    chat.say("An edit")
    assert conversation_ids(chat) == [chat.id] == ["0b5e-41"]
    assert len(chat.get("/export")["branches"]) == 1


@pytest.mark.parametrize("body", [{"litellm_session_id": "s-7"}, {"metadata": {"session_id": "s-7"}}])
def test_a_session_id_in_the_body_names_the_conversation(converse, body):
    chat = converse(id=None, body=body)
    chat.talk(2)
    assert conversation_ids(chat) == [chat.id] == ["s-7"]


def test_cutlines_header_comes_before_a_clients_own(converse):
    chat = converse("messages", id="ours", headers={"x-claude-code-session-id": "theirs"})
    chat.say()
    assert conversation_ids(chat) == ["ours"]


@pytest.mark.parametrize(
    ("api", "shared", "of_parent", "of_subagent", "ids"),
    [
        ("messages", {"x-claude-code-session-id": "s"}, {}, {"x-claude-code-agent-id": "a"}, ["s", "s:a"]),
        ("responses", {"session-id": "s"}, {"thread-id": "s"}, {"thread-id": "t"}, ["s", "t"]),
        ("chat", {}, {"x-session-id": "s"}, {"x-session-id": "t", "x-parent-session-id": "s"}, ["s", "t"]),
    ],
    ids=["claude-code", "codex", "opencode"],
)
def test_a_subagent_gets_a_conversation_of_its_own(converse, api, shared, of_parent, of_subagent, ids):
    parent = converse(api, id=None, headers=shared | of_parent)
    subagent = converse(api, id=None, headers=shared | of_subagent)
    for _ in range(2):
        parent.say()
        subagent.say()
    parent.compact()
    assert conversation_ids(parent) == [parent.id, subagent.id] == ids
    assert subagent.say().sent.turns == [1, 2, 3]
    assert parent.say().sent.turns == [3]


def test_a_title_prompt_under_the_clients_id_leaves_the_chat_alone(converse):
    headers = {"X-OpenWebUI-Chat-Id": "c1"}
    chat = converse(id=None, headers=headers, stream=True)
    chat.talk(2)
    usage = chat.usage()["used_tokens"]
    converse(id=None, headers=headers).say("Write a title for this chat", marked=False)
    assert chat.stored() == chat.transcript
    assert chat.usage()["used_tokens"] == usage


def test_a_foreign_id_with_other_characters_does_not_fail_the_request(converse):
    chat = converse(id=None, headers={"x-session-id": "team/42 #7"})
    chat.talk(2)
    assert chat.get()["turns"] == 2


def test_a_cache_key_or_a_user_is_no_conversation_id(converse):
    body = {"prompt_cache_key": "shared", "user": "ada"}
    first, second = (converse("responses", id=None, body=body) for _ in range(2))
    first.say("One")
    second.say("Two")
    assert first.id != second.id


def test_an_id_belongs_to_one_api(converse):
    converse("chat").say()
    failure(converse("responses").post(), 409, "api_mismatch")
