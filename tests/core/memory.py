"""A conversation held in memory: the core and the dialects, with no server and no database."""

import dataclasses
import json
import re

from msgspec.structs import replace

from app import clients
from app.core.history.branch import History
from app.core.planning import manual_cuts, planner
from app.core.planning.given import PlanInput
from app.core.planning.state import CarriedState
from app.core.planning.summaries import summary_task
from app.core.policy import Policy
from app.core.recall.selection import recall
from app.core.recall.terms import index_terms
from app.core.storage import Postings
from app.dialects import DIALECTS
from app.dialects.rendering import render_messages
from tests.support.model import Model, Request
from tests.support.replies import Call, Say
from tests.support.transcript import Entry, Part, Transcript, summary_of
from tests.support.wire import WIRES


class MemoryStorage:
    """The in-memory twin of the core's `Storage`. It notes each position that it is asked for."""

    def __init__(self, parse):
        self.parse = parse
        self.main = History([], [])
        self.written = []
        self.touched = set()

    def meta(self, position):
        self.touched.add(position)
        return self.main[position]

    def turn_start(self, turn):
        return self.main.turn_start(turn)

    def read(self, start, stop):
        self.touched.update(range(start, stop))
        return self.main.read(start, stop)

    def pick(self, positions):
        self.touched.update(positions)
        return self.main.pick(positions)

    def summaries(self, through):
        within = [summary for summary in self.written if summary.anchor.position <= through.position]
        return iter(sorted(within, key=lambda summary: (summary.anchor.position, summary.id), reverse=True))

    def postings(self, terms, stop, cleared):
        found = {term: {} for term in terms}
        for meta, body in zip(*self.main.read(0, stop), strict=True):
            for term in index_terms(self.parse(body).transcript) & found.keys():
                if meta.turn not in cleared:
                    found[term][meta.position] = meta.tokens
        return {term: Postings(sizes, len(sizes)) for term, sizes in found.items()}


class MemoryChat:
    """Plans each request as the proxy does, and has the strict upstream's rules check it."""

    def __init__(self, api="chat", *, overhead=0, client=None, **policy):
        self.api, self.wire, self.dialect = api, WIRES[api], DIALECTS[api]
        self.policy, self.overhead = Policy(**policy), overhead
        self.model = Model(exacting=True)
        self.storage = MemoryStorage(self.dialect.parse_encoded)
        self.state, self.cuts, self.pinned = CarriedState(), [], set()
        self.client, self.pinned_messages = clients.named(client), set()
        self.turn = 0
        self.plan = None
        self.digests = {}

    @property
    def history(self):
        return self.storage.main

    def change(self, **fields):
        self.policy = Policy(**self.policy.model_dump() | fields)

    def add(self, *messages):
        """Store messages, as an import does."""
        bodies = [json.dumps(message).encode() for message in messages]
        self.storage.main = self.history.extended([self.dialect.parse(each) for each in messages], bodies)

    def question(self, text="Question"):
        self.turn += 1
        return self.wire.user(f"[q{self.turn}] {text}")

    def reply(self, say):
        body = {"model": "memory", self.wire.FIELD: []}
        return self.wire.reply_messages(self.wire.render(body, say, None))

    def preload(self, turns, text="Question", answer="Answer"):
        self.add(*(each for _ in range(turns) for each in (self.question(text), *self.reply(Say(answer)))))

    def say(self, text="Question", answer="Answer"):
        return self.exchange([self.question(text)], answer)

    def exchange(self, messages, say):
        """Send new messages, store them with the reply, and give what the upstream received."""
        stored = len(self.history)
        self.add(*messages)
        self.plan = planner.plan(self.input(self.history.last.turn))
        recalled = recall(self.plan, stored)
        request = self.render(self.plan, recalled.quotation)
        self.model.check(request)
        self.state = replace(self.plan.state, recall=recalled.chosen)
        self.add(*self.reply(Say(say) if isinstance(say, str) else say))
        return request

    def work(self, steps, output="Done", text="Task", answer="Answer", **reply):
        """Take a turn of so many steps before the answer. Gives each request, with its plan."""
        new = [self.question(text)] if isinstance(text, str) else text
        for _ in range(steps):
            call = Call(id=f"call{len(self.history)}")
            yield self.exchange(new, Say(calls=[call], **reply)), self.plan
            new = self.wire.results([(call.id, f"[{call.id}] {output}")])
        yield self.exchange(new, Say(answer)), self.plan

    def run(self, steps, messages=None, answer="Answer"):
        """Take a turn of these steps, each a call, its output and the model's words. Returns the requests."""
        sent, new = [], messages or [self.question()]
        for call, output, words in steps:
            sent.append(self.exchange(new, Say(words, [call])))
            new = self.wire.results([(call.id, output)])
        return [*sent, self.exchange(new, Say(answer))]

    def input(self, current):
        return PlanInput(
            history=History([], [], self.history.last, self.storage),
            current=current,
            parse=self.dialect.parse_encoded,
            policy=self.policy,
            window=self.policy.context_window,
            overhead=self.overhead,
            state=self.state,
            cuts=list(self.cuts),
            pinned=set(self.pinned),
            pinned_messages=set(self.pinned_messages),
            client=self.client,
            signs_thinking=self.dialect.signs_thinking,
            storage=self.storage,
            digests=self.digests,
        )

    def next_plan(self, *, ahead=False):
        return planner.plan(self.input(self.history.next_turn), ahead=ahead)

    def context(self):
        return self.render(self.next_plan())

    def render(self, plan, quotation=None):
        bodies = render_messages(self.dialect, plan, quotation, None).bodies
        request = Request("POST", "", {}, {}, self.wire.request(None, [json.loads(body) for body in bodies]))
        request.read_as(self.api)
        return request

    def compact(self, keep_turns=0, keep_steps=None):
        cut = manual_cuts.propose(self.next_plan(), manual_cuts.Ask(keep_turns, keep_steps), 0)
        self.cuts.append(dataclasses.replace(cut, id=1 + max([0, *(each.id for each in self.cuts)])))
        self.summarize()

    def undo(self):
        cut = manual_cuts.undoable(self.next_plan())
        if cut:
            self.cuts.remove(cut)
            self.storage.written = [each for each in self.storage.written if each.compaction_id != cut.id]
        return cut

    def summarize(self):
        """Write the summaries that are due: those of the worker, then one that a request would wait for."""
        while (
            (plan := self.next_plan(ahead=True)).lacks_summary
            or plan.pending_cut
            or (plan := self.next_plan()).worth_waiting
        ):
            task = summary_task(plan, self.api)
            texts = [task.previous or "", *(plan.input.parse(body).transcript for _, body in task.messages)]
            text = summary_of(Transcript([Entry("user", [Part("text", text) for text in texts])]))
            text = " ".join([text, *re.findall(r"\[call\d+\]", " ".join(texts))])
            written = self.storage.written
            assert len(written) < 1000, "the summaries never catch up"
            written.append(dataclasses.replace(task.summary(text), id=len(written) + 1))
            self.cuts = [dataclasses.replace(cut, status="done") for cut in self.cuts]
