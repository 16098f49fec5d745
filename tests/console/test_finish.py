"""Themes, the keyboard, a narrow screen, and the loading and error states."""

from playwright.sync_api import expect

from tests.support.environment import eventually

WHITE = "rgb(255, 255, 255)"
TOO_SMALL = """all => all
    .filter((each) => Math.min(each.offsetWidth, each.offsetHeight) < 44).map((each) => each.outerHTML)"""


def test_the_theme_follows_the_system_until_it_is_switched(console, page, server):
    body = page.locator("body")
    console.visit(server)
    expect(body).to_have_css("background-color", WHITE)
    page.emulate_media(color_scheme="dark")
    expect(body).not_to_have_css("background-color", WHITE)

    console.press("Switch between light and dark")
    page.reload()
    expect(body).to_have_css("background-color", WHITE)
    console.press("Switch between light and dark")
    expect(body).not_to_have_css("background-color", WHITE)
    page.emulate_media(color_scheme="light")


def test_a_conversation_is_opened_and_cleared_with_the_keyboard_alone(console, page, converse):
    chat = converse()
    chat.talk(2)
    converse(id="newer").say("Newer")
    console.browse(chat)
    expect(console.rows).to_have_count(2)
    for key in ["/", "Tab", "ArrowDown", "Enter"]:
        page.keyboard.press(key)
    expect(console.turn(2)).to_be_visible()

    opener = console.button("Conversation actions")
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Spend")).to_be_focused()
    for name in ["Settings", "Switch between light and dark", "Search this conversation"]:
        page.keyboard.press("Tab")
        expect(console.button(name)).to_be_focused()
    page.keyboard.press("Tab")
    for key in ["Enter", "ArrowDown", "ArrowUp", "Enter", "1"]:
        page.keyboard.press(key)
    expect(console.dialog).to_contain_text("1 turn will")
    page.keyboard.press("Enter")
    console.expect_divider_above(2)
    expect(opener).to_be_focused()


def test_a_narrow_screen_shows_one_pane_and_never_scrolls_sideways(console, page, converse):
    chat = converse()
    chat.policy(keep_turns=1)
    chat.say("x" * 300, calls=1, reply=f"```\n{'y' * 300}\n```\n| a |\n|---|\n| {'z' * 300} |")
    chat.say()
    page.set_viewport_size({"width": 340, "height": 640})
    console.browse(chat)
    console.rows.click()
    expect(console.button("Send")).to_be_in_viewport(ratio=1)
    expect(console.rows).to_be_hidden()
    console.menu_item("Go to the first message").click()
    expect(console.button("Latest")).to_be_visible()
    text = console.transcript.bounding_box()
    assert console.button("Latest").bounding_box()["y"] >= text["y"] + text["height"]
    assert page.locator(".button:visible, summary:visible, select:visible").evaluate_all(TOO_SMALL) == []
    console.menu_item("Conversation settings").click()
    console.dialog.get_by_text("More settings").click()
    for part in ["html", ".transcript", ".dialog-body"]:
        assert page.locator(part).evaluate("element => element.scrollWidth - element.clientWidth") == 0, part

    console.press("Close")
    page.get_by_role("link", name="All conversations").click()
    expect(console.rows).to_be_visible()


def test_loading_and_failure_are_shown_and_the_view_recovers_by_itself(console, page, converse):
    chat = converse()
    chat.say()
    held = []
    usage = f"**{chat.path}/usage"
    unavailable = {"status": 503, "json": {"error": {"message": "The database is unavailable."}}}
    page.route(usage, lambda route: route.fulfill(**unavailable) if held else held.append(route))
    console.visit(chat.server, f"/w/{chat.workspace}/c/{chat.id}")
    expect(page.get_by_text("Loading the conversation")).to_be_visible()

    # Playwright delivers routes only while one of its calls runs.
    eventually(lambda: page.title() and held)
    held[0].fulfill(**unavailable)
    expect(page.get_by_role("alert")).to_contain_text("The database is unavailable.")
    page.unroute(usage)
    expect(console.message("[a1]")).to_be_visible()

    page.route(usage, lambda route: route.abort())
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    expect(console.message("[a1]")).to_be_visible()
    page.unroute(usage)
    expect(page.get_by_role("alert")).to_have_count(0)
