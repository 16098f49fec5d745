import json

from playwright.sync_api import expect

from tests.console.page import import_turns
from tests.support.checks import failure, ok


def test_the_list_is_narrowed_by_workspace_agent_and_search(console, page, converse, workspace):
    converse(id="one", agent="sales").say("Quote for pears", reply="Conference pears cost more")
    chat = converse(id="two", agent="support")
    chat.say("Broken printer")
    converse(workspace=f"{workspace}-other").say("Elsewhere")

    console.browse(chat)
    expect(console.rows).to_contain_text(["Broken printer", "Quote for pears"])
    page.get_by_label("Agent").select_option("support")
    expect(console.rows).to_have_count(1)
    expect(console.rows).to_contain_text("Broken printer")

    page.get_by_label("Agent").select_option("")
    page.get_by_label("Search conversations").fill("conference")
    expect(console.rows).to_have_count(1)
    expect(console.rows).to_contain_text("Quote for pears")
    page.get_by_label("Search conversations").fill("quince")
    expect(page.get_by_text(f"No conversation in the workspace “{workspace}”")).to_be_visible()
    chat.say("Quinces too")
    expect(console.rows).to_contain_text("Quinces too")

    page.get_by_label("Workspace").select_option(f"{workspace}-other")
    console.rows.filter(has_text="Elsewhere").click()
    expect(console.message("Elsewhere")).to_be_visible()


def test_an_empty_list_says_so_and_then_shows_a_new_conversation(console, page, converse):
    chat = converse()
    console.browse(chat)
    expect(page.get_by_text("No conversations yet")).to_be_visible()
    chat.say("First words")
    expect(console.rows).to_contain_text("First words")


def test_a_long_list_comes_a_page_at_a_time(console, converse):
    for number in range(45):
        import_turns(chat := converse(id=f"chat-{number}"), 1)
    console.browse(chat)
    expect(console.rows).to_have_count(40)
    console.press("Show more")
    expect(console.rows).to_have_count(45)
    expect(console.button("Show more")).to_be_hidden()
    ok(converse(id="chat-0").rest("DELETE"))
    expect(console.rows).to_have_count(44)


def test_export_saves_the_whole_conversation(console, page, converse):
    chat = converse()
    chat.talk(2)
    console.open(chat)
    with page.expect_download() as download:
        console.menu_item("Export as JSON").click()
    assert download.value.suggested_filename == "chat.json"
    assert json.loads(download.value.path().read_text()) == chat.get("/export")


def test_delete_asks_first_and_then_erases(console, page, converse):
    chat = converse()
    chat.say()
    console.open(chat)
    console.menu_item("Delete conversation").click()
    console.press("Cancel")
    assert chat.get()["turns"] == 1

    console.menu_item("Delete conversation").click()
    console.press("Delete")
    expect(page.get_by_text("No conversations yet")).to_be_visible()
    failure(chat.rest("GET"), 404)

    console.visit(chat.server, f"/w/{chat.workspace}/c/{chat.id}")
    expect(page.get_by_text("No such conversation")).to_be_visible()
