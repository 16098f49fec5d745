from urllib.parse import parse_qs, urlsplit

from playwright.sync_api import expect

from tests.console.page import import_turns
from tests.support.checks import ok
from tests.support.replies import Call
from tests.support.transcript import filler

PAGE = 50


def scroll_back(console):
    """Scroll to the top, wait for the page above it, and return the message that was first before."""
    position = console.messages.first.get_attribute("data-position")
    console.transcript.evaluate("element => element.scrollTop = 0")
    expect(console.messages.first).not_to_have_attribute("data-position", position)
    return console.transcript.locator(f"[data-position='{position}']")


def test_ten_thousand_messages_open_with_one_page(console, converse):
    chat = converse()
    chat.policy(keep_turns=1000)
    import_turns(chat, 5000)
    console.browse(chat)
    console.forget_requests()
    console.open(chat)
    expect(console.message("[a5000]")).to_be_in_viewport()
    expect(console.messages).to_have_count(PAGE)

    calls = {url: size for url, size in console.requests() if chat.path in url}
    pages = [parse_qs(urlsplit(url).query) for url in calls if "/messages" in url]
    assert [query["limit"] for query in pages] == [[str(PAGE)]]
    assert max(calls.values()) < 40_000

    console.press("Go to the cut")
    expect(console.divider).to_be_in_viewport()
    console.expect_divider_above(4001)
    console.press("First")
    expect(console.message("[q1]")).to_be_in_viewport()
    console.press("Latest")
    expect(console.message("[a5000]")).to_be_in_viewport()


def test_scrolling_back_reaches_the_first_message_and_keeps_the_readers_place(console, converse):
    chat = converse()
    import_turns(chat, 150)
    console.open(chat)
    for _ in range(5):
        expect(scroll_back(console)).to_be_in_viewport()
    expect(console.messages.first).to_have_text("[q1] Question")
    expect(console.messages).to_have_count(4 * PAGE)

    console.transcript.evaluate("element => element.scrollTop = element.scrollHeight")
    expect(console.messages.last).to_have_text("Answer [a125]")


def test_search_finds_a_hidden_message_that_was_never_loaded(console, page, converse):
    chat = converse()
    chat.policy(keep_turns=2)
    import_turns(chat, 150)
    console.open(chat)
    console.press("Search this conversation")
    page.get_by_label("Search messages").fill("[q17]")
    result = page.get_by_role("button", name="Turn 17 · User")
    expect(result).to_contain_text("Not sent")
    expect(result.locator("mark")).to_have_text("[q17]")
    result.click()
    expect(console.message("[q17]")).to_be_in_viewport()


def test_new_turns_are_followed_unless_the_reader_has_scrolled_away(console, converse):
    chat = converse(history="append")
    import_turns(chat, 20)
    chat.turn = 20
    console.open(chat)
    chat.say()
    expect(console.message("[a21]")).to_be_in_viewport()

    console.message("[q5]").scroll_into_view_if_needed()
    expect(console.button("Latest")).to_be_visible()
    chat.say()
    expect(console.message("[a22]")).to_be_attached()
    expect(console.message("[q5]")).to_be_in_viewport()


def test_an_edit_replaces_the_turns_that_left_the_main_branch(console, converse):
    chat = converse()
    chat.talk(3)
    console.open(chat)
    chat.rewind(1)
    chat.say("Edited")
    expect(console.messages).to_have_text(["[q1] Question", "Answer [a1]", "[q2] Edited", "Answer [a2]"])


def test_code_and_tool_calls_are_shown_for_what_they_are(console, converse, api):
    chat = converse(api)
    code = "if rain:\n    stay_in()"
    chat.say(
        calls=[Call("forecast", {"city": "Oslo"})],
        output="Sleet",
        reply=f"## Plan\n- Run `this`\n  - twice\n- Rest\n\n**Then** this:\n```python\n{code}\n```",
    )
    console.open(chat)
    block = console.transcript.get_by_role("figure", name="python")
    assert block.locator("code").text_content() == code
    expect(console.messages.last.get_by_role("heading")).to_have_text("Plan")
    expect(console.messages.last.locator("li > p")).to_have_text(["Run this", "twice", "Rest"])

    for title, content in [("Tool callforecast", "Oslo"), ("Tool result", "Sleet")]:
        part = console.transcript.get_by_role("group").filter(has_text=title)
        part.locator("summary").click()
        expect(part.locator("pre")).to_contain_text(content)


def test_a_shortened_message_shows_both_forms(console, converse):
    chat = converse()
    chat.policy(context_window=4000, keep_tool_results=1)
    chat.talk(3, calls=1, output=filler(1000) + " the end")
    chat.say()
    stored = next(row for row in chat.messages() if row["shortened"])
    console.open(chat)
    message = console.transcript.locator(f"[data-position='{stored['position']}']")
    message.get_by_text("Shortened", exact=True).click()
    expect(message.locator("pre")).to_have_text(stored["sent_parts"][0]["text"])
    message.get_by_text("Tool result", exact=True).click()
    expect(message.locator("pre").first).to_contain_text(stored["parts"][0]["text"][:200])


def test_a_very_long_message_is_drawn_whole_only_on_request(console, page, converse):
    chat = converse()
    chat.say(reply="word " * 5000 + "finale")
    console.open(chat)
    expect(console.messages.last).not_to_contain_text("finale")
    page.get_by_role("button", name="Show all 25,006 characters").click()
    expect(console.messages.last).to_contain_text("finale")


def test_a_pinned_turn_is_marked_and_sent(console, converse):
    chat = converse()
    chat.policy(keep_turns=1)
    chat.talk(3)
    console.open(chat)
    console.press("Pin turn 1")
    expect(console.turn(1)).to_contain_text("Still sent: pinned")
    expect(console.button("Pin turn 1")).to_be_focused()
    assert chat.context().turns == [1, 3]

    console.press("Pin turn 1")
    expect(console.turn(1)).to_contain_text("Not sent")
    assert chat.context().turns == [3]

    console.use_tool(console.message("[q2]"), "Pin this message alone")
    expect(console.message("[q2]")).to_contain_text("Pinned message")
    assert "[q2]" in chat.context().text
    assert "[a2]" not in chat.context().text


def test_a_pin_that_gave_way_says_so(console, converse):
    chat = converse()
    chat.say(filler(3000))
    chat.talk(2)
    ok(chat.rest("PUT", f"/messages/{chat.messages()[0]['id']}/pin"))
    chat.policy(context_window=1000)
    console.open(chat)
    expect(console.turn(1)).to_contain_text("Pinned, but not sent")


def test_a_reply_shows_what_was_recalled_for_it(console, converse):
    chat = converse()
    chat.policy(keep_turns=1, recall_tokens=200)
    chat.say("The gate code is zebra-42")
    chat.talk(3, "Small talk")
    chat.say("What was the gate code?")
    console.open(chat)
    reply = console.message("Answer [a5]")
    reply.get_by_text("Recalled").click()
    quote = reply.get_by_role("blockquote").filter(has_text="zebra-42")
    quote.get_by_role("button", name="Turn 1").click()
    expect(console.messages.first).to_be_focused()
