import re

from playwright.sync_api import expect

from tests.support.replies import Call, Say, Tokens


def reply_measuring(tokens):
    return Say("Noted", usage=Tokens(tokens - 10, 10))


def test_the_strip_fills_and_changes_colour(console, converse):
    chat = converse()
    chat.policy(context_window=1000, auto_compact=False)
    chat.say(reply=reply_measuring(250))
    console.open(chat)
    meter = console.usage.get_by_role("meter")
    colours = set()
    for tokens, words in [(250, "25% used"), (750, "75% used, filling up"), (950, "95% used, nearly full")]:
        chat.model.script(reply_measuring(tokens))
        console.send("More")
        expect(console.usage).to_contain_text(f"{words}{tokens} of 1,000 tokens")
        fill = meter.locator("div")
        assert round(1000 * fill.bounding_box()["width"] / meter.bounding_box()["width"]) == tokens
        colours.add(fill.evaluate("element => getComputedStyle(element).backgroundColor"))
    assert len(colours) == 3
    chat.model.script(reply_measuring(1150))
    console.send("More")
    expect(console.usage).to_contain_text("115% used, over the window")


def test_the_strip_reads_compacted_until_a_reply_is_measured(console, converse):
    chat = converse()
    chat.policy(context_window=1000)
    chat.talk(2)
    chat.compact()
    console.open(chat)
    expect(console.usage).to_contain_text("Compacted")
    expect(console.usage).not_to_contain_text(re.compile(r"\d"))
    expect(console.usage.locator(".usage-bar")).not_to_have_css("opacity", "1")

    chat.say(reply=reply_measuring(100))
    expect(console.usage.get_by_role("meter")).to_have_attribute("aria-valuenow", "10")
    expect(console.usage).not_to_contain_text("Compacted")


def test_the_strip_never_guesses(console, page, converse, upstream):
    silent = converse(id="silent", model=upstream.model(usage="never"))
    silent.say()
    console.open(silent)
    expect(console.usage).to_contain_text("Not measured")
    expect(console.usage).not_to_contain_text(re.compile(r"\d"))
    expect(page.get_by_role("img", name="Measured context size")).to_have_count(0)

    windowless = converse(id="windowless")
    windowless.say(reply=reply_measuring(300))
    console.open(windowless)
    expect(console.usage).to_contain_text("300 tokens")
    expect(console.usage).not_to_contain_text("%")
    expect(console.usage.get_by_role("meter")).to_have_count(0)


def test_the_chart_shows_each_turns_size_and_marks_the_cuts(console, page, converse):
    chat = converse()
    chat.say(reply=reply_measuring(100))
    chat.say(calls=1, reply=reply_measuring(400))
    chat.compact()
    chat.say(reply=reply_measuring(50))
    chat.policy(keep_turns=0)
    chat.say(reply=reply_measuring(60))
    console.open(chat)
    chart = page.get_by_role("img", name="turns 1 to 4: peak 400 tokens, 2 cuts")
    expect(chart).to_be_visible()
    assert chart.locator("title").all_text_contents() == [
        "Turn 1: 100 tokens",
        "Turn 2: 400 tokens",
        "Turn 3: 50 tokens, after a manual cut",
        "Turn 4: 60 tokens, after an automatic cut",
    ]
    first, second, *_ = [float(bar.get_attribute("height")) for bar in chart.locator(".chart-bar").all()]
    assert second == 4 * first
    expect(chart.locator(".chart-cut")).to_have_count(2)

    chat.policy(keep_turns=None)
    chat.compact()
    expect(page.get_by_role("img", name="3 cuts").locator(".chart-cut.manual")).to_have_count(2)


def test_the_chart_covers_every_request_of_a_long_run(console, page, converse):
    chat = converse(history="append")
    chat.say(reply=reply_measuring(9000))
    chat.compact()
    chat.model.script(*[Say(calls=[Call()], usage=Tokens(90, 10)) for _ in range(104)])
    chat.say(reply=reply_measuring(100))
    console.open(chat)
    expect(page.get_by_role("img", name="requests 1 to 106: peak 9,000 tokens, 1 cut")).to_be_visible()
