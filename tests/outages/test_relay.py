"""With `CUTLINE_ON_OUTAGE=relay`, whole histories are answered while the database is out."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import text

from app.services.last_known import REFRESH_SECONDS
from tests.operation.keys import ADMIN_KEY, bearer, issue_key
from tests.operation.rows import execute
from tests.support.checks import failure, ok
from tests.support.environment import eventually
from tests.support.marks import streamed_or_not
from tests.support.replies import Error, Gate
from tests.window.histories import QUESTION, WINDOW, cuts, preload


@pytest.fixture(scope="module")
def relaying(serve_through_link):
    with serve_through_link(on_outage="relay", admin_key=ADMIN_KEY, store_wait=0.2) as server:
        yield server


@pytest.fixture
def server(relaying):
    yield relaying
    relaying.link.mend()
    relaying.wait_ready()


def unstored(exchange):
    assert exchange.response.headers["x-context-managed"] == "false"
    return exchange.sent


def test_a_chat_goes_on_and_the_next_request_stores_what_was_missed(converse, server, api):
    chat = converse(api, stream=api == "messages", headers={"idempotency-key": "1"})
    chat.say()
    chat.headers["idempotency-key"] = "2"
    server.link.cut()

    assert unstored(chat.say()).turns == [1, 2]

    server.link.mend()
    server.wait_ready()
    assert "x-context-managed" not in chat.say().response.headers
    assert chat.read(chat.stored()).turns == [1, 2, 3]
    eventually(
        lambda: chat.get("/cost")["requests"] == 3, "the call that was made in the outage to be charged"
    )


@pytest.mark.parametrize("id", ["chat", None])
def test_turns_that_were_cleared_a_moment_ago_are_not_sent(converse, server, id):
    chat = converse(id=id)
    chat.talk(3)
    chat.compact(keep_turns=1)
    server.link.cut()

    assert unstored(chat.say()).turns == [3, 4]


@pytest.mark.parametrize("id", ["chat", None])
def test_a_clear_holds_for_a_history_that_the_client_has_rewritten(converse, server, id):
    chat = converse(id=id)
    chat.talk(3)
    chat.compact(keep_turns=1)
    server.link.cut()
    chat.transcript[0] = chat.wire.user("<context>Tuesday</context> [q1] Question")

    assert unstored(chat.talk(2)).turns == [3, 4, 5]

    before = chat.id
    server.link.mend()
    server.wait_ready()
    assert (chat.say().sent.turns, chat.id) == ([3, 4, 5, 6], before)


def test_summaries_pins_and_undone_cuts_hold(converse, server, summarizer):
    chat = converse()
    chat.summarize_with(summarizer)
    chat.talk(4)
    ok(chat.rest("PUT", f"/messages/{chat.messages()[0]['id']}/pin"))
    chat.compact(keep_turns=2)
    chat.compact()
    chat.undo()
    server.link.cut()

    sent = unstored(chat.say())

    assert (sent.summarized, sent.turns) == ([1, 2], [1, 3, 4, 5])


def test_the_window_is_kept_to_with_a_steady_prefix(converse, server, upstream):
    chat = converse(model=upstream.model(window=WINDOW))
    chat.policy(context_window=WINDOW)
    server.link.cut()

    assert unstored(chat.talk(20, QUESTION)).turns[0] > 1
    assert chat.model.refused == []
    assert len(cuts(chat.model.requests)) <= 4


def test_an_overflow_is_still_cured(converse, server, upstream):
    chat = converse(model=upstream.model(window=WINDOW))
    preload(chat, [QUESTION] * 30)
    server.link.cut()

    assert unstored(chat.say()).turns[0] > 1


def test_a_request_that_leans_on_stored_messages_is_refused(converse, server):
    chat = converse(history="append")
    chat.say()
    server.link.cut()

    failure(chat.post(), 503, "database_unavailable")
    assert len(chat.model.requests) == 1


@streamed_or_not
def test_a_reply_that_cannot_be_stored_is_delivered_and_marked(converse, server, stream):
    chat = converse(stream=stream)
    chat.model.script(lambda _: server.link.cut() or "Paid for")

    exchange = chat.say()

    assert chat.read(exchange.reply).text == "Paid for"
    marked = exchange.response.headers.get("x-context-managed") == "false"
    assert marked or ": x-context-managed: false\n\n" in exchange.response.text


def test_only_keys_that_were_verified_and_still_stand_get_in(converse, server, workspace):
    issued = {name: issue_key(server, workspace) for name in ("good", "revoked", "elsewhere", "unused")}
    chats = {name: converse(id=name, headers=bearer(key)) for name, key in issued.items()}
    chats["wrong"] = converse(id="wrong", headers=bearer({"key": "cutline-made-up"}))
    for name in ("good", "revoked", "elsewhere"):
        chats[name].say()
    # As another replica would revoke it. The sleep also outlasts the time for which any key is remembered.
    revoke = text("UPDATE keys SET revoked_at = 1, digest = id WHERE id = :id")
    execute(server, lambda connection: connection.execute(revoke, {"id": issued["elsewhere"]["id"]}))
    time.sleep(2.5 * REFRESH_SECONDS)
    ok(server.http.delete(f"/api/v1/workspaces/{workspace}/keys/{issued['revoked']['id']}"))
    server.link.cut()

    statuses = {name: chat.post().status_code for name, chat in chats.items()}

    assert statuses == dict.fromkeys(chats, 503) | {"good": 200}


def test_an_agents_key_still_stays_out_of_another_agents_conversation(converse, server, workspace):
    owner = converse(agent="owner")
    intruder = converse(agent="other", id="own", headers=bearer(issue_key(server, workspace, "other")))
    intruder.say()
    owner.talk(2)
    owner.compact(keep_turns=1)
    server.link.cut()
    intruder.id = owner.id

    failure(intruder.post(), 403)


def rewriting_chat(converse):
    """A chat with no id, whose first two turns are cleared, and whose client rewrites the first."""
    chat = converse(id=None)
    chat.talk(3)
    chat.compact(keep_turns=1)
    chat.transcript[0] = chat.wire.user("<context>Tuesday</context> [q1] Question")
    return chat


def test_a_clear_holds_for_an_edit_of_a_rewritten_history(converse, server):
    chat = rewriting_chat(converse)
    chat.talk(2)
    chat.policy(keep_turns=100)  # A change renews the copy at once.
    server.link.cut()
    chat.rewind(4)

    assert unstored(chat.say("Edited")).turns == [3, 4, 5]

    server.link.mend()
    server.wait_ready()
    assert chat.say().sent.turns == [3, 4, 5, 6]


def test_a_clear_holds_for_two_requests_at_once(converse, server):
    chat = rewriting_chat(converse)
    server.link.cut()
    chat.model.script(gate := Gate())

    with ThreadPoolExecutor() as pool:
        pool.submit(chat.post)
        gate.wait()
        sent = chat.say("Another question").sent
        gate.release()

    assert sent.turns == [3, 4]


def test_a_clear_holds_when_a_rewritten_request_is_retried(converse):
    chat = rewriting_chat(converse)
    before, chat.stream = chat.id, True
    chat.model.script(Error(400, "Unknown parameter: stream_options"))

    assert (chat.say().sent.turns, chat.id) == ([3, 4], before)
