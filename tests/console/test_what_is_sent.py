"""What the page calls sent or not sent is what the upstream receives."""

import random
import re

import pytest
from playwright.sync_api import expect

from tests.console.page import import_run
from tests.support.checks import ok
from tests.support.replies import Call, Error, Say
from tests.support.transcript import filler

MARKER = re.compile(r"\[[qac]\d+(?:\.\d+)?\]")
QUOTED = re.compile(r"<(earlier_words|earlier_steps|recalled_history)>.*?</\1>", re.DOTALL)
READ_PAGE = """() => [...document.querySelectorAll(".transcript .messages > *")].map((node) => ({
    kind: node.classList[0],
    ...node.dataset,
    unsent: node.classList.contains("unsent"),
    shortened: Boolean(node.querySelector(".shortened")),
    badges: [...node.querySelectorAll(":scope > .badge, :scope > .stack > .badge")]
        .map((each) => each.textContent),
    text: node.classList.contains("message") ? "" : node.textContent,
}))"""


def talk(chat, chance):
    """Take a turn in which the question, each call and the answer hold a marker of their own."""
    turn = chat.turn + 1
    names = chance.choices(["read", "skill", "todowrite"], [10, 1, 1], k=chance.choice([0, 0, 2, 14]))
    calls = [Call(name, {"path": f"[c{turn}.{step}]"}) for step, name in enumerate(names, 1)]
    chat.model.script(*[Say(calls=[call]) for call in calls], f"Answer [a{turn}]")
    chat.ask(filler(chance.choice([5, 150])))
    for step, call in enumerate(calls, 1):
        chat.send(
            chat.wire.results([(call.id, f"Output {turn}.{step} {filler(chance.choice([1, 80]))} ends")])
        )


def intervene(chat, chance, summarizer):
    match chance.choice(["policy", "policy", "pin", "pin", "cut"]):
        case "policy":
            chat.policy(
                keep_turns=chance.choice([None, None, 0, 1, 2]),
                strategy=chance.choice(["drop", "keep_opening", "summarize"]),
                summarizer_model=summarizer.name,
                context_window=chance.choice([None, 1500, 2500]),
                digest=chance.random() < 0.6,
                digest_tokens=chance.choice([None, 300]),
            )
        case "pin":
            scope, message = chance.choice(["turn", "message"]), chance.choice(chat.messages())
            ok(chat.rest("PUT", f"/messages/{message['id']}/pin", {"scope": scope}))
        case "cut":
            body = chance.choice([{"keep_turns": 1}, {"keep_steps": 2}, {"keep_steps": 6}])
            ok(chat.rest("POST", "/compact", body | {"wait": True}), 200, 409)
    chat.settle()


def drawn(console, chat):
    """Open a conversation at its start, load all that is not folded, and describe each line."""
    console.open(chat, "?message=0")
    while not console.at(len(chat.transcript) - 1).count():
        console.transcript.locator(".pager").last.dispatch_event("click")
    return console.page.evaluate(READ_PAGE)


class Received:
    """What the upstream gets of each stored message, as told by the markers in it."""

    def __init__(self, chat, request):
        self.rows = chat.messages()
        parts = [QUOTED.sub("", part.text) for part in request.parts() if part.kind != "result"]
        self.in_place = set(MARKER.findall("\n".join(parts)))
        self.quoted = "".join(found[0] for found in QUOTED.finditer("".join(request.texts("user"))))
        self.results = {part.call_id: part.text for part in request.parts("result")}

    def has(self, row):
        [part] = row["parts"]
        return (
            part["call_id"] in self.results if part["kind"] == "result" else self.marker(row) in self.in_place
        )

    def is_quoted(self, row):
        return row["role"] != "tool" and self.marker(row) in self.quoted

    def is_changed(self, row):
        [part] = row["parts"]
        return self.results.get(part["call_id"], part["text"]) != part["text"] and part["kind"] == "result"

    def marker(self, row):
        return MARKER.search(row["parts"][0]["text"])[0]

    def steps(self, turn):
        rows = [row for row in self.rows if row["turn"] == turn][1:]
        return [rows[at : at + 2] for at in range(0, len(rows), 2)]


