"""The console as a person finds things in it: by role and name."""

from playwright.sync_api import expect

from tests.support.checks import ok


class Console:
    def __init__(self, page):
        self.page = page
        self.faults = []
        page.on("pageerror", lambda error: self.faults.append(error.message))
        page.on("console", self._note_blocked_content)

        self.rows = page.get_by_role("navigation", name="Conversations").get_by_role("link")
        self.transcript = page.get_by_role("region", name="Messages", exact=True)
        self.messages = self.transcript.get_by_role("article")
        self.divider = page.get_by_role("region", name="Context boundary")
        self.usage = page.get_by_role("region", name="Context usage")
        self.alert = page.get_by_role("alert")
        self.toast = page.get_by_role("status", name="Notifications")
        self.dialog = page.get_by_role("dialog").last
        self.box = page.get_by_role("textbox", name="Message", exact=True)

    def _note_blocked_content(self, message):
        if "Content Security Policy" in message.text:
            self.faults.append(message.text)

    def visit(self, server, route=""):
        return self.page.goto(f"{server.url}/{route and '#' + route}")

    def requests(self):
        """The address and the body's size of all that the page has fetched since `forget_requests`."""
        entries = "performance.getEntriesByType('resource')"
        return self.page.evaluate(f"{entries}.map((entry) => [entry.name, entry.decodedBodySize])")

    def forget_requests(self):
        self.page.evaluate("performance.clearResourceTimings()")

    def clipboard(self):
        return self.page.evaluate("navigator.clipboard.readText()")

    def browse(self, chat):
        self.visit(chat.server, f"/w/{chat.workspace}")

    def open(self, chat, options=""):
        self.visit(chat.server, f"/w/{chat.workspace}/c/{chat.id}{options}")
        expect(self.page.locator(".heading p")).to_contain_text(chat.id)
        # The heading is filled in before the messages have loaded, and until then the box sends nothing.
        expect(self.page.locator(".view.unready")).to_have_count(0)
        expect(self.box).to_be_visible()

    def button(self, name, within=None):
        return (within or self.page).get_by_role("button", name=name, exact=True)

    def press(self, name, within=None):
        self.button(name, within).click()

    def menu_item(self, name):
        self.press("Conversation actions")
        return self.page.get_by_role("menuitem", name=name)

    def turn(self, number):
        return self.transcript.locator(f"[data-turn='{number}']")

    def message(self, text):
        return self.messages.filter(has_text=text)

    def at(self, position):
        return self.transcript.locator(f"[data-position='{position}']")

    def use_tool(self, message, name):
        message.hover()
        message.get_by_label(name, exact=True).click()

    def expect_focus_kept(self):
        self.page.wait_for_function("() => document.activeElement !== document.body")

    def expect_divider_above(self, turn):
        expect(self.transcript.locator(".divider + .turn")).to_have_attribute("data-turn", str(turn))

    def send(self, text):
        expect(self.button("Send")).to_be_visible()
        self.box.fill(text)
        self.box.press("Enter")

    def setting(self, field):
        return self.dialog.locator(f"[data-field={field}]")

    def open_settings(self, chat):
        self.open(chat)
        self.menu_item("Conversation settings").click()
        expect(self.setting("keep_turns")).to_be_visible()

    def enter(self, field, text):
        box = self.setting(field).locator("input")
        box.fill(text)
        box.press("Enter")

    def sign_in(self, key):
        self.page.get_by_label("Key", exact=True).fill(key)
        self.press("Sign in")


def import_turns(chat, turns):
    """Store a history at once. Turn N is `[qN] Question`, `Answer [aN]`."""
    messages = [
        message
        for turn in range(1, turns + 1)
        for message in (
            {"role": "user", "content": f"[q{turn}] Question"},
            {"role": "assistant", "content": f"Answer [a{turn}]"},
        )
    ]
    ok(chat.rest("PUT", "", {"messages": messages}))


def import_run(chat, steps):
    """Store one turn of so many steps. Step N reads `fileN`, and its result is at position 2N."""
    messages = [{"role": "user", "content": "Fix it"}]
    for step in range(1, steps):
        function = {"name": "read", "arguments": f'{{"path": "file{step}"}}'}
        messages += [
            {
                "role": "assistant",
                "tool_calls": [{"id": f"c{step}", "type": "function", "function": function}],
            },
            {"role": "tool", "tool_call_id": f"c{step}", "content": f"Contents of part{step}"},
        ]
    ok(chat.rest("PUT", "", {"messages": [*messages, {"role": "assistant", "content": "Fixed"}]}))
