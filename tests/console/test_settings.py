from playwright.sync_api import expect

from tests.operation.rows import let_days_pass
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
    for pattern in ("**/policy", "**/readyz"):
        page.route(pattern, lambda route: route.abort())
    console.enter("keep_turns", "7")
    expect(console.setting("keep_turns")).to_contain_text("Not saved: Cutline cannot be reached.")
    page.unroute_all()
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


def try_changes(console, chat):
    console.open_settings(chat)
    console.dialog.get_by_role("switch", name="Try before saving").check()
    console.dialog.get_by_text("More settings").click()


def test_a_tried_reset_is_not_saved_and_discard_brings_the_value_back(console, converse):
    chat = converse()
    chat.say()
    ok(chat.rest("PATCH", "/policy", {"summary_prompt": "My prompt"}))
    try_changes(console, chat)
    prompt = console.setting("summary_prompt").locator("textarea")
    console.press("Reset Summary prompt")
    expect(prompt).not_to_have_value("My prompt")
    expect(console.button("Discard")).to_be_visible()
    assert chat.get("/export")["policy"] == {"summary_prompt": "My prompt"}
    console.press("Discard")
    expect(prompt).to_have_value("My prompt")

    console.press("Reset Summary prompt")
    console.press("Save changes")
    expect(console.setting("summary_prompt")).to_contain_text("Inherited from the default")
    assert chat.get("/export")["policy"] == {}


def test_a_trial_holds_at_every_level_and_heeds_what_overrides_it(console, converse):
    chat = converse()
    chat.talk(4)
    ok(chat.rest("PATCH", "/policy", {"keep_turns": 9}))
    try_changes(console, chat)
    for level in ("Global", "Workspace"):
        console.dialog.get_by_role("radio", name=level).check()
        expect(console.setting("keep_turns")).to_contain_text("Inherited")
        console.enter("keep_turns", "1")
        expect(console.setting("keep_turns")).to_contain_text("the conversation overrides it")
        kept = console.dialog.get_by_role("row", name="User messages still sent").get_by_role("cell")
        expect(kept).to_have_text(["User messages still sent", "100%", "100%"])
    assert ok(chat.server.http.get(f"{chat.workspace_path}/policy"))["keep_turns"]["source"] == "default"

    console.press("Close")
    console.menu_item("Conversation settings").click()
    console.dialog.get_by_role("radio", name="Workspace").check()
    expect(console.setting("keep_turns").locator("input")).to_have_value("1")


def test_a_trial_covers_no_field_and_its_errors_stand_at_theirs(console, page, converse):
    page.set_viewport_size({"width": 390, "height": 700})
    chat = converse()
    chat.say()
    try_changes(console, chat)
    field = console.setting("summary_tokens")
    console.enter("summary_tokens", "9999999999")
    expect(field.get_by_role("alert")).to_have_text(
        "Not saved: “Summary length” must be at most 1,000,000,000."
    )
    expect(console.button("Discard")).to_have_count(0)

    console.enter("summary_tokens", "500")
    expect(console.dialog.get_by_role("row", name="Cuts", exact=False).first).to_be_visible()
    expect(field.get_by_role("alert")).to_have_count(0)
    expect(field.locator("input")).to_be_in_viewport(ratio=1)
    box, panel = (
        field.locator("input").bounding_box(),
        console.dialog.locator(".settings-footer").bounding_box(),
    )
    assert box["y"] + box["height"] <= panel["y"]


def test_a_retention_period_is_saved_only_after_its_count_is_agreed_to(console, converse, start_server):
    server = start_server()
    old, chat = converse(server=server, id="old"), converse(server=server)
    old.say()
    let_days_pass(server, 10)
    chat.say()
    console.open_settings(chat)
    console.dialog.get_by_role("radio", name="Workspace").check()
    console.dialog.get_by_text("More settings").click()
    for answer in ("Cancel", "Save and erase"):
        assert chat.get("/policy")["retention_days"]["value"] is None
        expect(console.setting("retention_days").locator("input")).to_have_value("")
        console.enter("retention_days", "7")
        expect(console.dialog).to_contain_text("This erases 1 conversation now")
        console.press(answer)
    expect(console.rows).to_have_count(1)

    ok(chat.rest("PATCH", "/policy", {"retention_days": 20}))
    console.dialog.get_by_role("radio", name="Conversation").check()
    expect(console.setting("retention_days")).to_contain_text(
        "Set here to 20, but that of the workspace is shorter"
    )
