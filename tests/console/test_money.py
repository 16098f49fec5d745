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
