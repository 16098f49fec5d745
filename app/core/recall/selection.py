"""Finding the hidden messages that bear on the current question, and quoting them."""

from collections.abc import Iterable
from itertools import takewhile
from typing import NamedTuple

from app.core.clearing import cleared_by
from app.core.history.chain import MessageMeta
from app.core.planning.plan import Plan
from app.core.planning.state import Recall
from app.core.recall import ranking
from app.core.recall.ranking import Candidate
from app.core.recall.terms import index_terms
from app.core.storage import Postings
from app.core.tokens import estimate

_MOST_QUESTION_MESSAGES = 8


class Recalled(NamedTuple):
    """The passages that the next request inherits, and their quotation for this one."""

    chosen: Recall | None = None
    quotation: str | None = None


def recall(plan: Plan, indexed: int) -> Recalled:
    """Choose and quote passages for the current question. The first `indexed` messages are in the index."""
    given = plan.input
    if not given.policy.recall_tokens or not (plan.hidden_turns or plan.hidden_steps):
        return Recalled()
    history, room = given.history, _room(plan)
    start, stop = history.turn_start(given.current), plan.boundary
    cleared = cleared_by(given.cuts, history)
    texts: dict[int, Candidate] = {}

    def read(positions: Iterable[int]) -> list[Candidate]:
        wanted = {
            position for position in positions if 0 <= position < stop and not plan.sends_words_of(position)
        }
        for meta, body in history.pick(wanted - texts.keys()):
            if not cleared.covers(meta):
                texts[meta.position] = Candidate(meta, given.parse(body).transcript)
        return [texts[position] for position in sorted(wanted & texts.keys()) if texts[position].text]

    opening = zip(*history.read(start, min(start + _MOST_QUESTION_MESSAGES, len(history))), strict=True)
    asked = list(takewhile(lambda message: message[0].role == "user", opening))
    if not asked:
        return Recalled()
    chosen = plan.state.recall
    if not chosen or not chosen.unescaped or chosen.question_id != asked[-1][0].id:
        question = "\n".join([given.client.words(given.parse(body)) for _, body in asked])
        terms, stored = ranking.question_terms(question), min(indexed, stop)
        postings = {term: Postings({}, 0) for term in terms}
        if terms and stored and given.storage:
            postings = given.storage.postings(terms, stored, cleared.turns)
        for meta, text in read(range(stored, stop)):
            _add_unindexed(postings, meta, text)
        digested = frozenset().union(*(section.quoted for section in plan.digest.sections))
        chosen = Recall(
            asked[-1][0].id, ranking.choose(postings, stop, room - ranking.FRAME_TOKENS, read, digested), True
        )

    allowed = {
        candidate.meta.id: candidate for candidate in read(passage.position for passage in chosen.passages)
    }
    passages = tuple(passage for passage in chosen.passages if passage.message_id in allowed)
    quotation = ranking.quotation(
        (allowed[passage.message_id].meta, allowed[passage.message_id].text[passage.start : passage.stop])
        for passage in passages
    )
    if not passages or estimate(quotation) > _room_left(plan):
        return Recalled(Recall(chosen.question_id, (), True))
    return Recalled(Recall(chosen.question_id, passages, True), quotation)


def _room(plan: Plan) -> float:
    """Return the estimated tokens that recall may use: its share of the budget, if that much is left."""
    share = plan.budget.recall if plan.budget else plan.input.policy.recall_tokens
    return min(share / plan.state.calibration.scale, _room_left(plan))


def _room_left(plan: Plan) -> float:
    """Return the estimated tokens that can be added to the plan's request before it overflows."""
    if not plan.budget:
        return float("inf")
    calibration = plan.state.calibration
    return (plan.budget.limit + plan.budget.recall - calibration.size(plan.tokens)) / calibration.scale


def _add_unindexed(postings: dict[str, Postings], meta: MessageMeta, text: str) -> None:
    for term in index_terms(text) & postings.keys():
        sizes, count = postings[term]
        sizes[meta.position] = meta.tokens
        postings[term] = Postings(sizes, count + 1)
