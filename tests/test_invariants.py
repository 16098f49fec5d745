"""Whatever is done to a conversation, in whatever order, the promises about its context hold.

CUTLINE_TEST_EXAMPLES=500 searches further, with new examples on each run.
"""

import os
import re
from dataclasses import dataclass
from itertools import count

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.support.checks import failure, ok
from tests.support.conversation import Conversation
from tests.support.environment import eventually
from tests.support.replies import Call, Gate, Say
from tests.support.transcript import filler, summary_of

EXAMPLES = os.environ.get("CUTLINE_TEST_EXAMPLES")
TAG = re.compile(r"tag\d+")
POLICIES = st.fixed_dictionaries(
    {
        "strategy": st.sampled_from(["summarize", "summarize", "drop", "keep_opening"]),
        "keep_turns": st.sampled_from([None, 0, 1, 3]),
        "step_turns": st.sampled_from([1, 3]),
        "context_window": st.sampled_from([None, 2500, 5000]),
        "keep_tool_results": st.sampled_from([5, 1, None]),
        "recall_tokens": st.sampled_from([0, 300]),
    }
)
SIZES = st.sampled_from([3, 150, 600])
PLACES = st.integers(0, 11)


def tags_in(text):
    return set(TAG.findall(text))


def summarize(request):
    """A summary repeats the tags of its turns, so a turn of another branch would show in it."""
    return " ".join([summary_of(request), *sorted(tags_in(request.text))])


@dataclass
class ManualCut:
    tags: list[str]  # of every turn through the last that it hides
    cleared: list[str]


