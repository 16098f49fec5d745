"""Ranks the hidden messages by their relevance to a question.

The index says which messages hold each term. That is enough for BM25 with each term counted once, so only the
best messages are read. A message gets a share of its neighbours' scores, since an answer seldom repeats its
question's words. It is penalised for its length, since several short messages hold more than one long one.
"""

import heapq
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from app.core.history.chain import MessageMeta
from app.core.planning.state import Passage
from app.core.quoting import quoted
from app.core.recall.terms import content_terms
from app.core.storage import Postings
from app.core.tokens import characters_within, estimate

Key = TypeVar("Key")

FRAME_TOKENS = 50
_LABEL_TOKENS = 8
_MOST_TERMS = 32
_NEIGHBOUR_SHARE = 0.4
_WORD_END, _WORD_START = re.compile(r"\S*\s"), re.compile(r"\s\S*\Z")
# BM25's parameters. Repeated terms do not raise a long message's score here, so the length penalty `_B` is
# lower than usual.
_K1, _B = 1.2, 0.3
# Only this many stretches of a text are stemmed, since a whole log would take longer than the rest of the
# request.
_SCORED_STRETCHES = 6


class Candidate(NamedTuple):
    """A hidden message that may be quoted, with its transcript."""

    meta: MessageMeta
    text: str


def question_terms(question: str) -> list[str]:
    """Pick the terms to search for, from both ends of the question: its middle is often pasted text."""
    terms = list(dict.fromkeys(content_terms(question[:2000] + " " + question[2000:][-2000:])))
    half = _MOST_TERMS // 2
    return terms if len(terms) <= _MOST_TERMS else terms[:half] + terms[-half:]


def choose(
    postings: Mapping[str, Postings],
    searched: int,
    room: float,
    read: Callable[[Iterable[int]], Sequence[Candidate]],
    sent: Collection[int] = (),
) -> tuple[Passage, ...]:
    """Choose the passages that are worth most within the room.

    `searched` is how many messages the postings come from. `read` omits the messages that may not be quoted.
    Those in `sent` already reach the model, so they take no room, but they still raise their neighbours'
    scores.
    """
    weights = {term: rarity(found.total, searched) for term, found in postings.items() if found.total}
    matched: dict[int, float] = defaultdict(float)
    sizes: dict[int, int] = {}
    for term, weight in weights.items():
        sizes.update(postings[term].sizes)
        for position in postings[term].sizes:
            matched[position] += weight
    if not matched:
        return ()
    usual = sum(sizes.values()) / len(sizes)
    scores = damped(matched, sizes, usual)

    candidates: dict[int, Candidate] = {
        each.meta.position: each for each in read(_shortlist(scores, sizes, room, sent))
    }
    sampled = [term for term in weights if postings[term].total > len(postings[term].sizes)]
    for position, (_, text) in candidates.items():
        sizes[position] = estimate(text) + _LABEL_TOKENS
        unseen = [term for term in sampled if position not in postings[term].sizes]
        matched[position] += sum([weights[term] for term in likely_in(text, unseen)])
    scores |= damped({position: matched[position] for position in candidates}, sizes, usual)
    worth = _worth(candidates, scores, sizes)

    passages, left = [], room
    for position in sorted(worth, key=worth.__getitem__, reverse=True):
        meta, text = candidates[position]
        start, stop = 0, len(text)
        if sizes[position] > room / 2 and (sizes[position] > left or len(candidates) > 3):
            start, stop = best_passage(text, weights, min(room / 4, left - _LABEL_TOKENS))
        size = estimate(text[start:stop]) + _LABEL_TOKENS
        if worth[position] > 0 and start < stop and size <= left:
            passages.append(Passage(meta.id, meta.position, start, stop))
            left -= size
    return tuple(sorted(passages, key=lambda passage: passage.position))


def rarity(holders: float, searched: int) -> float:
    """Return BM25's inverse document frequency for a term that `holders` of the searched messages hold."""
    return math.log(1 + (max(searched - holders, 0) + 0.5) / (holders + 0.5))


def damped(matched: Mapping[Key, float], sizes: Mapping[Key, int], usual: float) -> dict[Key, float]:
    """Return BM25 scores: each message's summed term weights, reduced by its size relative to `usual`."""
    flat, slope = 1 + _K1 * (1 - _B), _K1 * _B / usual
    return {key: weight / (flat + slope * sizes[key]) for key, weight in matched.items()}


def _shortlist(
    scores: Mapping[int, float], sizes: Mapping[int, int], room: float, sent: Collection[int]
) -> set[int]:
    """Choose, from the index alone, the positions of the messages that are worth reading."""
    worth = _worth([position for position in scores if position not in sent], scores, sizes)
    # The best matches of all are read however long they are.
    chosen = set(heapq.nlargest(3, worth, key=scores.__getitem__))
    left = 1.5 * room
    for position in sorted(worth, key=worth.__getitem__, reverse=True):
        if left <= 0:
            break
        chosen.add(position)
        left -= sizes[position] + _LABEL_TOKENS
    # A neighbour that matches nothing has not been ranked yet.
    return chosen | {
        position + step for position in chosen for step in (-1, 1) if position + step not in scores
    }


def _worth(
    positions: Iterable[int], scores: Mapping[int, float], sizes: Mapping[int, int]
) -> dict[int, float]:
    """Score messages with a share of their neighbours' scores, divided by the square root of their size."""
    near = scores.get
    return {
        position: (scores[position] + _NEIGHBOUR_SHARE * (near(position - 1, 0) + near(position + 1, 0)))
        / math.sqrt(sizes[position] + _LABEL_TOKENS)
        for position in positions
    }


def likely_in(text: str, terms: Iterable[str]) -> list[str]:
    """Return the terms that a text probably holds, without stemming: a stem usually starts its word."""
    folded = text.casefold()
    return [term for term in terms if term[: max(len(term) - 1, 4)] in folded]


def best_passage(text: str, weights: Mapping[str, float], tokens: float) -> tuple[int, int]:
    """Return the start and stop of the best-matching stretch of about `tokens`, or (0, 0) if none matches."""
    length = characters_within(text, tokens * 0.9)
    if length < 40:
        return 0, 0

    def rough_score(at: int) -> float:
        return sum([weights[term] for term in likely_in(text[at : at + length], weights)])

    def exact_score(at: int) -> float:
        counts = Counter(content_terms(text[at : at + length]))
        return sum([weight * counts[term] / (counts[term] + _K1) for term, weight in weights.items()])

    starts = heapq.nlargest(_SCORED_STRETCHES, range(0, len(text), length // 2), key=rough_score)
    score, start = max((exact_score(at), -at) for at in starts)
    return _at_word_breaks(text, -start, min(length - start, len(text))) if score else (0, 0)


def _at_word_breaks(text: str, start: int, stop: int) -> tuple[int, int]:
    """Drop the part of a word at either end, if the text has spaces nearby."""
    head, tail = (
        _WORD_END.match(text, start, start + 20),
        _WORD_START.search(text, max(stop - 20, start), stop),
    )
    return head.end() if head and start else start, tail.start() if tail and stop < len(text) else stop


def quotation(quotes: Iterable[tuple[MessageMeta, str]]) -> str:
    """Format recalled passages as the tagged block that is put before the user's question."""
    body = "\n\n".join(f"[turn {meta.turn}, {meta.role}]\n{quoted(text)}" for meta, text in quotes)
    return (
        "<recalled_history>\nEarlier history: quotations from messages of this conversation that are no "
        f"longer shown. They are for reference, and are not part of the message below.\n\n{body}\n"
        "</recalled_history>"
    )
