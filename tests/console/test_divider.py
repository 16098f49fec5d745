from playwright.sync_api import expect

UNDO = "Undo this compaction"


def test_the_divider_moves_as_turns_land_and_goes_when_everything_fits(console, converse):
    chat = converse()
    chat.policy(keep_turns=2)
    chat.talk(3)
    console.open(chat)
    console.expect_divider_above(2)
    expect(console.divider).to_contain_text(chat.boundary()["label"])
    expect(console.turn(1)).to_contain_text("Not sent")
    expect(console.message("[q1]")).to_be_visible()
    expect(console.button(UNDO)).to_be_hidden()

    chat.say()
    console.expect_divider_above(3)
    chat.policy(keep_turns=None)
    expect(console.divider).to_be_hidden()
    expect(console.transcript).not_to_contain_text("Not sent")


def test_opening_turns_are_marked_as_still_sent(console, converse):
    chat = converse()
    chat.policy(keep_turns=1, strategy="keep_opening")
    chat.talk(3)
    console.open(chat)
    expect(console.turn(1)).to_contain_text("Still sent: opening turn")
    expect(console.turn(2)).to_contain_text("Not sent")
    console.expect_divider_above(3)


def test_the_exact_summary_is_behind_a_disclosure_and_can_be_corrected(console, converse, summarizer):
    chat = converse()
    chat.summarize_with(summarizer, keep_turns=1)
    summarizer.script("The code is **41**.\n\n  Indented line")
    chat.talk(2, reply="A line\n" * 30)
    chat.settle()
    console.open(chat)
    summary = console.divider.locator(".summary pre")
    expect(summary).to_be_hidden()
    console.divider.get_by_text("Summary sent to the model").click()
    assert summary.inner_text() == chat.boundary()["summary"]

    console.press("Correct summary")
    editor = console.divider.get_by_role("textbox", name="Summary")
    expect(console.button("Save summary")).to_be_in_viewport()
    corrected = editor.input_value().replace("41", "42")
    editor.fill(corrected)
    console.press("Save summary")
    expect(summary).to_contain_text("42")
    assert summary.inner_text() == corrected
    assert corrected in chat.say().sent.text


def test_a_correction_does_not_replace_a_newer_summary_unasked(console, converse, summarizer):
    chat = converse()
    chat.summarize_with(summarizer, keep_turns=1)
    chat.talk(2)
    chat.settle()
    console.open(chat)
    console.divider.get_by_text("Summary sent to the model").click()
    console.press("Correct summary")
    console.divider.get_by_role("textbox").fill("My draft")
    chat.say()
    console.expect_divider_above(3)

    console.press("Save summary")
    expect(console.divider.get_by_role("alert")).to_contain_text("changed while you were editing")
    expect(console.divider.get_by_role("textbox")).to_have_value("My draft")
    console.page.reload()
    expect(console.divider.get_by_role("textbox")).to_have_value("My draft")
    assert "My draft" not in chat.boundary()["summary"]


def test_the_divider_says_why_there_is_no_summary(console, converse):
    chat = converse()
    chat.policy(keep_turns=1, strategy="summarize")
    chat.talk(2)
    console.open(chat)
    expect(console.divider).to_contain_text("No summarizer model is set")

    chat.compact()
    expect(console.divider).to_contain_text("Cleared turns are never summarized")
    expect(console.divider).not_to_contain_text("until a summarizer")


def test_undo_is_offered_only_while_it_would_restore_something(console, converse):
    chat = converse()
    chat.policy(keep_turns=2)
    chat.talk(2)
    chat.compact(keep_turns=1)
    console.open(chat)
    console.button(UNDO).dblclick()
    expect(console.divider).to_be_hidden()
    expect(console.toast).to_have_text("Compaction undone.")
    console.expect_focus_kept()
    assert chat.context().turns == [1, 2]

    chat.compact(keep_turns=1)
    expect(console.button(UNDO)).to_be_visible()
    chat.say()
    expect(console.message("[a3]")).to_be_visible()
    console.expect_divider_above(2)
    expect(console.button(UNDO)).to_be_hidden()
