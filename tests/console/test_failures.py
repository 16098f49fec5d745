"""A failure is named where the user is looking, until it is over."""

import json

import pytest
from playwright.sync_api import expect

from tests.console.page import import_turns
from tests.support.environment import free_port
from tests.support.recordings import recordings
from tests.support.replies import Error, Raw
from tests.support.sse import read_events

SEND = """async ([target, model]) => {
    const outbox = (await import("/console/chat/outbox.js")).outboxOf(target.workspace, target.id);
    let streamed = "";
    outbox.viewer = { onChange() {}, onStored() {}, onReplyText: (text) => (streamed = text) };
    outbox.draft = "Hello";
    await outbox.send(target, model);
    return { streamed, draft: outbox.draft, reason: outbox.unsent?.reason };
}"""


def test_a_failed_summary_is_named_however_far_the_reader_is_from_the_cut(console, converse, summarizer):
    chat = converse()
    import_turns(chat, 40)
    chat.compact(keep_turns=35)
    chat.summarize_with(summarizer)
    summarizer.default = Error(404, "No such model")
    console.open(chat)
    console.menu_item("Compact now").click()
    console.press("Compact now", console.dialog)
    expect(console.alert).to_contain_text("No such model")
    expect(console.alert).to_be_in_viewport()
    expect(console.toast).to_be_empty()
    console.press("Dismiss", console.alert)
    expect(console.alert).to_have_count(0)

    chat.rest("PATCH", "/policy", {"keep_turns": 30})
    expect(console.alert).to_contain_text("The summary failed")
    expect(console.alert).to_be_in_viewport()
    chat.policy(strategy="drop")
    expect(console.alert).to_have_count(0)


def test_a_service_that_stops_or_hangs_is_named_on_every_screen(console, page, server, workspace):
    console.visit(server, f"/w/{workspace}")
    expect(page.get_by_text("No conversations yet")).to_be_visible()
    page.route("**/api/**", lambda route: route.abort())
    expect(console.alert).to_contain_text("Cutline cannot be reached.")
    page.get_by_role("link", name="New conversation").click()
    page.evaluate("window.impatient = true")
    page.route("**/api/**", lambda route: None)
    expect(console.alert).to_contain_text("Cutline is not answering.")
    page.evaluate("window.impatient = false")
    page.unroute_all()
    expect(console.alert).to_have_count(0)


def test_a_model_list_that_failed_is_asked_for_again(console, page, server, workspace, upstream):
    listed = upstream.model()
    page.route("**/v1/models", lambda route: route.fulfill(status=401, json={"detail": "No key given"}))
    console.visit(server, f"/w/{workspace}/new")
    expect(page.get_by_role("main")).to_contain_text("The model list did not load: No key given")
    page.unroute_all()
    page.get_by_label("Model").focus()
    page.get_by_label("Model").select_option(listed.name)
    expect(page.get_by_role("main")).not_to_contain_text("did not load")


@pytest.mark.parametrize("path", recordings("streams/*.sse"))
def test_the_box_reads_a_recorded_stream_as_the_proxy_stores_it(console, page, converse, path):
    api = path.name.split(".")[1]
    chat = converse(api)
    chat.model.script(Raw([path.read_bytes()]))
    if not page.url.startswith(chat.server.url):
        console.browse(chat)
    outcome = page.evaluate(SEND, [{"workspace": chat.workspace, "id": chat.id, "api": api}, chat.model.name])
    if errors := [event["error"] for event in read_events(path.read_bytes()) if event.get("error")]:
        assert (outcome["reason"], outcome["draft"]) == (errors[0]["message"], "Hello")
    else:
        parts = [part for message in chat.messages()[1:] for part in message["parts"]]
        text = "".join(part["text"] for part in parts if part["kind"] == "text")
        assert outcome == {"streamed": text, "draft": "", "reason": None}


@pytest.mark.parametrize("path", recordings("errors/*.jsonl"))
def test_the_box_shows_the_words_of_recorded_errors(console, converse, path):
    chat = converse()
    chat.policy(auto_compact=False)
    chat.say()
    console.open(chat)
    for error in map(json.loads, path.read_text().splitlines()):
        chat.model.script(Raw([error["body"].encode()], error["status"], "application/json"))
        console.send(error["id"])
        expect(console.box).to_have_value(error["id"])
        words = console.alert.text_content().removeprefix("Not sent: ")
        assert json.dumps(words[:20], ensure_ascii=False)[1:-1] in error["body"]
        assert not words.startswith(("{", "["))


def test_the_message_of_an_outage_ends_with_it(console, page, converse):
    chat = converse()
    chat.say()
    console.open(chat)
    page.route("**/*", lambda route: route.abort())
    console.send("Hello")
    console.menu_item("Export as JSON").click()
    console.press("Settings")
    for place in (page.locator(".composer"), console.toast, console.dialog):
        expect(place).to_contain_text("Cutline cannot be reached.")

    page.unroute_all()

    expect(console.setting("keep_turns")).to_be_visible()
    expect(page.locator("body")).not_to_contain_text("cannot be reached")
    expect(page.locator(".composer")).to_contain_text("Not sent: Cutline was out of reach, and is back.")


def test_errors_name_no_field_and_quote_no_python(console, converse, start_server):
    server = start_server(f"http://127.0.0.1:{free_port()}/v1")
    import_turns(chat := converse(server=server), 3)
    console.open(chat)
    console.menu_item("Clear context").click()
    console.dialog.get_by_label("Recent turns to leave").fill("2")
    console.dialog.get_by_label("Steps to leave").fill("1")
    expect(console.dialog.get_by_role("status")).to_have_text(
        "“Steps to leave in the last turn” cuts inside the last turn, so no turn before that one can be left."
    )
    assert chat.post().json()["error"]["message"] == "The upstream cannot be reached: Connection refused"


@pytest.mark.parametrize(
    "body",
    [
        b"<div style='color:red'>Bad &amp; <b>slow</b></div>",
        b"<!-- a note --><html><style>p {}</style><title>Bad &amp; slow</title><p>nginx</p></html>",
    ],
)
def test_of_an_error_page_only_its_words_are_shown(console, converse, body):
    chat = converse()
    chat.say()
    console.open(chat)
    chat.model.script(Raw([body], 502, "text/html"))
    console.send("Hello")
    expect(console.alert).to_have_text("Not sent: Bad & slow")
