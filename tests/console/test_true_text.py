"""What was said is shown, copied and linked to as it was said."""

import json

from playwright.sync_api import expect

from tests.support.checks import ok
from tests.support.replies import Call, Say

TYPED = "Use 2**10 and 2**20 in src/**/test/**/*.py\n- timeout\n  # **not** a heading"
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
INLINE = f"data:image/png;base64,{PIXEL}"
REMOTE = "http://127.0.0.1:9/cat.png"
ATTACHMENTS = {
    "chat": [
        {"type": "image_url", "image_url": {"url": INLINE}},
        {"type": "image_url", "image_url": {"url": REMOTE}},
        {"type": "file", "file": {"filename": "report.pdf", "file_data": "AAAA"}},
    ],
    "responses": [
        {"type": "input_image", "image_url": INLINE},
        {"type": "input_image", "image_url": REMOTE},
        {"type": "input_file", "filename": "report.pdf", "file_data": "AAAA"},
    ],
    "messages": [
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}},
        {"type": "image", "source": {"type": "url", "url": REMOTE}},
        {"type": "document", "title": "report.pdf", "source": {"type": "base64", "data": "AAAA"}},
    ],
}


def test_a_message_is_shown_copied_and_linked_to_as_it_was_written(console, page, converse):
    code = "print(2**10)\n" * 1500 + "last_line()"
    reply = (
        f"Half an emoji: \ud83d\n\n| a | b |\n|---|---|\n| **1** | 2**10 or 2**20 |\n\n```python\n{code}\n```"
    )
    chat = converse()
    chat.say(TYPED, marked=False, reply=reply)
    console.open(chat)
    question, answer = console.at(0), console.at(1)
    assert question.inner_text() == TYPED
    expect(answer.get_by_role("cell")).to_have_text(["1", "2**10 or 2**20"])

    expect(answer).not_to_contain_text("last_line")
    console.press("Copy", answer)
    assert console.clipboard() == code
    console.use_tool(question, "Copy message")
    assert console.clipboard() == TYPED
    console.use_tool(question, "Show raw")
    assert (
        json.loads(question.get_by_role("figure", name="JSON").locator("code").inner_text())
        == chat.stored()[0]
    )

    console.use_tool(question, "Copy link")
    page.goto(console.clipboard())
    expect(question).to_be_focused()
    expect(question).to_be_in_viewport()


def test_an_inline_image_is_drawn_and_other_attachments_are_named(console, converse, api):
    chat = converse(api)
    ok(chat.rest("PUT", "", {"api": api, "messages": [{"role": "user", "content": ATTACHMENTS[api]}]}))
    console.open(chat)
    expect(console.transcript.locator("img")).to_have_js_property("naturalWidth", 1)
    expect(console.transcript.locator(".media")).to_have_text(
        [f"Image: {REMOTE} (not fetched)", "File: report.pdf"]
    )


def test_arguments_read_as_text_and_an_error_looks_like_one(console, converse):
    arguments = {"code": 'if a:\n\tsay("你好")', "options": {"id": 12345678901234567890}}
    calls = [{"type": "tool_use", "id": id, "name": "run", "input": arguments} for id in "ab"]
    results = [
        {"type": "tool_result", "tool_use_id": "a", "content": TYPED},
        {"type": "tool_result", "tool_use_id": "b", "content": "Denied", "is_error": True},
    ]
    contents = [("user", "Go"), ("assistant", calls), ("user", results)]
    messages = [{"role": role, "content": content} for role, content in contents]
    chat = converse("messages")
    ok(chat.rest("PUT", "", {"api": "messages", "instructions": TYPED, "messages": messages}))
    console.open(chat)
    console.at(1).locator("summary").first.click()
    expect(console.at(1).locator("pre")).to_have_count(2)
    assert console.at(1).locator("pre").all_inner_texts() == [arguments["code"], "12345678901234567890"]
    expect(console.at(2).locator(".part-title")).to_have_text(["Tool result", "Tool error"])
    console.at(2).locator("summary").first.click()
    assert console.at(2).locator("pre").inner_text() == TYPED

    console.press("Instructions")
    assert console.dialog.locator("pre").inner_text() == TYPED


def test_a_copy_of_a_message_holds_its_calls(console, converse):
    chat = converse()
    chat.model.script(Say("Looking", [Call("read", {"path": "a.py"})]))
    chat.say()
    console.open(chat)
    console.use_tool(console.at(1), "Copy message")
    assert console.clipboard() == 'Looking\nread({"path": "a.py"})'


def test_a_redacted_text_leaves_the_page_and_the_list_is_narrowed_by_user(console, page, converse):
    chat = converse(body={"user": "u1"})
    chat.say("My key is hunter22", reply="Noted: hunter22, twice hunter22")
    converse(id="other").say()
    console.open(chat)
    page.get_by_label("User", exact=True).first.fill("u1")
    page.keyboard.press("Enter")
    expect(console.rows).to_have_count(1)

    console.menu_item("Redact a text").click()
    for text, place, words in [
        ("absent", console.dialog, "is not stored"),
        ("hunter22", console.toast, "4 times"),
    ]:
        console.dialog.get_by_role("textbox").fill(text)
        console.press("Redact")
        expect(place).to_contain_text(words)
    expect(page.locator("body")).not_to_contain_text("hunter22")

    ok(chat.rest("POST", "/redact", {"text": "My key"}))
    expect(console.at(0)).to_have_text("[q1] [redacted] is [redacted]")
