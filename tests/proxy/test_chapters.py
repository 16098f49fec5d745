"""Side requests, a client's own compaction, titles and relations."""

import pytest

from tests.support.checks import failure, ok
from tests.support.marks import on_both_databases
from tests.support.transcript import filler

CLAUDE = {"x-claude-code-session-id": "session"}
CONTINUED = "This session is being continued from a previous conversation. Summary: the parser."


def listed(chat, **params):
    rows = ok(chat.server.http.get(f"{chat.workspace_path}/conversations", params=params))["data"]
    return [row["id"] for row in rows]


@on_both_databases
def test_a_title_request_that_comes_first_is_counted_and_nothing_more(converse, api):
    chat, title = converse(api), converse(api)
    title.say("Generate a short title for this conversation: hello", marked=False, reply="A title")
    assert (listed(chat), chat.stored(), chat.usage()["used_tokens"], chat.boundary()) == ([], [], None, None)

    chat.say("hello")

    assert (chat.stored(), chat.get()["title"]) == (chat.transcript, "[q1] hello")
    assert chat.usage()["totals"]["requests"] == 2
    assert [(row["kind"], row["answer"]) for row in chat.get("/side_requests")["data"]] == [
        ("title", "A title")
    ]


def test_a_cut_made_after_a_side_question_holds_and_the_question_gets_no_cleared_turn(converse):
    chat = converse("messages", id=None, headers=CLAUDE)
    chat.talk(2)
    aside = [chat.wire.user("<system-reminder>This is a side question from the user.</system-reminder> Why?")]
    ok(chat.post(aside))
    chat.compact()
    assert chat.say().sent.turns == [3]
    ok(chat.post(aside))
    assert chat.model.last.turns == [3]
    assert chat.stored() == chat.transcript


@on_both_databases
def test_a_clients_compaction_begins_a_chapter_that_search_export_and_import_cover(converse):
    chat = converse("messages", id=None, headers=CLAUDE)
    chat.talk(2, "Mend the parser")
    first = chat.transcript
    chat.transcript = []
    chat.send([chat.wire.user(CONTINUED)])
    chat.say("Now the lexer")

    rows = chat.messages(chapters="all", limit=3)
    assert [(row["chapter"], row["position"], row["in_context"]) for row in rows] == [
        (c, p, c == 2) for c in (1, 2) for p in range(4)
    ]
    assert chat.messages(chapters="all", order="desc", limit=3) == rows[::-1]
    assert (chat.stored(), [row["message"] for row in chat.messages(chapter=1)]) == (chat.transcript, first)
    assert (chat.get()["title"], chat.get()["chapters"]) == ("[q1] Mend the parser", 2)
    assert (listed(chat, q="mend q2"), len(chat.messages(q="mend"))) == ([chat.id], 2)

    export, copy = chat.get("/export"), converse("messages", id="copy")
    ok(copy.rest("PUT", "", export), 201)
    assert copy.get("/export") == export | {"id": "copy"}
    assert [chapter["messages"] for chapter in export["earlier_chapters"]] == [first]


@pytest.mark.parametrize("kept", [0, 2])
def test_any_client_begins_a_chapter_with_the_end_of_the_last_or_a_summary_that_it_asked_for(converse, kept):
    chat, summary = converse(), filler(30)
    chat.talk(3)
    if not kept:
        converse().say("Summarize this: …", marked=False, reply=summary)
    chat.transcript = [
        chat.wire.user(f"So far: {summary}"),
        {"role": "assistant", "content": "OK"},
        *chat.transcript[6 - kept :],
    ]
    chat.say()
    assert (chat.get()["chapters"], chat.stored()) == (2, chat.transcript)


@on_both_databases
def test_a_conversation_is_renamed_and_found_by_its_title_or_id(converse):
    chat = converse(id="ticket-1042")
    chat.talk(2)
    for title in ("", " \n", "x" * 201, None):
        failure(chat.rest("PATCH", "", {"title": title}), 422)
    assert ok(chat.rest("PATCH", "", {"title": " Größe 100%\x00 "}))["title"] == "Größe 100%\x00"
    chat.rewind(1)
    chat.say("Edited")
    assert [listed(chat, q=q) for q in ("größe", "T-1042", "_", "other")] == [[chat.id], [chat.id], [], []]


@on_both_databases
def test_lists_are_narrowed_by_client_project_and_parent(converse):
    instructions = "Primary working directory: C:\\work\\shop\nPlatform: win32"
    parent = converse("messages", id=None, headers=CLAUDE, instructions=instructions)
    child = converse(
        "messages", id=None, headers=CLAUDE | {"x-claude-code-agent-id": "a", "x-project": "caf%C3%A9"}
    )
    for chat in (parent, child, converse()):
        chat.say()
    assert listed(parent, client="claude-code") == [child.id, parent.id]
    assert (listed(parent, project="shop"), listed(parent, project="café")) == ([parent.id], [child.id])
    assert listed(parent, parent_id=parent.id) == [child.id]
    assert [chat.get("/policy")["digest"]["value"] for chat in (parent, converse())] == [True, None]


def test_a_side_request_gets_the_summary(converse, summarizer):
    chat = converse("messages", id=None, headers=CLAUDE)
    chat.summarize_with(summarizer)
    chat.talk(2)
    chat.compact()
    ok(chat.post([chat.wire.user("CRITICAL: Respond with TEXT ONLY.")]))
    assert chat.model.last.summarized == [1, 2]


def test_a_question_that_only_speaks_of_titles_or_summaries_is_the_users(converse):
    chat = converse()
    chat.say("Write a hook that sets the title for the chat window, and a summary of the code")
    assert chat.stored() == chat.transcript
    chat.say()
    chat.rewind(0)
    chat.talk(2, "Write a summary of the code")
    assert (chat.get()["chapters"], chat.get()["title"]) == (1, "[q1] Write a summary of the code")
