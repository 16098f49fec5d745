"""Nothing that was typed is lost."""

from playwright.sync_api import expect

from tests.support.checks import ok
from tests.support.replies import Error, Gate, Raw

REPLY = "Opening " + "and so on " * 20 + "closing"


def test_drafts_and_a_reply_outlast_a_look_at_another_conversation(console, converse):
    chat, other = converse(), converse(id="other")
    chat.say()
    other.say()
    console.open(chat)
    chat.model.script(gate := Gate(REPLY, after=2), refusal := Gate(Error(500, "Out of order")))
    console.send("Asked")
    console.box.fill("Next question")
    console.open(other)
    expect(console.box).to_have_value("")
    console.open(chat)
    expect(console.messages.last).to_contain_text("Open")
    console.open(other)
    gate.release()
    console.open(chat)
    expect(console.at(3)).to_have_text(REPLY)
    expect(console.messages).to_have_count(4)
    expect(console.box).to_have_value("Next question")

    console.press("Send")
    console.open(other)
    refusal.release()
    expect(console.toast).to_contain_text("Your message was not sent: Out of order")
    console.toast.get_by_role("link", name="Open").click()
    expect(console.box).to_have_value("Next question")


def test_a_reload_gives_back_the_question_and_the_reply_so_far(console, page, converse):
    chat = converse()
    chat.say()
    console.open(chat)
    chat.model.script(Gate(REPLY, after=2))
    console.send("Asked")
    expect(console.messages.last).to_contain_text("Open")
    console.box.fill("And more")
    page.reload()
    expect(console.box).to_have_value("Asked\nAnd more")
    expect(console.alert).to_contain_text("Not sent: The page was closed or reloaded")
    expect(page.get_by_role("group").filter(has_text="The unfinished reply")).to_contain_text("Open")


def test_text_typed_during_a_first_reply_stays(console, page, server, workspace, upstream):
    model = upstream.model()
    model.script(gate := Gate())
    console.visit(server, f"/w/{workspace}/new")
    page.get_by_label("Model").select_option(model.name)
    console.send("First")
    page.keyboard.type("Sec")
    gate.release()
    expect(console.turn(1)).to_be_visible()
    page.keyboard.type("ond")
    expect(console.box).to_have_value("Second")


def test_a_draft_keeps_its_api_agent_and_model(console, page, server, workspace, upstream):
    model = upstream.model()
    console.visit(server, f"/w/{workspace}/new")
    main = page.get_by_role("main")
    choices = {"API": "messages", "Agent": "helper", "Model": model.name}
    main.get_by_label("API").select_option("messages")
    main.get_by_label("Agent").fill("helper")
    main.get_by_label("Model").select_option(model.name)
    console.box.fill("A draft")
    page.reload()
    for label, value in choices.items():
        expect(main.get_by_label(label)).to_have_value(value)
    console.press("Send")
    expect(page.locator(".heading p")).to_contain_text("helper · Messages")


def test_two_new_conversations_never_merge(console, page, server, workspace, upstream):
    model = upstream.model()
    model.script(gate := Gate())
    for text in ("First", "Second"):
        console.visit(server, f"/w/{workspace}")
        page.get_by_role("link", name="New conversation").click()
        page.get_by_label("Model").select_option(model.name)
        console.send(text)
        gate.wait()
    expect(console.turn(1)).to_be_visible()
    gate.release()
    expect(console.rows).to_have_count(2)
    assert [request.texts() for request in model.requests] == [["First"], ["Second"]]


def summarized(console, chat, summarizer):
    chat.summarize_with(summarizer)
    chat.talk(2)
    chat.compact(keep_turns=1)
    console.open(chat)
    console.divider.get_by_text("Summary sent to the model").click()


def test_undo_asks_before_it_erases_a_correction(console, converse, summarizer):
    summarized(console, chat := converse(), summarizer)
    ok(chat.rest("PATCH", "/summary", {"text": "My correction"}))
    console.press("Undo this compaction")
    console.press("Copy", console.dialog)
    assert console.clipboard() == chat.boundary()["summary"] == "My correction"
    console.press("Undo", console.dialog)
    expect(console.divider).to_be_hidden()


def test_an_old_draft_does_not_replace_a_newer_summary_after_a_reload(console, page, converse, summarizer):
    summarized(console, chat := converse(), summarizer)
    console.press("Correct summary")
    console.divider.get_by_role("textbox").fill("My draft")
    ok(chat.rest("PATCH", "/summary", {"text": "A newer one"}))
    page.reload()
    expect(console.divider.locator(".summary pre")).to_have_text("A newer one")
    console.press("Save summary")
    expect(console.divider.get_by_role("alert")).to_contain_text("changed while you were editing")
    assert chat.boundary()["summary"] == "A newer one"
    console.press("Save summary")
    expect(console.divider.locator(".summary pre")).to_have_text("My draft")


def test_a_correction_outlasts_the_summary_that_it_was_for(console, page, converse, summarizer):
    summarized(console, chat := converse(), summarizer)
    console.press("Correct summary")
    console.divider.get_by_role("textbox").fill("My draft")
    ok(chat.rest("POST", "/undo", {}))
    page.reload()
    console.press("Copy", page.locator(".problems"))
    assert console.clipboard() == "My draft"
    console.press("Discard it")
    expect(page.locator(".problems")).to_be_empty()


def test_trying_a_compaction_again_leaves_as_many_turns(console, converse, summarizer):
    chat = converse()
    chat.summarize_with(summarizer)
    chat.talk(4)
    summarizer.script(Raw([b"<html><title>Bad &amp; slow</title><p>nginx</p></html>"], 502, "text/html"))
    console.open(chat)
    console.menu_item("Compact now").click()
    console.dialog.get_by_label("Recent turns to leave").fill("3")
    console.press("Compact now", console.dialog)
    expect(console.alert).to_contain_text("The summarizer answered 502: Bad & slow")
    console.press("Try again")
    expect(console.dialog.get_by_label("Recent turns to leave")).to_have_value("3")


def test_a_messages_pin_and_its_turns_leave_each_other_alone(console, converse):
    chat = converse()
    chat.say()
    console.open(chat)
    console.use_tool(console.at(0), "Pin this message alone")
    expect(console.at(0)).to_contain_text("Pinned message")
    for scopes in (["message", "turn"], ["message", None]):
        console.press("Pin turn 1")
        expect(console.button("Pin turn 1")).to_have_attribute("aria-pressed", str(bool(scopes[1])).lower())
        assert [row["pin_scope"] for row in chat.messages()] == scopes
        assert console.at(1).locator("[aria-label='Pin this message alone']:not([hidden])").count() != bool(
            scopes[1]
        )