def check_turn(item, got):
    turn = int(item["turn"])
    rows, [badge] = [row for row in got.rows if row["turn"] == turn], item["badges"] or [""]
    present, words = [got.has(row) for row in rows], badge.lower().removeprefix("pinned, but ")
    if not badge or badge.startswith("Still sent"):
        assert all(present)
    elif words in ("not sent", "sent only in the digest"):
        assert not any(present)
        assert any(map(got.is_quoted, rows)) == (words != "not sent")
    elif words == "sent only in part":
        assert any(present)
        assert not all(present) or any(map(got.is_changed, rows))
    else:
        assert int(badge.split()[0]) == sum(not any(map(got.has, step)) for step in got.steps(turn))


def check_fold(item, got):
    first, last = map(int, re.search(r"Steps (\d+) to (\d+)", item["text"]).groups())
    steps = got.steps(got.rows[int(item["fold"])]["turn"])[first - 1 : last]
    counts = {
        words: int(number)
        for number, _, words in (it.partition(" ") for it in item["badges"])
        if number.isdigit()
    }
    assert {got.has(row) for step in steps for row in step} == {"Not sent" not in item["badges"]}
    assert counts.get("shortened", 0) == sum(any(map(got.is_changed, step)) for step in steps)
    assert counts.get("in the work log", 0) == sum(got.is_quoted(step[0]) for step in steps)


def check_message(item, got):
    row = got.rows[int(item["position"])]
    assert item["unsent"] != got.has(row)
    assert item["shortened"] == got.is_changed(row) or row["role"] != "tool"
    for badge in item["badges"]:
        assert ("not sent" in badge.lower()) != got.has(row)


def check_divider(item, got):
    def number(pattern):
        return int((re.search(pattern, item["text"]) or [0, 0])[1])

    turns = [[row for row in got.rows if row["turn"] == turn] for turn in range(1, got.rows[-1]["turn"] + 1)]
    if "summarized." not in item["text"]:
        assert number(r"(\d+) earlier turns? \w+ not sent") == sum(not any(map(got.has, it)) for it in turns)
    assert number(r"words from (\d+) turn") == sum(got.is_quoted(rows[0]) for rows in turns)


CHECKS = {"turn": check_turn, "fold": check_fold, "message": check_message, "divider": check_divider}


@pytest.mark.parametrize("seed", range(12))
def test_every_claim_on_the_page_is_true_of_the_next_request(console, converse, summarizer, upstream, seed):
    chance = random.Random(seed)
    chat = converse(["chat", "responses", "messages"][seed % 3], model=upstream.model(template=False))
    summarizer.default, compared = "What came before.", 0
    for _ in range(4):
        talk(chat, chance)
        for _ in range(2):
            intervene(chat, chance, summarizer)
        items = drawn(console, chat)
        console.browse(chat)
        shown = chat.context()
        # An error leaves the conversation as it is, after the upstream has seen the request.
        chat.model.script(Error())
        chat.post([chat.wire.user("Next")])
        request = chat.model.last
        # The new question may itself cause a cut, which no page could have shown.
        if [part.text for part in request.parts()][: len(shown.parts())] != [
            part.text for part in shown.parts()
        ]:
            continue
        got, compared = Received(chat, request), compared + 1
        for item in items:
            CHECKS.get(item["kind"], lambda *_: None)(item, got)
        placed = {int(item["position"]) for item in items if item["kind"] == "message"}
        assert placed >= {row["position"] for row in got.rows if row["standing"]}
    assert compared >= 3


