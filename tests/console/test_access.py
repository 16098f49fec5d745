import pytest
from playwright.sync_api import expect

from tests.console.conftest import ADMIN_KEY
from tests.support.checks import failure, ok
from tests.support.replies import Gate


def test_signing_in_needs_a_good_key_and_lasts_until_signing_out(console, page, converse, guarded):
    chat = converse(server=guarded)
    chat.say("Private matters")
    console.browse(chat)
    console.sign_in("wrong")
    expect(page.get_by_role("alert")).to_have_text("That key was not accepted.")
    console.sign_in(ADMIN_KEY)
    expect(console.rows).to_contain_text("Private matters")
    page.reload()
    expect(console.rows).to_contain_text("Private matters")

    assert not [url for url, _ in console.requests() if ADMIN_KEY in url]

    console.press("Sign out")
    expect(console.button("Sign in")).to_be_visible()
    assert ADMIN_KEY not in page.evaluate("JSON.stringify([localStorage, sessionStorage])")


def test_the_admin_creates_a_key_sees_it_once_and_revokes_it(console, page, guarded, workspace):
    console.visit(guarded, f"/w/{workspace}")
    console.sign_in(ADMIN_KEY)
    console.press("Keys")
    expect(console.dialog).to_contain_text("No keys yet")
    console.dialog.get_by_label("Limit to one agent").fill("helper")
    console.dialog.get_by_label("Name").fill("Billing")
    console.button("Create key").dblclick(delay=150)
    page.keyboard.press("Enter")
    expect(console.dialog).to_contain_text("This key reaches only the agent “helper”")
    made = ok(guarded.http.get(f"/api/v1/workspaces/{workspace}/keys"))["data"]
    assert [(key["agent"], key["name"]) for key in made] == [("helper", "Billing")]
    key = console.dialog.get_by_role("figure", name="New key").locator("code").text_content()
    with guarded.client(key) as client:
        access = ok(client.get("/api/v1/access"))
        assert (access["workspace"], access["agent"]) == (workspace, "helper")

        console.press("Close")
        console.press("Keys")
        expect(console.dialog.get_by_role("row", name=key[-4:])).to_contain_text("Agent helper")
        assert key not in page.content()

        console.press(f"Revoke the key ending in {key[-4:]}")
        console.press("Revoke")
        expect(console.dialog).to_contain_text("No keys yet")
        console.expect_focus_kept()
        failure(client.get("/api/v1/access"), 401)


def test_an_agents_key_is_offered_only_its_scope_until_it_is_revoked(console, page, converse, guarded):
    chat = converse(server=guarded, agent="helper")
    chat.say("Mine")
    converse(server=guarded, id="other", agent="other").say("Theirs")
    key = ok(guarded.http.post(f"{chat.workspace_path}/keys", json={"agent": "helper"}))
    console.visit(guarded, "/w/elsewhere/c/chat")
    console.sign_in(key["key"])
    expect(page.get_by_role("main")).to_contain_text("Your key does not reach this")
    page.get_by_role("link", name="Back to").click()
    console.rows.click()
    console.send("Hello")
    expect(console.turn(2)).to_be_visible()
    expect(page.get_by_label("Workspace")).to_be_disabled()
    expect(console.button("Keys")).to_have_count(0)
    expect(console.button("Provider key")).to_have_count(0)
    console.press("Settings")
    expect(console.dialog.get_by_role("radiogroup").locator("label")).to_have_text(["Agent", "Conversation"])

    ok(guarded.http.delete(f"{chat.workspace_path}/keys/{key['id']}"))
    expect(page.get_by_text("Your key is no longer valid")).to_be_visible()
    assert "Mine" not in page.content()


@pytest.mark.parametrize("ending", ["sign out", "revoked", "revoked while closed"])
def test_the_next_person_at_the_tab_sees_no_unsent_text(console, page, converse, guarded, ending):
    chat = converse(server=guarded)
    chat.say()
    key = ok(guarded.http.post(f"{chat.workspace_path}/keys", json={}))
    console.browse(chat)
    console.sign_in(key["key"])
    console.rows.click()
    chat.model.script(gate := Gate())
    console.send("A private question")
    gate.wait()
    console.box.fill("A private draft")
    if ending == "sign out":
        console.press("Sign out")
        console.press("Sign out", console.dialog)
    else:
        if ending != "revoked":
            page.goto("about:blank")
        ok(guarded.http.delete(f"{chat.workspace_path}/keys/{key['id']}"))
        console.browse(chat)

    console.sign_in(ADMIN_KEY)
    expect(console.button("Keys")).to_be_visible()
    console.open(chat)
    expect(console.box).to_have_value("")
    assert "private" not in page.content() + page.evaluate("JSON.stringify(sessionStorage)")


def test_a_limited_key_is_shown_even_if_the_sheet_is_closed_first(console, page, guarded, workspace):
    console.visit(guarded, f"/w/{workspace}")
    console.sign_in(ADMIN_KEY)
    console.press("Keys")
    console.dialog.get_by_label("Access").select_option("chat")
    for label, text in {"Models": "gpt-5*, o3", "Monthly budget": "12.5", "Expires": "2001-01-01"}.items():
        console.dialog.get_by_label(label).fill(text)
    console.press("Create key")
    expect(console.dialog.get_by_role("alert")).to_have_text("“Expires” must be in the future.")
    console.dialog.get_by_label("Expires").fill("2999-01-01")
    held = []
    page.route("**/keys", lambda route: held.append(route))
    with page.expect_request("**/keys"):
        console.press("Create key")
    console.press("Close")
    expect(page.get_by_role("dialog")).to_have_count(0)
    held[0].continue_()

    expect(console.dialog).to_contain_text("$0.00 of $12.50 this month")
    [made] = ok(guarded.http.get(f"/api/v1/workspaces/{workspace}/keys"))["data"]
    assert (made["access"], made["models"], made["expires_at"][:4]) == ("chat", ["gpt-5*", "o3"], "2999")
    expect(console.dialog.get_by_role("figure", name="New key")).to_contain_text(made["hint"])
