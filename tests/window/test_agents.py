"""A coding agent's long turn, through the service and on both databases."""

import json

import pytest

from tests.support.checks import failure, ok
from tests.support.marks import on_both_databases
from tests.support.replies import Call, Error, Say
from tests.support.transcript import filler
from tests.window.histories import WINDOW

RULES = "<system-reminder>Never touch the vendor folder.</system-reminder>"


def picture(size):
    return "data:image/png;base64," + "A" * size


@on_both_databases
def test_rules_steps_and_signed_thinking_survive_a_long_turn(converse, upstream, summarizer):
    model = upstream.model(window=WINDOW, signed=True, exacting=True)
    chat = converse("messages", model=model, id=None, headers={"x-claude-code-session-id": "s"})
    chat.summarize_with(summarizer, context_window=WINDOW, digest=True)
    opening = {"role": "user", "content": [{"type": "text", "text": text} for text in (RULES, "[q1] Fix it")]}
    model.script(*(Say(calls=[Call()], reasoning=filler(150)) for _ in range(30)))
    exchange, chat.turn = chat.send([opening, {"role": "system", "content": "# Environment\nLinux"}]), 1
    while calls := chat.read(exchange.reply).parts("call"):
        exchange = chat.send(chat.wire.results([(calls[0].call_id, filler(150))]))
    chat.settle()

    boundary, rows = chat.boundary(), chat.messages()
    assert (boundary["first_sent_turn"], boundary["summary_status"]) == (1, "done")
    assert (
        boundary["hidden_steps"]
        == sum(row["role"] == "assistant" and not row["in_context"] for row in rows)
        > 0
    )
    assert boundary["first_sent_message_id"] == next(row["id"] for row in rows[2:] if row["in_context"])

    chat.compact()
    sent, rows = chat.say().sent, chat.messages()
    assert model.refused == []
    assert all(RULES in request.text and "Linux" in request.text for request in model.requests)
    assert (sent.digested, sent.summarized, sent.digest) == ([1], [1], chat.boundary()["digest"])
    assert [(row["standing"], row["in_digest"]) for row in rows[:3]] == [
        (True, True),
        (True, False),
        (False, False),
    ]
    assert [part["text"] for part in rows[0]["sent_parts"]] == [RULES]
    assert chat.stored() == chat.transcript


@on_both_databases
def test_compact_with_keep_steps_is_shown_and_undone(converse, api):
    chat = converse(api, history="append")
    chat.say(calls=1, rounds=5)
    assert chat.compact(keep_steps=2)["hidden_steps"] == chat.boundary()["hidden_steps"] == 4
    context, sent = chat.context(), chat.say().sent
    assert (len(sent.parts("call")), sent.extends(context)) == (1, True)
    chat.undo()
    assert len(chat.say().sent.parts("call")) == 5


def test_a_pin_on_one_message(converse):
    chat = converse()
    chat.talk(2)
    question = chat.messages()[0]["id"]
    failure(chat.rest("PUT", f"/messages/{question}/pin", {"scope": "step"}), 422)
    assert chat.rest("PUT", f"/messages/{question}/pin", {"scope": "message"}).status_code == 204
    chat.compact()
    assert "[a1]" not in chat.say().sent.text
    assert chat.model.last.turns == [1, 3]
    assert [row["pin_scope"] for row in chat.messages()[:2]] == ["message", None]
    label = ok(chat.rest("GET", "/context"))["boundary"]["label"]
    assert label == "1 earlier turn is not sent to the model. 1 pinned message is still sent."
    chat.rest("DELETE", f"/messages/{question}/pin")
    assert chat.say().sent.turns == [3, 4]


@pytest.mark.parametrize(
    ("error", "passes"),
    [
        (Error(400, "At most 2 images may be provided."), lambda request: len(request.parts("image")) > 2),
        (Error(413, "Request Entity Too Large"), lambda request: len(json.dumps(request.body)) > 25_000),
    ],
    ids=["count", "bytes"],
)
def test_old_attachments_go_when_the_provider_takes_no_more(converse, upstream, api, error, passes):
    chat = converse(api, model=upstream.model(default=lambda request: error if passes(request) else "Seen"))
    last = chat.talk(6, image=picture(10_000))
    assert (last.sent.turns, last.sent.entries[-1].parts[-1].kind) == ([1, 2, 3, 4, 5, 6], "image")
    assert len(chat.model.requests) <= 8
    assert chat.stored() == chat.transcript


def test_deferred_tools_take_no_room(converse):
    tools = [{"name": f"tool{n}", "description": filler(100), "defer_loading": True} for n in range(100)]
    chat = converse("messages", body={"tools": tools})
    chat.model.usage = "never"
    chat.policy(context_window=WINDOW)
    assert chat.talk(4, filler(200)).hidden_turns == 0


def test_a_count_is_of_what_would_be_sent_and_stores_nothing(converse):
    chat = converse("messages")
    chat.policy(keep_turns=1)
    chat.talk(4, filler(100))
    request = chat.request()
    headers = {name: value for name, value in request.headers.items() if name.startswith("x-")}
    counted = ok(chat.server.http.post("/v1/messages/count_tokens", content=request.content, headers=headers))
    assert chat.get()["turns"] == 4
    assert counted["input_tokens"] == chat.say().sent.tokens