def test_a_pinned_run_reads_as_sent_and_a_kept_step_is_not_folded(console, converse):
    chat = converse()
    chat.policy(keep_turns=0)
    chat.model.script(*[Say(calls=[Call("skill" if step == 5 else "read")]) for step in range(1, 16)])
    chat.say()
    console.open(chat)
    folds = console.transcript.locator(".fold")
    expect(folds).to_contain_text(["Steps 1 to 4Not sent", "Steps 6 to 13Not sent"])
    console.divider.get_by_text("Still sent from above").click()
    console.press("Turn 1 · Assistant · standing context")
    expect(console.at(9)).to_be_focused()

    console.press("Pin turn 1")
    expect(console.turn(1)).to_contain_text("Still sent: pinned")
    expect(folds).to_have_text([re.compile("Steps 1 to 4$"), re.compile("Steps 6 to 13$")])


def test_steps_have_numbers_and_can_be_gone_to(console, converse):
    chat = converse()
    import_run(chat, 300)
    console.open(chat)
    console.menu_item("Go to a turn or step").click()
    console.dialog.get_by_label("Step", exact=True).fill("301")
    console.press("Go")
    expect(console.dialog.get_by_role("alert")).to_have_text("Turn 1 has 300 steps.")
    console.dialog.get_by_label("Step", exact=True).fill("120")
    console.press("Go")
    expect(console.message("file120")).to_be_focused()
    expect(console.transcript.locator(".step:has(+ .found)")).to_have_text("Step 120")


def test_clearing_says_that_the_summary_and_the_digest_go_too(console, converse, summarizer):
    chat = converse()
    chat.summarize_with(summarizer, digest=True)
    chat.talk(7)
    chat.compact(keep_turns=1)
    chat.policy(strategy="drop")
    console.open(chat)
    console.menu_item("Clear context").click()
    expect(console.dialog.get_by_role("status")).to_have_text(
        "1 turn will no longer be sent. The summary of 6 earlier turns goes too. "
        "What the digest holds of 6 turns goes too."
    )


def test_the_users_words_in_mid_turn_are_marked_and_the_next_cut_is_shown(console, converse):
    chat = converse("messages")
    chat.policy(context_window=10_000, compact_at_tokens=5000)
    chat.model.script(Say(calls=[asking := Call("ask_user")]), Say(calls=[reading := Call()]))
    chat.ask()
    chat.send(chat.wire.results([(asking.id, "The blue one")]))
    [results] = chat.wire.results([(reading.id, "Sunny")])
    chat.send([results | {"content": [*results["content"], {"type": "text", "text": "And hurry"}]}])
    console.open(chat)
    expect(console.transcript.locator(".mid-turn")).to_have_text(
        ["The user, in mid-turnThe blue one", "The user, in mid-turnAnd hurry"]
    )
    expect(console.usage).to_contain_text(f"next cut above {chat.usage()['compact_at_tokens']:,}")


def test_thinking_that_a_cut_takes_away_is_marked(console, converse, upstream):
    chat = converse("messages", model=upstream.model(signed=True))
    chat.talk(2, reply=Say("Noted", reasoning="A thought"))
    chat.compact(keep_turns=1)
    console.open(chat)
    expect(console.at(3)).to_contain_text("Sent without its thinking")
    assert chat.say().sent.parts("reasoning") == []


@pytest.mark.parametrize(("strategy", "step"), [("drop", 1), ("drop", 3), ("keep_opening", 2)])
def test_the_next_cut_under_a_turn_limit_comes_in_the_turn_that_is_shown(console, converse, strategy, step):
    chat = converse()
    chat.policy(keep_turns=2, step_turns=step, strategy=strategy)
    chat.say()
    console.open(chat)
    for _ in range(2):
        turn = chat.usage()["compact_at_turn"]
        expect(console.usage).to_contain_text(f"in turn {turn}")
        while chat.turn < turn - 1:
            chat.say()
        before = len(chat.model.last.texts("user"))
        assert len(chat.say().sent.texts("user")) == before + 1 - step


def test_clearing_says_how_many_turns_are_still_sent_in_part(console, converse):
    chat = converse()
    chat.talk(3)
    ok(chat.rest("PUT", f"/messages/{chat.messages()[0]['id']}/pin", {"scope": "message"}))
    console.open(chat)
    console.menu_item("Clear context").click()
    expect(console.dialog.get_by_role("status")).to_contain_text("so part of 1 turn is still sent")
