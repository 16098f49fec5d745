"""Importing, exporting and deleting a conversation."""

import pytest

from tests.support.checks import failure, ok
from tests.support.marks import full_or_append, on_both_databases
from tests.support.replies import Say

ROUTES = [
    *(
        ("GET", route)
        for route in ("", "/export", "/messages", "/context", "/usage", "/compactions", "/policy")
    ),
    ("POST", "/compact"),
    ("POST", "/undo"),
    ("PATCH", "/policy"),
    ("DELETE", "/policy/keep_turns"),
    ("DELETE", ""),
]


@on_both_databases
@full_or_append
def test_an_imported_history_can_be_cut_and_continued(converse, api, history):
    chat = converse(api, id="source", history=history, agent="support")
    chat.talk(3, calls=1)
    chat.id = "imported"

    created = ok(chat.rest("PUT", body={"api": api, "agent": "support", "messages": chat.transcript}), 201)

    assert created == chat.get()
    assert (created["api"], created["agent"], created["model"]) == (api, "support", None)
    assert (created["turns"], created["message_count"], created["title"]) == (3, 12, "[q1] Question")
    chat.compact(keep_turns=1)
    assert chat.say().sent.turns == [3, 4]
    assert chat.stored() == chat.transcript
    assert chat.get("/export")["branches"] == []


@on_both_databases
def test_an_export_imports_as_it_is(converse, api):
    chat = converse(api, instructions="Be brief.", agent="support")
    chat.talk(2, calls=1, reply=Say("Done", reasoning="Hmm", extra={"x_vendor": [1]}))
    ok(chat.rest("PATCH", "/policy", {"step_turns": 3}))
    compaction = chat.compact(keep_turns=1)
    export = chat.get("/export")
    copy = converse(api, id="copy", history="append", agent="support")

    ok(copy.rest("PUT", body=export), 201)

    assert (export["policy"], export["compactions"]) == ({"step_turns": 3}, [compaction])
    assert export["message_ids"] == [row["id"] for row in chat.messages()]
    for name in ("agent", "api", "instructions", "messages"):
        assert copy.get("/export")[name] == export[name]
    assert copy.stored() == chat.transcript
    assert copy.say().sent.instructions == ["Be brief."]


def test_an_imported_history_can_be_summarized_before_any_request(converse, api, summarizer):
    chat = converse(api, id="source")
    chat.talk(3)
    chat.id = "imported"
    ok(chat.rest("PUT", body={"api": api, "messages": chat.transcript}))
    chat.summarize_with(summarizer)

    assert "[s1-3]" in chat.compact()["summary"]


@on_both_databases
def test_an_import_never_overwrites(converse):
    chat = converse()
    chat.say()

    failure(chat.rest("PUT", body={"messages": [chat.wire.user("Other")]}), 409, "conversation_exists")

    assert chat.stored() == chat.transcript


HELLO = [{"role": "user", "content": "Hello"}]


@pytest.mark.parametrize(
    ("body", "param"),
    [
        ({}, "messages"),
        ({"messages": []}, "messages"),
        ({"messages": "Hello"}, "messages"),
        ({"messages": [*HELLO, 7]}, "messages"),
        ({"messages": [{"content": "No role"}]}, "messages"),
        ({"messages": [{"role": "system", "content": "Only instructions"}]}, "messages"),
        ({"messages": HELLO, "api": "gemini"}, "api"),
        ({"messages": HELLO, "agent": "two words"}, "agent"),
    ],
)
def test_a_bad_import_names_the_field_and_creates_nothing(converse, body, param):
    chat = converse()

    assert failure(chat.rest("PUT", body=body), 422)["param"].startswith(param)
    failure(chat.rest("GET"), 404)


@on_both_databases
def test_delete_erases_all_of_it_and_frees_the_id(converse, summarizer):
    chat, twin = converse(), converse(id="twin")
    chat.summarize_with(summarizer)
    twin.talk(2)
    chat.talk(2)
    chat.say("zeppelin")
    ok(chat.rest("PATCH", "/policy", {"keep_turns": 9}))
    chat.compact()

    ok(chat.rest("DELETE"), 204)

    for method, route in ROUTES:
        failure(chat.rest(method, route, {} if method == "PATCH" else None), 404)
    assert ok(chat.server.http.get(f"{chat.workspace_path}/conversations?q=zeppelin"))["data"] == []
    assert twin.stored() == twin.transcript

    chat.history = "append"
    assert chat.say().sent.texts() == ["[q4] Question"]
    export = chat.get("/export")
    assert (export["policy"], export["compactions"], export["branches"]) == ({}, [], [])
    assert chat.messages(q="zeppelin") == []
    assert chat.usage()["totals"]["requests"] == 1


@on_both_databases
def test_deleting_a_conversation_leaves_one_that_was_forked_from_it(converse, summarizer):
    chat = converse(id=None)
    chat.summarize_with(summarizer)
    chat.talk(3)
    chat.compact(keep_turns=1)
    original = converse(id=chat.id)
    chat.rewind(2)
    chat.say("Edited")

    ok(original.rest("DELETE"), 204)

    sent = chat.say().sent
    assert (sent.summarized, sent.turns) == ([1, 2], [3, 4])
    assert chat.stored() == chat.transcript
