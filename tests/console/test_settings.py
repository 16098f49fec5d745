from playwright.sync_api import expect

from tests.support.checks import ok


def test_each_level_shows_where_a_field_comes_from_and_resets(console, converse, start_server):
    chat = converse(server=start_server(), agent="helper")
    chat.talk(5)
    console.open_settings(chat)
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
        console.enter("keep_turns", str(turns))
        expect(field).to_contain_text("Set here")
        assert chat.get("/policy")["keep_turns"]["source"] == level.lower()
        console.expect_divider_above(6 - turns)

    console.press("Reset Turns to keep")
    expect(field).to_contain_text("Inherited from the agent")
    expect(field.locator("input")).to_have_value("2")

    console.enter("keep_turns", "")
    expect(field).to_contain_text("Set here")
    assert chat.get("/policy")["keep_turns"] == {"value": None, "source": "conversation", "inherited": False}


def test_the_main_dials_come_first_and_every_other_field_folds_away(console, converse):
    chat = converse()
    chat.say()
    console.open_settings(chat)
    visible = console.dialog.locator("[data-field]:visible")
    assert visible.locator("label").all_text_contents() == [
        "Compact automatically",
        "Turns to keep",
        "How to send older messages",
    ]
    console.dialog.get_by_text("More settings").click()
    fields = ok(chat.server.http.get("/openapi.json"))["components"]["schemas"]["PolicyPatch"]["properties"]
    assert {row.get_attribute("data-field") for row in visible.all()} == fields.keys()

    console.dialog.get_by_role("switch", name="Compact automatically").uncheck()
    console.enter("compact_at", "57")
    expect(console.setting("compact_at")).to_contain_text("Set here")
    assert chat.get("/export")["policy"] == {"auto_compact": False, "compact_at": 0.57}


def test_a_refused_value_is_explained_beside_its_field(console, converse):
    chat = converse()
    chat.say()
    console.open_settings(chat)
    console.dialog.get_by_text("More settings").click()
    for field, text in [("keep_turns", "-1"), ("compact_at", "0")]:
        console.enter(field, text)
        expect(console.setting(field).get_by_role("alert")).to_contain_text("Not saved")
    assert chat.get("/export")["policy"] == {}


def test_settings_warn_of_a_missing_summarizer_and_of_defeated_caching(console, converse, summarizer):
    chat = converse()
    chat.say()
    ok(chat.rest("PATCH", "/policy", {"strategy": "summarize"}))
    console.open_settings(chat)
    notes = console.dialog.get_by_role("note")
    expect(notes).to_contain_text("has no model")
    console.press("Choose a model")
    console.enter("summarizer_model", summarizer.name)
    expect(notes).to_have_count(0)

    console.enter("keep_turns", "10")
    expect(notes).to_contain_text("prompt caching")
    console.enter("step_turns", "10")
    expect(notes).to_have_count(0)


def test_a_field_shows_the_value_in_force(console, converse):
    chat = converse()
    chat.say()
    console.open_settings(chat)
    console.dialog.get_by_text("More settings").click()
    console.enter("compact_at", "70")
    expect(console.setting("compact_at")).to_contain_text("Set here")
    console.enter("compact_to", "90")
    expect(console.setting("compact_to")).to_contain_text("Not saved: It must be below")
    console.enter("compact_to", "60")
    expect(console.setting("compact_to")).to_contain_text("Set here")
    console.enter("compact_at", "50")
    expect(console.setting("compact_to").locator("input")).to_have_value("25")
    expect(console.dialog.get_by_role("note")).to_contain_text("is now 25%")

    console.dialog.get_by_label("Digest", exact=True).select_option("On")
    console.dialog.get_by_label("Tools whose results stay", exact=True).fill("skill\n\n mcp_* ")
    console.page.keyboard.press("Tab")
    expect(console.setting("keep_tools")).to_contain_text("Set here")
    assert chat.get("/export")["policy"].items() >= {"digest": True}.items()
    assert chat.get("/policy")["keep_tools"]["value"] == ["skill", "mcp_*"]


def test_a_failed_save_can_be_repeated_and_never_reaches_another_agent(console, page, converse):
    chat = converse(agent="first")
    chat.say()
    console.open_settings(chat)
    page.route("**/policy", lambda route: route.abort())
    console.enter("keep_turns", "7")
    expect(console.setting("keep_turns")).to_contain_text("Not saved: Cutline cannot be reached.")
    page.unroute("**/policy")
    page.keyboard.press("Enter")
    expect(console.setting("keep_turns")).to_contain_text("Set here")

    console.dialog.get_by_role("radio", name="Agent").check()
    console.dialog.get_by_label("Agent name").fill("no spaces")
    expect(console.dialog.get_by_role("alert")).to_contain_text("Enter an agent’s name")
    expect(console.setting("keep_turns")).to_have_count(0)
    console.dialog.get_by_label("Agent name").fill("second")
    console.enter("keep_turns", "3")
    expect(console.setting("keep_turns")).to_contain_text("Set here")
    policies = [
        ok(chat.server.http.get(f"{chat.workspace_path}/agents/{name}/policy"))
        for name in ("first", "second")
    ]
    assert [policy["keep_turns"]["value"] for policy in policies] == [None, 3]


def test_a_change_carries_the_provider_key_and_says_when_it_sets_a_summary_aside(
    console, converse, summarizer
):
    chat = converse()
    chat.summarize_with(summarizer)
    chat.talk(3)
    console.open(chat)
    console.press("Provider key")
    console.dialog.get_by_label("API key").fill("sk-mine")
    console.press("Use this key")
    console.press("Settings")
    console.enter("keep_turns", "1")
    assert summarizer.wait().headers["authorization"] == "Bearer sk-mine"
    chat.settle()
    ok(chat.rest("PATCH", "/summary", {"text": "My correction"}))
    expect(console.divider).to_contain_text("My correction")

    console.enter("keep_turns", "5")
    expect(console.dialog).to_contain_text("set the summary aside")
    console.press("Copy that summary")
    assert console.clipboard() == "My correction"
    console.enter("keep_turns", "1")
    expect(console.dialog).not_to_contain_text("set the summary aside")
    assert chat.boundary()["summary"] == "My correction"


def test_a_change_is_tried_before_it_is_saved(console, converse):
    chat = converse()
    chat.talk(4)
    console.open_settings(chat)
    console.dialog.get_by_role("switch", name="Try before saving").check()
    console.enter("keep_turns", "1")
    kept = console.dialog.get_by_role("row", name="User messages still sent").get_by_role("cell")
    expect(kept).to_have_text(["User messages still sent", "100%", "50%"])
    console.press("Discard")
    expect(console.setting("keep_turns").locator("input")).to_have_value("")

    console.enter("keep_turns", "2")
    expect(console.setting("keep_turns")).to_contain_text("Being tried, not saved")
    assert chat.get("/export")["policy"] == {}
    console.press("Save changes")
    expect(console.setting("keep_turns")).to_contain_text("Set here")
    assert chat.get("/export")["policy"] == {"keep_turns": 2}
