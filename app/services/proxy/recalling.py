"""Finding the hidden messages that bear on the current question, and quoting them."""

from collections.abc import Iterable
from itertools import takewhile

from app.core import recall
from app.core.cuts import cleared_turns
from app.core.history import Entry
from app.core.plans import Plan
from app.core.recall import Candidate, Postings
from app.core.state import Recall
from app.core.terms import index_terms
from app.core.tokens import estimate
from app.dialects.base import Dialect
from app.services.branches import Branch
from app.store import search
from app.store.database import take_time

_MOST_QUESTION_MESSAGES = 8


def recall_for(branch: Branch, stored: int, dialect: Dialect, plan: Plan) -> tuple[Recall | None, str | None]:
    """The passages and their quotation. The first `stored` messages of the history are in the index."""
    if not plan.situation.policy.recall_tokens or not plan.hidden_turns:
        return None, None
    take_time(branch.connection)
    history, room = branch.history, _room(plan)
    start, stop = history.turn_start(plan.situation.current), history.turn_start(plan.boundary + 1)
    cleared, kept = cleared_turns(plan.situation.cuts), set(plan.kept)
    texts: dict[int, Candidate] = {}

    def read(positions: Iterable[int]) -> list[Candidate]:
        wanted = {position for position in positions if 0 <= position < stop}
        for entry, body in history.pick(wanted - texts.keys()):
            if entry.turn not in cleared and entry.turn not in kept:
                texts[entry.position] = Candidate(entry, dialect.read_encoded(body).transcript)
        return [texts[position] for position in sorted(wanted & texts.keys()) if texts[position].text]

    opening = zip(*history.read(start, min(start + _MOST_QUESTION_MESSAGES, len(history))), strict=True)
    asked = list(takewhile(lambda message: message[0].role == "user", opening))
    chosen = plan.state.recall
    if not chosen or chosen.question_id != asked[-1][0].id:
        question = "\n".join([dialect.read_encoded(body).text for _, body in asked])
        terms, stored = recall.question_terms(question), min(stored, stop)
        postings = {term: Postings({}, 0) for term in terms}
        if terms and stored and branch.source:
            postings = search.postings(branch.connection, branch.source.pk, terms, stored, cleared)
        for entry, text in read(range(stored, stop)):
            _add_unindexed(postings, entry, text)
        chosen = Recall(asked[-1][0].id, recall.choose(postings, stop, room - recall.FRAME_TOKENS, read))

    allowed = {
        candidate.entry.id: candidate for candidate in read(passage.position for passage in chosen.passages)
    }
    passages = tuple(passage for passage in chosen.passages if passage.message_id in allowed)
    quotation = recall.quotation(
        (allowed[passage.message_id].entry, allowed[passage.message_id].text[passage.start : passage.stop])
        for passage in passages
    )
    if not passages or estimate(quotation) > _room_left(plan):
        return Recall(chosen.question_id, ()), None
    return Recall(chosen.question_id, passages), quotation


def _room(plan: Plan) -> float:
    share = plan.budget.recall if plan.budget else plan.situation.policy.recall_tokens
    return min(share / plan.state.calibration.scale, _room_left(plan))


def _room_left(plan: Plan) -> float:
    if not plan.budget:
        return float("inf")
    calibration = plan.state.calibration
    return (plan.budget.limit + plan.budget.recall - calibration.size(plan.tokens)) / calibration.scale


def _add_unindexed(postings: dict[str, Postings], entry: Entry, text: str) -> None:
    for term in index_terms(text) & postings.keys():
        sizes, count = postings[term]
        sizes[entry.position] = entry.tokens
        postings[term] = Postings(sizes, count + 1)
