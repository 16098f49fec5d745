"""Nothing that was typed is lost."""

from playwright.sync_api import expect

from tests.support.replies import Error, Gate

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
    expect(console.alert).to_contain_text("Not sent")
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
