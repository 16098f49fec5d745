"""What an agent's conversation holds besides its messages is shown for what it is."""

from playwright.sync_api import expect

from tests.console.test_markup import MARKUP, assert_inert
from tests.support.checks import ok

RULES = "<system-reminder>\n# claudeMd\nUse tabs.\n</system-reminder>"


def exchange(question, answer):
    return [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]


def test_the_digest_standing_context_and_side_requests_are_shown(console, page, converse):
    session = {"x-claude-code-session-id": "chat"}
    chat = converse("messages", headers=session)
    chat.policy(keep_turns=1, digest=True)
    blocks = [{"type": "text", "text": text} for text in (RULES, f"Keep the API {MARKUP}")]
    chat.send([{"role": "user", "content": blocks}])
    chat.talk(2)
    chat.model.script(f"Run the tests {MARKUP}")
    ok(chat.post([{"role": "user", "content": "[SUGGESTION MODE: what next?]"}]))
    console.open(chat)

    expect(console.at(0)).to_contain_text("Still sent: standing context")
    console.at(0).get_by_text("Sent in part").click()
    expect(console.at(0).locator("pre")).to_have_text(RULES)
    expect(console.turn(2)).to_contain_text("Sent only in the digest")
    console.divider.get_by_text("Digest sent to the model").click()
    assert console.divider.locator(".digest pre").inner_text() == chat.boundary()["digest"]

    console.press("1 side request")
    console.dialog.get_by_text("Suggestion", exact=True).click()
    expect(console.dialog.locator("pre").last).to_have_text(f"Run the tests {MARKUP}")
    expect(console.messages).to_have_count(6)
    assert_inert(page)


def test_chapters_subagents_titles_and_filters(console, page, converse):
    chat, child = converse(), converse(id="child")
    earlier = [{"messages": exchange("Before compacting", "The walrus is here")}]
    about = {"client": "codex", "project": MARKUP, "earlier_chapters": earlier}
    ok(chat.rest("PUT", "", {"messages": exchange("After compacting", "Going on"), **about}))
    ok(
        child.rest(
            "PUT", "", {"messages": exchange("A side task", "Done"), "client": "aider", "parent_id": chat.id}
        )
    )
    console.open(chat)
    page.get_by_role("link", name="Read chapter 1").click()
    expect(console.messages).to_have_text(["Before compacting", "The walrus is here"])
    expect(console.box).to_be_hidden()
    page.get_by_role("link", name="Read chapter 2").click()
    expect(console.button("Chapter 2 of 2")).to_be_visible()
    console.press("Search this conversation")
    page.get_by_label("Search messages").fill("walruses")
    page.get_by_role("button", name="Chapter 1 · Turn 1").click()
    expect(console.transcript.locator("mark")).to_have_text("walrus")

    console.press("1 subagent")
    console.dialog.get_by_role("link", name="A side task").click()
    page.get_by_role("link", name="open its parent").click()
    expect(console.message("Going on")).to_be_visible()
    console.menu_item("Rename").click()
    console.dialog.get_by_label("Title").fill("A better name")
    console.press("Rename")
    expect(page.get_by_role("heading", level=1)).to_have_text("A better name")

    page.get_by_label("Client").select_option("aider")
    expect(console.rows).to_contain_text("A side task")
    page.get_by_label("Client").select_option("")
    page.get_by_label("Project").select_option(MARKUP)
    expect(console.rows).to_contain_text("A better name")
    assert_inert(page)
