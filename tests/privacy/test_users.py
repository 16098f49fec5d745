"""A conversation's end user, and erasing a user or a workspace."""

import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest
from sqlalchemy import update

from app.store.tables.history import conversations
from tests.operation.keys import bearer, issue_key
from tests.operation.rows import execute
from tests.privacy.words import backup, listed, secret, shown
from tests.support.checks import failure, ok
from tests.support.marks import on_both_databases
from tests.support.replies import Gate

SESSION = json.dumps({"device_id": "0" * 64, "account_uuid": "", "session_id": "1111"})


def erase(chat, user, **options):
    return ok(chat.server.http.delete(f"{chat.workspace_path}/users/{quote(user, safe='')}", **options))[
        "count"
    ]


def ids(chat, **filters):
    return sorted(row["id"] for row in listed(chat, **filters))


@pytest.mark.parametrize(
    ("api", "headers", "body", "user"),
    [
        ("chat", {"x-user-id": "u1"}, {"user": "u2"}, "u1"),
        ("chat", {"x-user-id": "Zoë 李".encode()}, {}, "Zoë 李"),
        ("chat", {}, {"user": "u2", "safety_identifier": "u3"}, "u2"),
        ("responses", {}, {"safety_identifier": "u3"}, "u3"),
        ("messages", {}, {"metadata": {"user_id": "u4"}}, "u4"),
        ("messages", {}, {"metadata": {"user_id": SESSION}}, None),
        ("messages", {}, {"metadata": {"user_id": "user_0a1b_account__session_1111-22"}}, None),
        ("messages", {"x-user-id": "u1"}, {"metadata": {"user_id": SESSION}}, "u1"),
        ("chat", {}, {}, None),
    ],
)
def test_where_the_user_comes_from(converse, api, headers, body, user):
    chat = converse(api, headers=headers, body=body)
    assert "x-user-id" not in chat.say().sent.headers
    assert chat.get()["user"] == chat.get("/export")["user"] == user


def test_a_user_header_that_is_not_utf8_is_refused(converse):
    chat = converse(headers={"x-user-id": "Zoë".encode("latin-1")})
    assert failure(chat.post(), 422)["param"] == "X-User-Id"


@on_both_databases
@pytest.mark.parametrize("later", [{}, {"metadata": {"user_id": SESSION}}])
def test_a_request_with_no_user_leaves_it_as_it_was(converse, later):
    chat = converse("messages", body={"metadata": {"user_id": "u1"}})
    chat.say()
    chat.body = later
    chat.say()
    assert ids(chat, user="u1") == [chat.id]
    assert chat.get()["user"] == "u1"


def test_an_import_keeps_the_user(converse):
    chat, copy = converse(body={"user": "u1"}), converse(id="copy")
    chat.say()
    ok(copy.rest("PUT", body=chat.get("/export")))
    assert erase(chat, "u1") == 2


@pytest.mark.parametrize(
    ("query", "param"), [("user=", "user"), ("user_id=u1", "user_id"), ("User=u1", "User")]
)
def test_a_filter_that_would_list_everyone_is_refused(converse, query, param):
    chat = converse()
    assert (
        failure(chat.server.http.get(f"{chat.workspace_path}/conversations?{query}"), 422)["param"] == param
    )


@on_both_databases
@pytest.mark.parametrize("user", ["u1", "auth0|a/b c?d#e%f", "李 '; --", "u2\n", "x" * 1200])
def test_a_user_is_listed_and_erased_alone(converse, user):
    own, other, nameless = (
        converse(id=id, body={"user": it}) for id, it in [("a", user), ("b", "u2"), ("c", "")]
    )
    elsewhere = converse(workspace=f"{own.workspace}-2", body={"user": user})
    for chat in (own, other, nameless, elsewhere):
        chat.talk(2)

    assert ids(own, user=user) == ["a"]
    assert [erase(own, user), erase(own, user), erase(own, "nobody")] == [1, 0, 0]

    assert ids(own) == ["b", "c"]
    assert elsewhere.stored() == elsewhere.transcript
    own.say()
    assert ids(own, user=user) == ["a"]


@on_both_databases
def test_a_user_of_whom_only_the_hash_is_stored_is_found(converse):
    chat = converse(body={"user": "u1"})
    chat.say()
    only_hash = update(conversations).filter_by(workspace=chat.workspace).values(user=None)
    execute(chat.server, lambda connection: connection.execute(only_hash))

    assert [(row["id"], row["user"]) for row in listed(chat, user="u1")] == [(chat.id, None)]
    assert erase(chat, "u1") == 1


