"""The console lands on what was found, and keeps the reader's place."""

from playwright.sync_api import expect

from tests.console.page import import_run, import_turns
from tests.support.replies import Call
from tests.support.transcript import filler


def top_of(locator):
    return round(locator.bounding_box()["y"])


def test_a_result_opens_at_its_match_unfolded_and_marked(console, page, converse):
    chat = converse(history="append")
    chat.say(calls=1, output="line\n" * 3000 + "The Cafés were running late")
    chat.talk(3, reply="Long\n" * 40)
    console.browse(chat)
    page.get_by_label("Search conversations").fill("cafe runs")
    expect(console.rows.locator("mark")).to_have_text(["Cafés", "running"])
    expect(page.get_by_role("navigation")).to_contain_text(f"1 found in the workspace “{chat.workspace}”")
    console.rows.click()
    expect(console.transcript.locator("mark")).to_have_text(["Cafés", "running"])
    expect(console.transcript.locator("mark").first).to_be_in_viewport()


def test_back_and_reload_keep_the_place_and_the_filters(console, page, converse):
    chat, other = converse(), converse(id="other")
    import_turns(chat, 100)
    import_turns(other, 1)
    console.open(chat, "?message=60")
    page.get_by_label("Search conversations").fill("question")
    expect(console.rows.locator("mark")).to_have_count(2)
    console.transcript.evaluate("element => element.scrollTop += 330")
    place = top_of(console.at(66))

    console.rows.first.click()
    expect(console.messages).to_have_count(2)
    # The view that is left saves its place once more, after the address has changed and before it closes.
    page.evaluate("addEventListener('popstate', () => document.body.click())")
    for come_back in (page.go_back, page.reload):
        come_back()
        expect(page.locator(".heading p")).to_contain_text(chat.id)
        expect(console.box).to_be_visible()
        assert abs(top_of(console.at(66)) - place) <= 2
        expect(page.get_by_label("Search conversations")).to_have_value("question")


def test_an_open_output_stays_open_and_still_while_the_run_goes_on(console, page, converse):
    chat = converse()
    chat.policy(context_window=9000, keep_tool_results=1)
    chat.say(calls=1, rounds=6, output=filler(1000), reply="word " * 3000)
    console.open(chat)
    page.get_by_role("button", name="Show all").click()
    output = console.at(10)
    output.locator("summary").first.click()
    expect(output.locator("pre")).to_be_in_viewport()
    page.wait_for_function("() => history.state?.place")
    place = top_of(output)

    chat.say(calls=[Call()], rounds=1, output=filler(1000))
    expect(console.turn(2)).to_be_attached()
    assert chat.boundary()
    expect(output.locator("pre").first).to_be_visible()
    assert abs(top_of(output) - place) <= 2


def test_a_long_run_folds_with_the_divider_inside_it(console, page, converse):
    chat = converse()
    import_run(chat, 500)
    console.open(chat)
    expect(console.message("Fix it")).to_be_in_viewport()
    expect(console.message("Fixed")).to_be_in_viewport()
    expect(console.messages).to_have_count(6)

    console.menu_item("Clear context").click()
    console.dialog.get_by_label("Recent turns to leave").fill("1")
    console.dialog.get_by_label("Steps to leave").fill("100")
    expect(console.dialog).to_contain_text("400 steps will no longer be sent")
    console.press("Clear context", console.dialog)
    expect(console.transcript.locator(".fold, .divider-label")).to_contain_text(
        ["Show 400 steps", "400 earlier steps", "Show 97 steps"]
    )
    expect(console.turn(1)).to_contain_text("400 steps not sent")

    console.press("Show 97 steps")
    expect(console.at(801)).to_be_in_viewport()
    console.press("Fold 97 steps")
    expect(console.messages).to_have_count(6)
    console.press("Search this conversation")
    page.get_by_label("Search messages").fill("part250")
    page.locator(".result-row").click()
    expect(console.at(500).locator("mark")).to_be_in_viewport()
