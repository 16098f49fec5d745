import re

import pytest
from playwright.sync_api import expect

from tests.support.environment import eventually
from tests.support.replies import Error, Gate, Raw, Reset

LONG_REPLY = "Opening " + "and so on " * 20 + "closing"
# How many events of each API's stream carry the start of a reply, but not its end.
PART_WAY = {"chat": 2, "messages": 4, "responses": 5}
ODD_FAILURES = [
    (Raw([b'{"error": "Model is loading"}'], 200, "application/json"), "Model is loading"),
    (Raw([b'{"detail": "Token expired"}'], 401, "application/json"), "Token expired"),
    (Raw([b'[{"error": {"message": "No quota"}}]'], 429, "application/json"), "No quota"),
    (Raw([b"Unauthorized here"], 401, "text/plain"), "Unauthorized here"),
    (Raw([b"<html><title>502 Bad Gateway</title><p>"], 502, "text/html"), "502 Bad Gateway"),
    (Raw([b'data: {"error": "Overloaded"}\n\n']), "Overloaded"),
]


def test_a_message_joins_the_conversation_in_its_own_api(console, converse, api):
    chat = converse(api, agent="helper", instructions="Be brief")
    chat.say()
    console.open(chat)
    chat.model.script(gate := Gate(LONG_REPLY, after=PART_WAY[api]))
    console.send("[q2] From the console")
    expect(console.messages.last).to_contain_text("Open")
    expect(console.messages.last).not_to_contain_text("closing")

    gate.release()
    expect(console.turn(2)).to_be_visible()
    expect(console.messages).to_have_text(
        ["[q1] Question", "Answer [a1]", "[q2] From the console", LONG_REPLY]
    )
    sent = chat.model.last
    assert (sent.api, sent.turns, sent.instructions) == (api, [1, 2], chat.model.requests[0].instructions)
    assert chat.get()["agent"] == "helper"


def test_the_model_can_be_chosen_from_the_list_or_typed(console, page, converse, upstream):
    listed = upstream.model()
    chat = converse()
    chat.say()
    console.open(chat)
    console.box.focus()
    page.get_by_label("Model").select_option(listed.name)
    console.send("To the listed model")
    expect(console.turn(2)).to_be_visible()
    assert "To the listed model" in listed.last.text

    unlisted = upstream.model()
    page.get_by_label("Model").select_option(label="Other model…")
    console.dialog.get_by_label("Model name").fill(unlisted.name)
    console.press("Use this model")
    console.send("To the typed model")
    expect(console.turn(3)).to_be_visible()
    assert "To the typed model" in unlisted.last.text


def test_a_failed_message_goes_back_in_the_box_with_the_upstreams_own_words(console, converse, api):
    chat = converse(api)
    chat.say()
    console.open(chat)
    failures = [(Error(401, "Bad provider key"), "Bad provider key"), (Reset(after=3), "The upstream")]
    for reply, reason in failures + (ODD_FAILURES if api == "chat" else []):
        chat.model.script(reply)
        console.send("Try this")
        expect(console.alert).to_contain_text(f"Not sent: {reason}")
        expect(console.alert).not_to_contain_text(re.compile("[a-z]Error"))
        expect(console.box).to_have_value("Try this")
        expect(console.messages).to_have_count(2)


def test_stop_ends_the_upstream_call(console, converse):
    chat = converse()
    chat.say()
    console.open(chat)
    chat.model.script(Gate(LONG_REPLY, after=PART_WAY["chat"]))
    console.page.evaluate("window.impatient = true")
    console.box.fill("Never mind")
    console.button("Send").dblclick(delay=100)
    expect(console.messages.last).to_contain_text("Open")
    expect(console.transcript).to_contain_text("The model has sent nothing for a while")
    console.press("Stop")
    expect(console.box).to_have_value("Never mind")
    expect(console.box).to_be_focused()
    eventually(lambda: chat.model.last.closed_early)
    assert chat.get()["turns"] == 1


@pytest.mark.parametrize(
    ("dialect", "header", "value"),
    [("chat", "authorization", "Bearer sk-mine"), ("messages", "x-api-key", "sk-mine")],
)
def test_a_provider_key_reaches_the_upstream_and_is_not_kept(
    console, page, converse, summarizer, dialect, header, value
):
    chat = converse(dialect)
    chat.summarize_with(summarizer)
    chat.say()
    console.open(chat)
    console.press("Provider key")
    console.dialog.get_by_label("API key").fill("sk-mine")
    console.press("Use this key")
    console.menu_item("Compact now").click()
    console.press("Compact now", console.dialog)
    expect(console.toast).to_contain_text("1 turn")
    console.send("Hello")
    expect(console.turn(2)).to_be_visible()

    assert chat.model.last.headers[header] == summarizer.wait().headers[header] == value
    assert "sk-mine" not in page.evaluate("JSON.stringify([localStorage, sessionStorage])")


def test_the_demo_is_a_whole_tour(console, page, start_server):
    console.visit(start_server(flags=["--demo"]))
    page.get_by_role("link", name="Start a conversation").click()
    page.get_by_label("API").select_option("Responses")
    expect(page.get_by_label("Model")).to_have_value("demo")
    expect(console.button("Provider key")).to_have_count(0)
    for turn in (1, 2, 3):
        console.send(f"Message {turn}")
        expect(console.turn(turn)).to_be_visible()
    tour = page.get_by_role("region", name="A tour of the demo")
    expect(tour).to_contain_text("Set “Turns to keep” to 2")
    expect(page.get_by_role("main")).to_contain_text("default · Responses · 3 turns")
    expect(console.rows).to_contain_text("Message 1")
    expect(console.usage).to_contain_text("of 4,096 tokens")

    console.press("Settings")
    console.dialog.get_by_label("How to send older messages", exact=True).select_option("Summarize")
    console.press("Choose a model")
    page.keyboard.type("demo-summarizer\n")
    expect(console.setting("summarizer_model")).to_contain_text("Set here")
    console.press("Close")
    console.menu_item("Compact now").click()
    console.press("Compact now", console.dialog)
    expect(console.divider.get_by_text("Summary sent to the model")).to_be_visible()
    console.press("Undo this compaction")
    expect(console.divider).to_be_hidden()
