"""Whatever a user, a model or an upstream wrote is text."""

from playwright.sync_api import expect

from tests.support.replies import Call, Error

MARKUP = "<img data-injected src=x onerror=ran=1><script>ran=1</script>"


def assert_inert(page):
    assert page.locator("[data-injected]").count() == 0
    assert page.evaluate("window.ran") is None


def test_markup_in_messages_names_and_summaries_is_shown_as_text(
    console, page, converse, upstream, summarizer
):
    chat = converse(model=upstream.model(name=f"{MARKUP}{summarizer.name}"), instructions=MARKUP)
    chat.summarize_with(summarizer, keep_turns=1, recall_tokens=500)
    summarizer.default = MARKUP
    reply = f"# {MARKUP}\n- `{MARKUP}` **{MARKUP}** [link](javascript:ran=1)\n```{MARKUP}\n{MARKUP}\n```"
    chat.say(MARKUP, marked=False, calls=[Call(MARKUP, {"html": MARKUP})], output=MARKUP, reply=reply)
    chat.say()
    chat.settle()
    chat.say(MARKUP)
    chat.settle()
    console.open(chat)
    for disclosure in console.transcript.locator("summary:visible").all():
        disclosure.click()

    places = [
        console.rows,
        page.get_by_role("heading", level=1),
        page.get_by_label("Model"),
        console.messages.first,
        console.transcript.locator(".call summary code"),
        console.transcript.locator(".arguments"),
        console.transcript.locator(".result pre"),
        console.transcript.locator("figcaption"),
        console.transcript.get_by_role("blockquote").first,
        console.divider.locator(".summary pre"),
    ]
    for place in places:
        expect(place).to_contain_text("<img data-injected")
    expect(console.transcript.locator(".prose a")).to_have_count(0)
    console.use_tool(console.messages.first, "Show raw")
    expect(console.messages.first.get_by_role("figure", name="JSON")).to_contain_text(MARKUP)
    console.press("Instructions")
    expect(console.dialog).to_contain_text(MARKUP)
    console.press("Close")
    page.get_by_label("Search conversations").fill("onerror")
    expect(page.locator(".row-excerpt")).to_contain_text("<img data-injected")

    console.press("Search this conversation")
    page.get_by_label("Search messages").fill("onerror")
    expect(page.locator(".result-row").first).to_contain_text("<img data-injected")
    chat.model.script(Error(400, MARKUP))
    console.send(MARKUP)
    expect(page.get_by_role("alert")).to_contain_text(MARKUP)
    console.menu_item("Delete conversation").click()
    expect(console.dialog).to_contain_text("<img data-injected")
    assert_inert(page)
    console.visit(chat.server, f"/w/{chat.workspace}/spend")
    expect(page.get_by_role("region", name="by model")).to_contain_text(MARKUP)
    assert_inert(page)


def test_markup_in_the_address_is_shown_as_text(console, page, server):
    console.visit(server, "/w/<img data-injected src=x onerror=ran=1>/c/<b data-injected>")
    expect(page.get_by_role("heading", level=1)).to_have_text("<b data-injected>")
    expect(page.get_by_label("Workspace")).to_contain_text("<img data-injected")
    assert_inert(page)


def test_the_content_security_policy_stops_markup_that_got_in(console, page, server):
    console.visit(server, "/w/default")
    policy = server.http.get("/").headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy

    blocked = page.evaluate("""() => new Promise((resolve) => {
        document.addEventListener("securitypolicyviolation", (event) => resolve(event.effectiveDirective));
        document.body.insertAdjacentHTML("beforeend", "<img src='data:,' onerror='ran=1'>");
    })""")
    assert blocked == "script-src-attr"
    assert page.evaluate("window.ran") is None
    console.faults.clear()
