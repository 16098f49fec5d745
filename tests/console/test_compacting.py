from playwright.sync_api import expect

from tests.support.replies import Gate


def test_clear_context_asks_counts_the_turns_and_offers_undo(console, converse):
    chat = converse()
    chat.talk(3)
    console.open(chat)
    console.menu_item("Clear context").click()
    keep = console.dialog.get_by_label("Recent turns to leave")
    expect(keep).to_have_value("0")
    expect(console.dialog).to_contain_text("3 turns will no longer be sent")
    expect(console.dialog.get_by_label("hold on to")).to_have_count(0)

    keep.fill("3")
    expect(console.dialog).to_contain_text("No turns would go")
    expect(console.button("Clear context", console.dialog)).to_be_disabled()
    keep.fill("1")
    expect(console.dialog).to_contain_text("2 turns will no longer be sent")
    assert chat.boundary() is None

    console.press("Clear context", console.dialog)
    console.expect_divider_above(3)
    expect(console.toast).to_contain_text("Cleared 2 turns")
    assert chat.context().turns == [3]

    console.press("Undo", console.toast)
    expect(console.divider).to_be_hidden()
    assert chat.context().turns == [1, 2, 3]


def test_compact_now_takes_a_focus_and_waits_while_the_summary_is_written(
    console, page, converse, summarizer
):
    chat = converse()
    chat.summarize_with(summarizer)
    summarizer.script(gate := Gate())
    chat.talk(2)
    console.open(chat)
    console.menu_item("Compact now").click()
    expect(console.dialog).to_contain_text("2 turns will be summarized")
    console.dialog.get_by_label("hold on to").fill("the invoice numbers")
    console.press("Compact now", console.dialog)

    expect(console.usage).to_contain_text("Writing a summary")
    assert "the invoice numbers" in gate.wait().text
    action = console.menu_item("Compact now")
    expect(action).to_be_disabled()
    expect(action).to_contain_text("Waiting for the summary")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)

    gate.release()
    expect(page.get_by_role("menuitem", name="Compact now")).to_be_enabled()
    expect(console.toast).to_contain_text("Compacted 2 turns")
    expect(console.transcript.locator(".messages > :last-child")).to_contain_text("Summary sent to the model")


def test_the_confirmation_withdraws_undo_when_the_cut_is_gone(console, converse):
    chat = converse()
    chat.talk(2)
    console.open(chat)
    console.menu_item("Clear context").click()
    console.press("Clear context", console.dialog)
    expect(console.button("Undo", console.toast)).to_be_visible()
    chat.undo()
    expect(console.button("Undo", console.toast)).to_be_hidden()


def test_an_open_dialog_never_clears_in_place_of_summarizing(console, page, converse, summarizer):
    chat = converse()
    chat.summarize_with(summarizer)
    chat.talk(2)
    console.open(chat)
    console.menu_item("Compact now").click()
    expect(console.dialog).to_contain_text("2 turns will be summarized")
    # Holding the polls keeps the page from learning of the change by itself.
    page.route("**/usage", lambda route: None)
    chat.policy(strategy="drop")
    console.press("Compact now", console.dialog)
    expect(console.dialog).to_contain_text("The strategy has changed")
    expect(console.button("Clear context", console.dialog)).to_be_visible()
    assert chat.get("/compactions")["data"] == []
