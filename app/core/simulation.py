"""Replaying a stored conversation through the planner, to see what a policy would have done to it."""

import dataclasses
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from app.core.cuts import Summary
from app.core.history.branch import History
from app.core.history.chain import Anchor, MessageMeta, Position
from app.core.history.message import Api
from app.core.planning import planner
from app.core.planning.given import PlanInput
from app.core.planning.plan import Plan
from app.core.planning.state import CarriedState
from app.core.planning.summaries import summary_task
from app.core.recall.selection import recall
from app.core.storage import Postings, Storage
from app.core.tokens import ReportedUsage, estimate
from app.jsontext import Encoded

CACHED_PRICE, UNCACHED_PRICE = 0.1, 1.25
# Recall searches the index, which is too slow to do for every turn of a long conversation.
_MOST_SEARCHES = 25


class Outcome(NamedTuple):
    requests: int
    cuts: int
    largest_prompt: int
    input_cost: float
    user_messages_kept: float


class _MemoryStorage:
    """A `Storage` that holds the main branch in memory, with the replay's placeholder summaries."""

    def __init__(self, stored: History, index: Storage) -> None:
        self.main = History(*stored.read(0, len(stored)))
        self.written: list[Summary] = []
        self._index = index

    def meta(self, position: int) -> MessageMeta:
        return self.main.metas[position]

    def turn_start(self, turn: int) -> Position:
        return self.main.turn_start(turn)

    def read(self, start: int, stop: int) -> tuple[list[MessageMeta], list[Encoded]]:
        return self.main.read(start, stop)

    def pick(self, positions: Collection[int]) -> list[tuple[MessageMeta, Encoded]]:
        return self.main.pick(positions)

    def summaries(self, through: Anchor) -> Iterator[Summary]:
        return (summary for summary in reversed(self.written) if summary.anchor.position <= through.position)

    def postings(self, terms: Sequence[str], stop: int, cleared: range) -> dict[str, Postings]:
        return self._index.postings(terms, stop, cleared)


