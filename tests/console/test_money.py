from playwright.sync_api import expect

from tests.support.environment import unique
from tests.support.replies import Say, Tokens


def test_cost_and_spend_are_shown_as_the_api_gives_them(console, page, converse, upstream):
    chat = converse(agent="dear", model=upstream.model(name=f"{unique('host')}/gpt-4o"))
    for cached in (0, 400_000):
        chat.say(reply=Say("Noted", usage=Tokens(400_000, 1000, cached)))
    chat.compact(keep_turns=1)
    chat.say(reply=Say("Noted", usage=Tokens(200_000, 1000)))
    converse(id="free", agent="unpriced").say()
    cost = chat.get("/cost")
    spent = f"${cost['usd']:.2f}"

    console.open(chat)
    page.get_by_role("button", name=spent).click()
    expect(console.dialog).to_contain_text(f"About ${cost['usd_without_cutline']:.2f} without Cutline")
    expect(console.dialog.get_by_role("row", name="A cut")).to_contain_text(cost["cache_breaks"][0]["detail"])
    console.press("Close")

    page.get_by_role("link", name="Spend").click()
    expect(page.get_by_role("img", name=f"{spent} for 4 requests")).to_be_visible()
    expect(page.get_by_role("note")).to_contain_text("No price is known for 1 request")
    agents = page.get_by_role("region", name="Spend by agent").get_by_role("cell")
    expect(agents).to_have_text(["dear", "3", spent, "unpriced", "1", "No price"])
    expect(page.get_by_role("region", name="Spend by model")).to_contain_text(chat.model.name)

    page.route(
        "**/report?*", lambda route: route.fulfill(status=503, json={"error": {"message": "No database"}})
    )
    page.get_by_label("Period").select_option("7")
    expect(console.alert).to_contain_text("No database")


def test_unpriced_spending_and_subagents_are_marked(console, page, converse, upstream):
    priced = upstream.model(name=f"{unique('host')}/gpt-4o", default=Say("Noted", usage=Tokens(400_000, 0)))
    parent = converse(model=priced)
    parent.say()
    for id, model in (("child", priced), ("unpriced", None)):
        converse(id=id, model=model, headers={"x-parent-session-id": parent.id}).say()
    console.open(parent)
    console.press("$1.00 without subagents")
    expect(console.dialog).to_contain_text("leave out its 2 subagents, which cost at least $1.00 more")
    console.press("Close")

    page.get_by_role("link", name="Spend").click()
    expect(
        page.get_by_role("img", name="at least $2.00 for 3 requests").locator(".day-unpriced")
    ).to_be_visible()
    expect(page.get_by_role("region", name="Spend by agent")).to_contain_text("At least $2.00")
    expect(page.get_by_text("Estimated saving on priced requests")).to_be_visible()


def test_with_no_prices_the_largest_come_first(console, page, converse):
    for number in range(27):
        chat = converse(id=f"chat-{number}", agent=f"agent-{number:02}")
        chat.say(reply=Say("Noted", usage=Tokens(100 + number, 0)))
    console.visit(chat.server, f"/w/{chat.workspace}/spend")
    agents = page.get_by_role("region", name="Tokens by agent")
    expect(agents.get_by_role("cell").first).to_have_text("agent-26")
    expect(agents).to_contain_text("These are the 25 with the most tokens.")


def test_the_subagents_of_subagents_are_counted(console, converse, upstream):
    priced = upstream.model(name=f"{unique('host')}/gpt-4o", default=Say("Noted", usage=Tokens(400_000, 0)))
    parent = converse(model=priced)
    parent.say()
    for id, its_parent in (("child", parent.id), ("grandchild", "child")):
        converse(id=id, model=priced, headers={"x-parent-session-id": its_parent}).say()
    console.open(parent)
    console.press("$1.00 without subagents")
    expect(console.dialog).to_contain_text("leave out its 2 subagents, which cost $2.00 more")