class Chat(RuleBasedStateMachine):
    """Every question has a tag of its own. Which rules may run never depends on the server's timing."""

    def __init__(self, server, upstream, api):
        super().__init__()
        self.summarizer = upstream.summarizer(default=summarize)
        self.chat = Conversation(server, upstream.model(signed=True), api, instructions="Be brief.")
        self.serial = count(1)
        self.tags, self.pins, self.cuts = [], set(), {}
        self.policy, self.gate = {}, None

    def teardown(self):
        if self.gate:
            self.gate.release()

    @initialize(policy=POLICIES, sizes=st.lists(SIZES, min_size=2, max_size=5))
    def begin(self, policy, sizes):
        self.change_policy(policy)
        for size in sizes:
            self.take_turn(size)

    @rule(sizes=st.lists(SIZES, min_size=1, max_size=3), stream=st.booleans(), append=st.booleans())
    def talk(self, sizes, stream, append):
        self.chat.stream, self.chat.history = stream, "append" if append else "full"
        for size in sizes:
            self.take_turn(size)

    @rule(rounds=st.integers(1, 4), calls=st.integers(1, 3), output=st.sampled_from([3, 300, 3000]))
    def use_tools(self, rounds, calls, output):
        self.take_turn(3, [[Call(id=f"call{n}") for n in range(calls)]] * rounds, filler(output))

    @rule(place=PLACES, size=SIZES)
    def edit(self, place, size):
        kept = 1 + place % (len(self.tags) - 1)
        self.chat.rewind(kept)
        self.chat.history = "full"
        del self.tags[kept:]
        self.take_turn(size)

    @rule(policy=POLICIES)
    def change_policy(self, policy):
        self.policy = policy
        self.chat.policy(summarizer_model=self.summarizer.name, **policy)
        self.chat.model.window = policy["context_window"]

    @rule(place=PLACES)
    def toggle_pin(self, place):
        turn = 1 + place % len(self.tags)
        tag = self.tags[turn - 1]
        question = next(row for row in self.chat.messages() if row["turn"] == turn)
        ok(self.chat.rest("DELETE" if tag in self.pins else "PUT", f"/messages/{question['id']}/pin"), 204)
        self.pins ^= {tag}

    @rule(keep=st.integers(0, 2))
    def compact(self, keep):
        response = self.chat.rest("POST", "/compact", {"keep_turns": keep, "wait": not self.gate})
        if response.status_code == 409:
            allowed = ["nothing_to_compact", *(["summary_in_progress"] if self.gate else [])]
            assert failure(response, 409)["code"] in allowed
            return
        compaction = ok(response)
        assert compaction["status"] in ("done", "summarizing")
        tags = self.tags[: len(self.tags) - keep]
        cleared = tags[self.opening :] if compaction["action"] == "clear" else []
        self.cuts[compaction["id"]] = ManualCut(tags, cleared)

    @rule()
    def undo(self):
        response = self.chat.rest("POST", "/undo")
        if response.status_code == 409:
            failure(response, 409, "nothing_to_undo")
        else:
            assert ok(response)["id"] == list(self.standing)[-1]
            del self.cuts[response.json()["id"]]

    @rule(keep=st.integers(0, 2))
    def compact_and_take_it_back(self, keep):
        before, cuts = self.chat.get("/context")["messages"], len(self.cuts)
        self.compact(keep)
        if len(self.cuts) > cuts:
            compaction_id, _ = self.cuts.popitem()
            self.chat.undo(compaction_id=compaction_id)
            assert self.chat.get("/context")["messages"] == before

    @rule()
    def hold_or_release_the_summarizer(self):
        if self.gate:
            self.gate.release()
        self.gate = None if self.gate else Gate(summarize)
        self.summarizer.default = self.gate or summarize

    @precondition(lambda self: self.tags)
    @invariant()
    def the_history_is_whole_and_the_context_is_sound(self):
        assert self.chat.stored() == self.chat.transcript
        if not self.gate:
            self.chat.settle()
            eventually(lambda: not self.gap(self.chat.context()), "summaries to cover what is hidden")
        self.check(self.chat.context(), len(self.tags))

    def take_turn(self, size, rounds=(), output=""):
        chat, earlier = self.chat, len(self.tags)
        self.tags.append(f"tag{next(self.serial)}")
        start = len(chat.model.requests)
        chat.model.script(*(Say(calls=calls, reasoning="Look it up") for calls in rounds))
        question = f"{self.tags[-1]} {filler(size)}"
        chat.say(question, output=output, reply=Say("Answer", reasoning="Think"))

        assert chat.model.refused == []
        for request in chat.model.requests[start:]:
            assert request.instructions == ["Be brief."]
            asked = [text for text in request.texts("user") if " on this request to save room" not in text]
            assert asked[-1].endswith(f"[q{earlier + 1}] {question}")
            self.check(request, earlier)
            if not self.policy["context_window"]:
                assert not self.gap(request)

    def check(self, context, earlier):
        """`earlier` counts the turns before the current one."""
        sent, summarized = context.turns, context.summarized
        pinned = self.turns_of(self.pins)
        assert sent == sorted(set(sent))
        assert summarized == sorted(set(summarized))
        assert set(sent) & set(summarized) <= pinned
        assert tags_in(context.text) <= set(self.tags)
        assert not tags_in(context.text) & (self.cleared - self.pins)
        assert not self.turns_of(self.cleared) & set(summarized)
        if self.policy["context_window"]:
            return
        assert pinned <= set(sent)
        assert not self.turns_of(tags_in(context.recalled)) & set(sent)
        if not self.standing and self.policy["strategy"] != "summarize":
            keep, step = self.policy["keep_turns"], self.policy["step_turns"]
            boundary = (
                0 if keep is None else self.opening + max(earlier - keep - self.opening, 0) // step * step
            )
            assert sent == [t for t in self.turns if t > boundary or t <= self.opening or t in pinned]

    def gap(self, context):
        """The turns that are neither sent, summarized nor cleared, under a policy that promises none."""
        covered = {*context.turns, *context.summarized, *self.turns_of(self.cleared)}
        return self.policy["strategy"] == "summarize" and set(self.turns) - covered

    def turns_of(self, tags):
        return {turn for turn, tag in enumerate(self.tags, 1) if tag in tags}

    @property
    def turns(self):
        return range(1, len(self.tags) + 1)

    @property
    def opening(self):
        return int(self.policy["strategy"] == "keep_opening")

    @property
    def standing(self):
        """A cut applies only to a history that holds everything it hides."""
        return {id: cut for id, cut in self.cuts.items() if cut.tags == self.tags[: len(cut.tags)]}

    @property
    def cleared(self):
        return {tag for cut in self.standing.values() for tag in cut.cleared}


def test_the_context_is_sound_after_any_sequence_of_actions(start_server, upstream, api):
    server = start_server(summary_wait=0.1, compact_wait=0.1)
    run_state_machine_as_test(
        lambda: Chat(server, upstream, api),
        settings=settings(
            max_examples=int(EXAMPLES or 3),
            stateful_step_count=20,
            derandomize=not EXAMPLES,
            database=None,
            deadline=None,
            # Shrinking replays whole conversations, and would outlast the test's time limit.
            phases=[Phase.generate, Phase.shrink] if EXAMPLES else [Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )
