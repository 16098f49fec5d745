"""What holds of the order of ranks, for any agent's history. Each seed makes a history and a policy."""

import json
import random
import re
from contextlib import suppress

from msgspec import json as msgspec_json

from app.core.planning import planner
from app.core.planning.digest.entries import Rank
from app.core.planning.layout import Layout
from app.core.planning.state import CarriedState, TrimState
from app.core.shortening import BULKY_CHARACTERS
from app.errors import Conflict
from tests.core.memory import MemoryChat
from tests.core.test_properties import each_seed
from tests.support.replies import Call, Say
from tests.support.transcript import filler
from tests.support.wire import WIRES

TEXTS = [filler(size) for size in (1, 30, 150, 700)]
TOOLS = {"read": 8, "write": 3, "todowrite": 2, "skill": 0.3, "ask_user": 1, "late": 1}


class Agent:
    """Works through random turns. Each text holds a mark, such as `R3z` for a remark in turn 3."""

    def __init__(self, seed, **fixed):
        self.source = source = random.Random(seed)
        policy = {
            "context_window": source.choice([2500, 4000, 8000]),
            "compact_at_tokens": source.choice([None, None, 2000]),
            "keep_tool_results": source.choice([3, 0]),
            "digest": source.choice([None, True, True]),
        }
        self.chat = MemoryChat(source.choice(list(WIRES)), client="opencode", **policy | fixed)
        self.chat.model.template = False
        self.open_calls = []

    def turn(self):
        """Yield each request of a turn, with its plan."""
        chat, source = self.chat, self.source
        new = [chat.question(f"U{chat.turn + 1}z {source.choice(TEXTS)}")]
        for _ in range(source.choice([0, 2, 7])):
            call = self._call()
            say = Say(f"R{chat.turn}z", [call], reasoning=source.choice([None, TEXTS[1]]))
            yield chat.exchange(new, say), chat.plan
            new = self._results(call)
        yield chat.exchange(new, Say(f"C{chat.turn}z {source.choice(TEXTS)}")), chat.plan

    def _call(self):
        chat, source = self.chat, self.source
        [name] = source.choices(list(TOOLS), list(TOOLS.values()))
        arguments = {"path": f"P{chat.turn}z", "text": TEXTS[2] if name == "write" else ""}
        extra = {"async": True} if (name, chat.api) == ("late", "responses") else {}
        return Call(name, arguments, f"call{len(chat.history)}", extra)

    def _results(self, call):
        """Answer a call, unless it stays open, and perhaps one that was left open earlier."""
        chat, source = self.chat, self.source
        late = [(self.open_calls.pop(), TEXTS[2])] if self.open_calls and source.random() < 0.2 else []
        output = (
            f"A{chat.turn}z"
            if call.name == "ask_user"
            else source.choice(TEXTS[: 4 if call.name == "read" else 2])
        )
        if call.name != "late" or chat.api == "chat":
            return chat.wire.results([(call.id, output), *late])
        self.open_calls.append(call.id)
        if chat.api == "responses":
            return chat.wire.results(late) or [{"role": "developer", "content": "Still running"}]
        [message] = chat.wire.results([(call.id, output), *late])
        message["content"][0]["status"] = "running"
        return [message]


def turns_marked(letters, text):
    return {int(turn) for turn in re.findall(rf"\b[{letters}](\d+)z", text)}


@each_seed
def test_nothing_goes_while_a_lower_rank_is_left(seed):
    agent, boundary = Agent(seed), 0
    for _ in range(6):
        for request, plan in agent.turn():
            trim, history, turn = plan.state.trim, plan.input.history, agent.chat.turn
            assert plan.tokens <= plan.budget.limit
            if plan.boundary > boundary and not trim.evicted_items:
                # A turn or a step has just been hidden, so no old output or argument is left.
                old = request.parts("call")[:-4]
                bulky = [call for call in old if call.name == "write" and len(call.text) > BULKY_CHARACTERS]
                assert (
                    len(bulky) <= ("previous_reply" in str(plan.kept_as))
                    or plan.input.history.last.total_results < 4
                )
                names = {call.call_id: call.name for call in old}
                outputs = [part for part in request.parts("result")[:-4] if names.get(part.call_id) == "read"]
                assert all(len(part.text) < 100 for part in outputs)
            boundary = plan.boundary
            if turn > 1 and turn - 1 not in turns_marked("C", " ".join(request.texts("assistant"))):
                # The previous reply is missing, so it cannot fit even with all lower ranks gone.
                reply = history.turn_end(turn - 1).tokens
                assert barest(plan) + min(reply, plan.budget.limit / 3) > 0.75 * plan.budget.limit
            if trim.digest_limit is not None:
                assert plan.boundary >= history.turn_start(turn - 1)


def barest(plan):
    """Return the size of what outranks the previous reply, or is the newest step."""
    history = plan.input.history
    lasting = Layout(plan.input).lasting_tokens(TrimState())
    newest = history.last.total_tokens - history[max(history.last.last_reply - 3, 0)].total_tokens
    return lasting + history[history.turn_start(plan.input.current)].tokens + newest


@each_seed
def test_the_digest_gives_up_its_log_first_and_the_users_words_last(seed):
    agent = Agent(seed, digest=True, digest_tokens=1500, context_window=8000, keep_turns=0)
    users, closings = set(), set()
    for _ in range(8):
        list(agent.turn())
        entries = agent.chat.next_plan().digest.entries
        before, turn = (users, closings), agent.chat.turn
        older = [entry for entry in entries if entry.turn < turn]
        users = {entry.text for entry in entries if entry.rank == Rank.USER}
        closings = {entry.text for entry in entries if entry.rank == Rank.CLOSING}
        if before[0] - users or before[1] - closings:
            assert not any(entry.in_log for entry in older)
        if before[0] - users:
            assert sum(entry.rank == Rank.CLOSING for entry in older) <= 5


@each_seed
def test_nothing_that_was_cleared_reaches_the_digest(seed):
    agent = Agent(seed, digest=True, keep_turns=random.Random(seed).choice([None, 0, 1]))
    chat, source = agent.chat, agent.source
    for _ in range(6):
        list(agent.turn())
        # This fills the cache with a digest that holds what is about to be cleared.
        chat.context()
        if source.random() < 0.4:
            with suppress(Conflict):
                chat.compact(source.randrange(2))
        elif source.random() < 0.2:
            chat.undo()
        cleared = max([cut.anchor.turn for cut in chat.cuts], default=0)
        text = "".join(section.text for section in chat.next_plan().digest.sections)
        assert min(turns_marked("URCPA", text), default=99) > cleared


def test_a_digest_that_was_cached_before_a_clear_is_not_used_after_it():
    chat = MemoryChat(digest=True, keep_turns=0)
    chat.preload(3)
    assert chat.context().digested == [1, 2, 3]
    chat.change(keep_turns=None)
    chat.compact()
    assert chat.context().digested == []


@each_seed
def test_pins_and_cuts_never_part_a_call_from_its_late_result(seed):
    """The strict upstream checks each request."""
    agent = Agent(seed, keep_turns=random.Random(seed).choice([None, 0, 1]))
    chat, source = agent.chat, agent.source
    for _ in range(6):
        for request, _ in agent.turn():
            assert request.turns[-1] == chat.turn
        results = [meta.position for meta in chat.history.metas if meta.role == "tool"]
        chat.pinned_messages = set(source.sample(results, min(len(results), 2)))
        chat.pinned = {source.randint(1, chat.turn)} if source.random() < 0.3 else set()


@each_seed
def test_the_estimate_is_the_size_of_what_is_rendered(seed):
    agent = Agent(seed)
    for _ in range(5):
        for request, plan in agent.turn():
            rendered = sum(agent.chat.dialect.parse(message).tokens for message in request.messages)
            # The estimate allows for a made-up message at each seam, which few need.
            slack = 40 + 12 * len(plan.spans) + 9 * len(request.parts("result"))
            assert -0.02 * rendered - 10 <= plan.tokens - rendered <= slack


def test_planning_reads_about_as_much_for_each_pin_however_many_overflow():
    def reads(pins):
        chat = MemoryChat(context_window=4000)
        chat.preload(pins, filler(50))
        chat.pinned, start_of, calls = set(range(1, pins + 1)), chat.storage.turn_start, []
        chat.storage.turn_start = lambda turn: calls.append(turn) or start_of(turn)
        assert 30 < len(chat.say().turns) < 50
        return len(calls) / pins

    assert reads(1600) < 1.5 * reads(200)


def test_state_from_the_last_release_is_read_and_gains_the_previous_reply(api):
    chat = MemoryChat(api, context_window=4000)
    chat.say(answer="The list")
    for _, plan in chat.work(40, filler(200)):
        if plan.hidden_steps:
            break
    stored = json.loads(msgspec_json.encode(chat.state))
    old = {name: value for name, value in stored["shape"].items() if name in ("cut", "step", "outputs")}
    item = [["mode"], [[0, 9, None, ["mode"]]], None, None]
    stored |= {"shape": old | {"yielded": ["digest"]}, "landmarks": ["1a2b3c4d", 3, [item]]}
    del stored["standing"]
    chat.state = msgspec_json.decode(json.dumps(stored), type=CarriedState)
    call = chat.dialect.parse_encoded(chat.history.bodies[-1]).parts[-1].call_id
    first, second = chat.run([(Call(), "Done", "")], chat.wire.results([(call, "Done")]))
    assert ("The list" in first.text, second.extends(first)) == (True, True)
    assert planner.plan(chat.input(2)).boundary == plan.boundary
