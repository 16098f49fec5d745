"""The README's picture: a scripted agent's run through the proxy, seen in the console."""

import sys
import tempfile
from pathlib import Path

from playwright.sync_api import expect

from tests.console.browser import chromium, find_chromium
from tests.console.page import Console
from tests.support.conversation import Conversation
from tests.support.replies import Call, Say
from tests.support.server import Server
from tests.support.transcript import filler
from tests.support.upstream import Upstream

OTHER_CHATS = [
    ("support", "Why was my card charged twice?", 3),
    ("research", "Compare three ways to shard a queue", 6),
    ("coding", "Fix the flaky upload test", 9),
    ("support", "Export last month's invoices as CSV", 2),
    ("research", "Draft release notes for version 2.4", 4),
]
OPENING = [
    ("Move our orders database to PostgreSQL.", "How long can it be down?"),
    ("15 minutes at most. Order ids must not change: invoices print them.", "Then I will replicate first."),
]
TASK = "Port every query, and run the tests."
STEPS = 96
LAST_STEPS = [
    (Call("edit", {"path": "orders/refunds.py", "old": "IFNULL(", "new": "COALESCE("}), "Edited 1 line"),
    (Call("bash", {"command": "pytest -q tests/orders"}), "214 passed in 9.81s"),
]
ANSWER = "All **214 tests** pass on PostgreSQL. `orders.id` keeps its values, and new ids follow on."
MODEL = "claude-sonnet-4-5"
WINDOW = 32_000


def run_agent(server, upstream):
    chat = Conversation(server, upstream.model(name=MODEL), workspace="default", agent="coding", id="orders")
    chat.instructions = "You are a coding agent."
    chat.policy(context_window=WINDOW, digest=True, keep_tool_results=None)
    for question, answer in OPENING:
        chat.say(question, marked=False, reply=answer)
    reads = [(Call("read", {"path": f"orders/query_{step}.py"}), filler(1200)) for step in range(STEPS)]
    steps = reads + LAST_STEPS
    chat.model.script(*[Say(calls=[call]) for call, _ in steps], ANSWER)
    chat.ask(TASK, marked=False)
    for call, output in steps:
        chat.send(chat.wire.results([(call.id, output)]))
    return chat


def photograph(chat, target):
    with chromium(find_chromium() or sys.exit("Chromium is not on PATH.")) as browser:
        console = Console(browser.new_page(viewport={"width": 1280, "height": 1110}, reduced_motion="reduce"))
        console.open(chat)
        console.divider.get_by_text("Digest sent to the model").click()
        console.transcript.evaluate("element => element.scrollTop = element.scrollHeight")
        console.page.mouse.move(0, 0)
        expect(console.button("Latest")).to_be_hidden()
        expect(console.button("Instructions")).to_be_visible()
        expect(console.rows).to_have_count(len(OTHER_CHATS) + 1)
        console.page.screenshot(path=target)


def main(target):
    with (
        tempfile.TemporaryDirectory() as folder,
        Upstream() as upstream,
        Server(Path(folder), upstream.url) as server,
    ):
        for number, (agent, opener, turns) in enumerate(OTHER_CHATS):
            chat = Conversation(
                server, upstream.model(), workspace="default", agent=agent, id=f"chat-{number}"
            )
            chat.say(opener, marked=False)
            chat.talk(turns - 1, "Go on.", marked=False)
        photograph(run_agent(server, upstream), target)


if __name__ == "__main__":
    main(sys.argv[1])
