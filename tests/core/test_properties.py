"""What holds for every history. Each seed makes a history and a policy of its own."""

import random
import re
from contextlib import suppress
from itertools import pairwise

from app import clients
from app.core.tokens import estimate
from app.errors import Conflict
from tests.core.memory import MemoryChat
from tests.support.replies import Call, Say
from tests.support.transcript import filler
from tests.support.wire import WIRES

HISTORIES = 50
"""For each property that takes a history through all its requests."""
TEXTS = {size: filler(size) for size in (1, 10, 40, 120, 900)}


def new_chat(seed, **fixed):
    source = random.Random(seed)
    policy = {
        "strategy": source.choice(["drop", "keep_opening", "summarize"]),
        "summarizer_model": "small",
        "keep_turns": source.choice([None, None, 0, 2]),
        "step_turns": source.choice([1, 3]),
        "context_window": source.choice([None, 800, 800, 1500]),
        "keep_tool_results": source.choice([5, 1, None]),
        "digest": source.choice([None, True]),
    }
    return MemoryChat(source.choice(list(WIRES)), overhead=source.choice([0, 100]), **policy | fixed), source


def take_turn(chat, source):
    """Give each request of a turn, with its plan."""
    new = [chat.question(TEXTS[source.choice([1, 10, 40, 120])])]
    for _ in range(source.choice([0, 0, 1, 3, 12])):
        names = source.choices(["lookup", "skill"], [30, 1], k=source.choice([1, 1, 2]))
        calls = [Call(name, id=f"call{len(chat.history)}-{n}") for n, name in enumerate(names)]
        yield chat.exchange(new, Say(calls=calls, reasoning=source.choice([None, TEXTS[10]]))), chat.plan
        new = chat.wire.results([(call.id, TEXTS[source.choice([1, 40, 120, 900])]) for call in calls])
    yield chat.exchange(new, Say(TEXTS[source.choice([1, 40])])), chat.plan


def act(chat, source):
    """Do what a person might between turns."""
    action = source.randrange(10)
    if action == 0:
        chat.pinned ^= {source.randint(1, chat.turn)}
    elif action == 1:
        with suppress(Conflict):
            chat.compact(source.randrange(3))
    elif action == 2:
        chat.undo()
    elif action == 3:
        with suppress(Conflict):
            chat.compact(keep_steps=source.randrange(4))
    elif action == 4:
        chat.pinned_messages ^= {source.randrange(len(chat.history))}
    if source.randrange(4):
        chat.summarize()


def turns_after_the_cut(chat, context):
    """List the turns that are sent. The previous question may also be sent from before the boundary."""
    plan = chat.next_plan()
    kept = {chat.history[at].turn for at, kinds in plan.kept_as.items() if "previous_reply" in kinds}
    return [turn for turn in context.turns if turn not in kept]


def each_seed(test):
    def run():
        for seed in range(HISTORIES):
            try:
                test(seed)
            except Exception as error:
                error.add_note(f"seed {seed}")
                raise

    return run


def test_any_history_that_is_met_whole_is_cut_to_a_valid_request_that_fits():
    for seed in range(1500):
        chat, source = new_chat(seed, context_window=800, summarizer_model=None)
        for _ in range(source.randint(1, 3)):
            chat.add(chat.question(TEXTS[source.choice([1, 120, 900])]))
            for step in range(source.choice([0, 1, 4])):
                call = Call(source.choice(["lookup", "lookup", "skill"]), id=f"call{chat.turn}-{step}")
                reply = chat.reply(Say(calls=[call], reasoning=source.choice([None, TEXTS[120]])))
                chat.add(*reply, *chat.wire.results([(call.id, TEXTS[source.choice([1, 120, 900])])]))
            chat.add(*chat.reply(Say(TEXTS[source.choice([1, 900])])))
        chat.pinned = {source.randint(0, chat.turn)} - {0}
        request = chat.say()
        assert request.turns[-1] == chat.turn, seed
        assert chat.overhead + sum(estimate(part.text) for part in request.parts()) <= 800, seed


@each_seed
def test_every_request_is_valid_and_fits_whenever_it_can(seed):
    chat, source = new_chat(seed)
    for _ in range(6):
        for request, plan in take_turn(chat, source):
            assert request.turns[-1] == chat.turn
            assert request.turns == sorted(set(request.turns))
            if window := chat.policy.context_window:
                assert plan.tokens <= plan.budget.limit
                assert chat.overhead + sum(estimate(part.text) for part in request.parts()) <= window
        act(chat, source)


@each_seed
def test_a_request_extends_the_last_unless_that_would_pass_the_high_share(seed):
    chat, source = new_chat(seed, keep_turns=None, context_window=1500, summarizer_model=None)
    requests = [each for _ in range(6) for each in take_turn(chat, source)]
    for (before, last), (after, plan) in pairwise(requests):
        added = plan.input.history.last.total_tokens - last.input.history.last.total_tokens
        if last.tokens + added <= last.budget.high and not last.state.trim.has_evictions:
            assert after.extends(before)


@each_seed
def test_undo_restores_the_context(seed):
    chat, source = new_chat(seed)
    for _ in range(source.randint(1, 5)):
        list(take_turn(chat, source))
        act(chat, source)
    chat.summarize()
    before, plan = chat.context().messages, chat.next_plan()
    if plan.lacks_summary:
        return
    try:
        chat.compact(source.randrange(2), source.choice([None, 1, 2]))
    except Conflict:
        return
    assert chat.context().messages != before
    assert chat.undo()
    assert chat.context().messages == before


@each_seed
def test_a_summary_leaves_no_gap_and_no_repeat(seed):
    chat, source = new_chat(seed, strategy="summarize")
    for _ in range(6):
        list(take_turn(chat, source))
        if not source.randrange(4):
            with suppress(Conflict):
                chat.compact(source.randrange(3))
        chat.summarize()
        context = chat.context()
        assert context.summarized + turns_after_the_cut(chat, context) == list(range(1, chat.turn + 1))


@each_seed
def test_a_summary_covers_each_hidden_step_once(seed):
    chat, source = new_chat(
        seed, strategy="summarize", context_window=3000, keep_tool_results=None, digest=None
    )
    calls = []
    for _ in range(2):
        for request, _ in chat.work(source.choice([2, 25]), TEXTS[source.choice([10, 120])]):
            calls = list(dict.fromkeys(calls + [part.call_id for part in request.parts("call")]))
            chat.summarize()
        with suppress(Conflict):
            chat.compact(keep_steps=source.randrange(1, 40))
        context = chat.context()
        summarized = re.findall(r"\[(call\d+)\]", "".join(context.texts("user")))
        assert summarized + [part.call_id for part in context.parts("call")] == calls
        assert sorted(context.summarized + turns_after_the_cut(chat, context)) == list(
            range(1, chat.turn + 1)
        )


@each_seed
def test_standing_context_is_in_every_request(seed):
    chat, source = new_chat(seed, context_window=3000)
    chat.client, rules = clients.named("claude-code"), "<system-reminder>Never push.</system-reminder>"
    skill = Call("skill", {"name": "deploy"})
    opening = chat.dialect.say_blocks([rules, chat.question()["content"]])
    chat.exchange([opening], Say(calls=[skill]))
    chat.exchange(chat.wire.results([(skill.id, TEXTS[40])]), Say("Answer"))
    for _ in range(4):
        for request, plan in take_turn(chat, source):
            if not plan.state.trim.evicted_items:
                assert request.text.count(rules) == 1
                assert (skill.id, TEXTS[40]) in [
                    (part.call_id, part.text) for part in request.parts("result")
                ]
        act(chat, source)