@on_both_databases
def test_a_conversation_is_erased_for_anyone_who_spoke_in_it(converse):
    chat = converse(body={"user": "u1"})
    chat.say()
    chat.body = {"user": "u2"}
    chat.say()

    assert [row["user"] for row in listed(chat, user="u1")] == ["u2"]
    assert erase(chat, "u1") == 1


def test_a_chain_of_responses_keeps_its_user(converse):
    chat = converse("responses", id=None, body={"user": "u1"})
    first = chat.say().response.json()["id"]
    for text in ("Go on", "A fork"):
        chat.transcript, chat.body = [], {"previous_response_id": first}
        chat.ask(text)

    assert [row["user"] for row in listed(chat)] == ["u1", "u1"]


@on_both_databases
def test_no_word_of_an_erased_user_is_left(request, database, converse, summarizer):
    word, user = secret(), secret()
    chat = converse(id=None, body={"user": user}, headers={"idempotency-key": "first"}, instructions=word)
    chat.summarize_with(summarizer)
    summarizer.default = f"They said {word}."
    chat.say(f"My number is {word}", reply=f"Noted: {word}")
    chat.headers = {}
    chat.talk(2)
    chat.compact(keep_turns=1, focus=word)
    chat.rewind(2)
    chat.say("An edit, which forks")
    chat.body = {}
    chat.say("A copy that names no user")
    only_side = converse(id="title", body={"user": user})
    only_side.say(f"Write a title for this conversation: {word}")
    assert len(listed(chat, q=word)) == 3
    postgres = request.getfixturevalue("postgres") if database == "postgres" else None
    assert word.encode() in backup(chat.server, postgres)

    assert erase(chat, user) == 4

    assert listed(chat) == []
    held = backup(chat.server, postgres) + chat.server.logs.encode()
    assert word[2:].encode() not in held
    assert user.encode() not in held


@on_both_databases
def test_chats_that_share_examples_and_a_first_exchange_are_no_copies(converse):
    chats = [converse(id=None, body={"user": user}) for user in ("u1", "", "")]
    for number, chat in enumerate(chats):
        chat.transcript = [{"role": role, "content": "An example"} for role in ["user", "assistant"] * 3]
        chat.say("Hello")
        chat.say(f"Question {number} is private")

    assert ok(chats[1].rest("POST", "/redact", {"text": "private"}))["conversation_ids"] == [chats[1].id]
    assert erase(chats[0], "u1") == 1
    chat.rewind(0)
    chat.say("Nothing private")
    assert chat.get()["redactions"] == 0


@on_both_databases
@pytest.mark.parametrize("route", ["/users/u1", ""])
@pytest.mark.parametrize("turns", [0, 1])
def test_a_request_under_way_stores_nothing_after_an_erasure(converse, route, turns):
    chat = converse()
    for _ in range(turns):
        chat.say()
    chat.body = {"user": "u1"}
    chat.model.script(gate := Gate())
    with ThreadPoolExecutor() as pool:
        call = pool.submit(chat.post, [chat.question(word := secret())])
        gate.wait()
        ok(chat.server.http.delete(chat.workspace_path + route))
        gate.release()

    assert call.result().headers["x-context-managed"] == "false"
    assert word not in shown(chat)


def test_an_agents_key_erases_only_its_own_conversations(secured, converse, workspace):
    for agent in ("sales", "support"):
        (chat := converse(server=secured, id=agent, agent=agent, body={"user": "u1"})).say()
    assert erase(chat, "u1", headers=bearer(issue_key(secured, workspace, "sales"))) == 1
    assert ids(chat) == ["support"]


@on_both_databases
def test_a_workspace_is_erased_with_its_keys_policies_and_charges(
    request, database, secured, converse, workspace
):
    word, key = secret(), issue_key(secured, workspace)
    other = converse(server=secured, workspace=secret())
    other.say()
    for number in range(20):
        chat = converse(server=secured, id=f"chat-{number}", headers=bearer(key) | {"x-project": word})
        chat.say(word)
    chat.policy(summary_prompt=word)
    failure(secured.http.delete(chat.workspace_path, headers=bearer(key)), 403)

    assert ok(secured.http.delete(chat.workspace_path)) == {"count": 20}

    failure(chat.post(), 401)
    held = backup(secured, request.getfixturevalue("postgres") if database == "postgres" else None)
    assert word[2:].encode() not in held
    assert workspace.encode() not in held
    assert other.stored() == other.transcript
    again = converse(server=secured, headers=bearer(issue_key(secured, workspace)))
    again.say()
    assert again.stored() == again.transcript
