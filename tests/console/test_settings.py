from playwright.sync_api import expect

from tests.support.checks import ok


def open_settings(console, chat):
    console.open(chat)
    console.menu_item("Conversation settings").click()
    expect(console.setting("keep_turns")).to_be_visible()


def enter(console, field, text):
    box = console.setting(field).locator("input")
    box.fill(text)
    box.press("Enter")


def test_each_level_shows_where_a_field_comes_from_and_resets(console, converse, start_server):
    chat = converse(server=start_server(), agent="helper")
    chat.talk(5)
    open_settings(console, chat)
    field = console.setting("keep_turns")
    levels = [
        ("Global", "the default", 4),
        ("Workspace", "global settings", 3),
        ("Agent", "the workspace", 2),
        ("Conversation", "the agent", 1),
    ]
    for level, above, turns in levels:
        console.dialog.get_by_role("radio", name=level).check()
        expect(field).to_contain_text(f"Inherited from {above}")
        expect(field.get_by_role("button")).to_be_hidden()
        enter(console, "keep_turns", str(turns))
        expect(field).to_contain_text("Set here")
        assert chat.get("/policy")["keep_turns"]["source"] == level.lower()
        console.expect_divider_above(6 - turns)

    console.press("Reset Turns to keep")
    expect(field).to_contain_text("Inherited from the agent")
    expect(field.locator("input")).to_have_value("2")

    enter(console, "keep_turns", "")
    expect(field).to_contain_text("Set here")
    assert chat.get("/policy")["keep_turns"] == {"value": None, "source": "conversation", "inherited": False}


def test_the_main_dials_come_first_and_every_other_field_folds_away(console, converse):
    chat = converse()
    chat.say()
    open_settings(console, chat)
    visible = console.dialog.locator("[data-field]:visible")
    assert visible.locator("label").all_text_contents() == [
        "Compact automatically",
        "Turns to keep",
        "How to send older messages",
    ]
    console.dialog.get_by_text("More settings").click()
    fields = ok(chat.server.http.get("/openapi.json"))["components"]["schemas"]["PolicyPatch"]["properties"]
    assert {row.get_attribute("data-field") for row in visible.all()} == fields.keys()

    console.dialog.get_by_role("switch").uncheck()
    enter(console, "compact_at", "57")
    expect(console.setting("compact_at")).to_contain_text("Set here")
    assert chat.get("/export")["policy"] == {"auto_compact": False, "compact_at": 0.57}


def test_a_refused_value_is_explained_beside_its_field(console, converse):
    chat = converse()
    chat.say()
    open_settings(console, chat)
    console.dialog.get_by_text("More settings").click()
    for field, text in [("keep_turns", "-1"), ("compact_at", "0")]:
        enter(console, field, text)
        expect(console.setting(field).get_by_role("alert")).to_contain_text("Not saved")
    assert chat.get("/export")["policy"] == {}


def test_settings_warn_of_a_missing_summarizer_and_of_defeated_caching(console, converse, summarizer):
    chat = converse()
    chat.say()
    ok(chat.rest("PATCH", "/policy", {"strategy": "summarize"}))
    open_settings(console, chat)
    notes = console.dialog.get_by_role("note")
    expect(notes).to_contain_text("has no model")
    console.press("Choose a model")
    enter(console, "summarizer_model", summarizer.name)
    expect(notes).to_have_count(0)

    enter(console, "keep_turns", "10")
    expect(notes).to_contain_text("prompt caching")
    enter(console, "step_turns", "10")
    expect(notes).to_have_count(0)
