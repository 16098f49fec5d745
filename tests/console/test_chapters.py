"""A conversation is all its chapters, and a reader keeps their place in it."""

from playwright.sync_api import expect

from tests.console.page import import_turns
from tests.support.replies import Call, Say, Tokens

SUMMARY = "This session is being continued from a previous conversation that ran out of context."


def measuring(tokens):
    return Say("Noted", usage=Tokens(tokens - 10, 10))


def compact_by_client(chat):
    chat.transcript = []
    chat.say(SUMMARY, marked=False, reply=measuring(310))


def test_figures_cover_every_chapter_or_name_the_one_that_is_open(console, page, converse):
    chat = converse("messages", headers={"x-claude-code-session-id": "chat"})
    chat.talk(2)
    chat.model.script(*[Say(calls=[Call()]) for _ in range(14)])
    chat.say(reply=measuring(9010))
    compact_by_client(chat)
    console.open(chat)
    expect(page.locator(".chart")).to_contain_text("All chapterspeak 9,010 · 0 cuts")
    expect(console.rows).to_contain_text("4 turns in 2 chapters")
    console.menu_item("Delete conversation").click()
    expect(console.dialog).to_contain_text("its 4 turns in 2 chapters")
    console.press("Cancel")

    page.get_by_role("link", name="Read chapter 1").click()
    expect(page.locator(".heading p")).to_contain_text("3 turns in chapter 1")
    expect(console.usage).to_contain_text("An earlier chapter")
    expect(console.usage).not_to_contain_text("310")
    expect(page.locator(".chart")).to_contain_text("Chapter 1peak 9,010")
    expect(console.transcript.locator(".fold")).to_have_text("Show 12 stepsSteps 1 to 12")
    expect(console.menu_item("Only the current chapter can be cut")).to_be_disabled()


def test_a_reader_stays_in_their_chapter_when_the_client_compacts(console, page, converse):
    chat = converse("messages", headers={"x-claude-code-session-id": "chat"})
    chat.talk(12, reply="A line\n" * 5)
    console.open(chat, "?message=4")
    expect(console.at(4)).to_be_in_viewport()
    compact_by_client(chat)
    expect(console.toast).to_contain_text("The client compacted its history")
    expect(console.usage).to_contain_text("An earlier chapter")
    expect(console.message("[q3]")).to_be_in_viewport()
    page.reload()
    expect(console.message("[q3]")).to_be_in_viewport()


def test_one_who_follows_the_newest_message_is_taken_on_and_told(console, converse):
    chat = converse("messages", headers={"x-claude-code-session-id": "chat"})
    chat.talk(2)
    console.open(chat)
    compact_by_client(chat)
    expect(console.message(SUMMARY)).to_be_visible()
    console.toast.get_by_role("link", name="Read chapter 1").click()
    expect(console.message("[q2]")).to_be_visible()


def test_an_open_digest_stays_in_sight_when_the_cut_moves(console, converse):
    chat = converse()
    import_turns(chat, 100)
    chat.policy(keep_turns=80, digest=True)
    console.open(chat)
    console.press("Go to the cut")
    console.divider.get_by_text("Digest sent to the model").click()
    text = console.divider.locator(".digest pre")
    expect(text).to_be_in_viewport(ratio=0.9)
    text.evaluate("element => element.scrollTop = 200")
    for turns in (20, 70):
        chat.policy(keep_turns=turns)
        console.expect_divider_above(101 - turns)
        expect(text).to_be_in_viewport(ratio=0.9)
        expect(text).to_have_js_property("scrollTop", 200)


def test_a_trial_says_that_it_leaves_out_earlier_chapters_and_manual_cuts(console, converse):
    chat = converse("messages", headers={"x-claude-code-session-id": "chat"})
    chat.talk(2)
    compact_by_client(chat)
    chat.talk(2)
    chat.compact(keep_turns=1)
    console.open_settings(chat)
    console.dialog.get_by_role("switch", name="Try before saving").check()
    console.enter("keep_turns", "9")
    expect(console.dialog).to_contain_text("Only chapter 2 is replayed. The replay leaves out manual cuts")
