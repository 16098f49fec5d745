"""The README's picture: real conversations with the demo model, seen through the console."""

import sys
import tempfile
from pathlib import Path

from playwright.sync_api import expect

from tests.console.browser import chromium, find_chromium
from tests.console.page import Console
from tests.support.conversation import Conversation
from tests.support.environment import LOOPBACK
from tests.support.model import Model
from tests.support.server import Server

OTHER_CHATS = [
    ("support", "Why was my card charged twice?", 3),
    ("research", "Compare three ways to shard a queue", 6),
    ("coding", "Fix the flaky upload test", 9),
    ("support", "Export last month's invoices as CSV", 2),
    ("research", "Draft release notes for version 2.4", 4),
]
QUESTIONS = [
    "Plan the move of our orders database to PostgreSQL",
    "It holds 40 GB, and we can be down for 15 minutes.",
    "Order ids must stay the same: invoices print them.",
    "Use logical replication, not a dump and restore.",
    "The cutover is on Sunday at 02:00 UTC.",
    "Keep the old database read-only for a week.",
    "Which checks should run before the cutover?",
    "Now write the rollback steps.",
]
COMPACTED_AFTER = {6, 7}


def converse(server, id, agent):
    return Conversation(server, Model(name="demo"), workspace="default", agent=agent, id=id)


def hold_conversations(server):
    """Returns the one to show, whose older turns are summarized."""
    for number, (agent, opener, turns) in enumerate(OTHER_CHATS):
        chat = converse(server, f"chat-{number}", agent)
        chat.say(opener, marked=False)
        chat.talk(turns - 1, "Go on.", marked=False)

    chat = converse(server, "orders-migration", "coding")
    chat.policy(strategy="summarize", summarizer_model="demo-summarizer", context_window=1536)
    for turn, question in enumerate(QUESTIONS, 1):
        chat.say(question, marked=False)
        if turn in COMPACTED_AFTER:
            chat.compact()
    return chat


def photograph(chat, target):
    with chromium(find_chromium() or sys.exit("Chromium is not on PATH.")) as browser:
        console = Console(browser.new_page(viewport={"width": 1280, "height": 985}, reduced_motion="reduce"))
        console.open(chat)
        console.divider.get_by_text("Summary sent to the model").click()
        console.transcript.evaluate("element => element.scrollTop = element.scrollHeight")
        expect(console.button("Latest")).to_be_hidden()
        expect(console.rows).to_have_count(len(OTHER_CHATS) + 1)
        console.page.screenshot(path=target)


def main(target):
    # The harness insists on an upstream, which --demo never calls.
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(Path(folder), f"http://{LOOPBACK}:1/v1", flags=["--demo"]) as server,
    ):
        photograph(hold_conversations(server), target)


if __name__ == "__main__":
    main(sys.argv[1])