class Replay:
    """Plans each request of the main branch in order, with no manual cut, and with summaries always ready."""

    def __init__(self, stored: PlanInput, api: Api, render: Callable[[Plan], Sequence[Encoded]]) -> None:
        assert stored.storage
        self._api, self._render = api, render
        self._storage = _MemoryStorage(stored.history, stored.storage)
        newest = next(stored.storage.summaries(stored.history.last.anchor), None)
        self._summary_tokens = newest.tokens if newest else stored.policy.summary_tokens
        self._given = dataclasses.replace(stored, cuts=(), summarizing=None, storage=self._storage)
        self._state = CarriedState(calibration=stored.state.calibration)
        self._search_every = stored.history.last.turn // _MOST_SEARCHES + 1
        self._searched_turn, self._recalled = 0, 0
        self._rendered: tuple[Plan, bytes] | None = None
        self.requests: list[ReportedUsage] = []
        """The size of each request that has been replayed, of its cached part and of its reply."""
        self.summaries: list[ReportedUsage] = []

    def run(self, between_requests: Callable[[], object]) -> Outcome:
        size, overhead = self._state.calibration.size, self._given.overhead
        cuts, scale = 0, self._state.calibration.scale
        largest = cost = whole_cost = whole_before = 0.0
        before: Plan | None = None
        for last, reply in _requests(self._storage.main.metas):
            plan = self._plan(last)
            recalled = self._recall(plan)
            is_cut = _is_cut(before, plan)
            cached = 0.0
            if before:
                cached = size(self._common_prefix_tokens(before, plan) if is_cut else before.tokens)
                cached = min(cached + recalled * (before.input.current == last.turn), size(plan.tokens))
            prompt, whole = size(plan.tokens + recalled), size(overhead + last.total_tokens)
            cuts, largest = cuts + is_cut, max(largest, prompt)
            self.requests.append(ReportedUsage(round(prompt), round(scale * reply), round(cached)))
            cost, whole_cost = cost + _cost(prompt, cached), whole_cost + _cost(whole, whole_before)
            before, whole_before = plan, whole
            between_requests()
        if not before:
            return Outcome(0, 0, 0, 1.0, 1.0)
        shares = round(cost / whole_cost, 4), round(_share_of_user_messages_sent(before), 4)
        return Outcome(len(self.requests), cuts, round(largest), *shares)

    def _input(self, last: MessageMeta, *, answered: bool = False) -> PlanInput:
        history = History([], [], last, self._storage)
        return dataclasses.replace(
            self._given,
            history=history,
            current=history.next_turn if answered else last.turn,
            state=self._state,
            pinned={turn for turn in self._given.pinned if turn <= last.turn},
            pinned_messages={at for at in self._given.pinned_messages if at <= last.position},
        )

    def _plan(self, last: MessageMeta) -> Plan:
        """Plan the request that ends at a message, after any summary that the last reply started."""
        summarizes = self._given.policy.effective_strategy == "summarize"
        if summarizes and last.last_reply >= 0:
            reply = self._storage.meta(last.last_reply)
            if (ahead := planner.plan(self._input(reply, answered=True), ahead=True)).lacks_summary:
                self._summarize(ahead)
        plan = planner.plan(self._input(last))
        if summarizes and plan.worth_waiting:
            self._summarize(plan)
            plan = planner.plan(self._input(last))
        self._state = plan.state
        return plan

    def _summarize(self, plan: Plan) -> None:
        """Add a placeholder summary, no longer than the conversation's real one or the policy's target."""
        task = summary_task(plan, self._api)
        covered = self._storage.meta(task.anchor.position).total_tokens
        words = min(task.tokens, self._summary_tokens, covered)
        self._storage.written.append(task.summary("word " * words))
        read = sum([meta.tokens for meta, _ in task.messages]) + estimate(task.previous or "")
        self.summaries.append(ReportedUsage(round(self._state.calibration.scale * read), words))

    def _recall(self, plan: Plan) -> int:
        """Return the tokens recalled for a request. A turn that is not searched reuses the last figure."""
        turn = plan.input.current
        due = not self._searched_turn or turn >= self._searched_turn + self._search_every
        if plan.input.policy.recall_tokens and (plan.hidden_turns or plan.hidden_steps) and due:
            quotation = recall(plan, len(plan.input.history)).quotation
            self._searched_turn, self._recalled = turn, estimate(quotation or "")
        return self._recalled

    def _common_prefix_tokens(self, before: Plan, after: Plan) -> float:
        """Estimate the tokens in the common prefix of two requests."""
        old, new = self._bytes_of(before), memoryview(self._bytes_of(after))
        common = bisect_left(range(len(new)), True, key=lambda at: not old.startswith(new[: at + 1]))
        overhead = self._given.overhead
        return overhead + (after.tokens - overhead) * common / max(len(new), 1)

    def _bytes_of(self, plan: Plan) -> bytes:
        """Render a request. The last one is cached, since a sliding window cuts at every request."""
        if not self._rendered or self._rendered[0] is not plan:
            self._rendered = plan, b"".join(self._render(plan))
        return self._rendered[1]


def _requests(metas: Sequence[MessageMeta]) -> Iterator[tuple[MessageMeta, int]]:
    """Yield the last message of each request, which is the one before a reply, with that reply's size."""
    for is_reply, group in groupby(metas, lambda meta: meta.role == "assistant"):
        run = list(group)
        if is_reply and run[0].position and (last := metas[run[0].position - 1]).speaker:
            yield last, run[-1].total_tokens - last.total_tokens


def _is_cut(before: Plan | None, plan: Plan) -> bool:
    if not before:
        return False
    return (before.boundary, before.state.trim) != (plan.boundary, plan.state.trim)


def _cost(prompt: float, cached: float) -> float:
    return cached * CACHED_PRICE + (prompt - cached) * UNCACHED_PRICE


def _share_of_user_messages_sent(plan: Plan) -> float:
    """Return the share of the messages with the user's words whose words a request still sends."""
    given = plan.input
    asked = [
        meta.position
        for meta, body in zip(*given.history.read(0, len(given.history)), strict=True)
        if meta.role in ("user", "tool") and given.client.words(given.parse(body)).strip()
    ]
    return sum(map(plan.sends_words_of, asked)) / len(asked) if asked else 1.0
