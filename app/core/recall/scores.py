"""Ranks messages for a search that a model asks for, across conversations.

Recall fills a budget of tokens, and so favours short messages. A search returns a number of results, so it
adds no length penalty to BM25's own.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable

from app.core.history.chain import MessageMeta
from app.core.recall import ranking
from app.core.recall.terms import SYMBOL_MARK, index_terms

_MOST_STOP_WORDS = 8


def query_terms(query: str) -> list[str]:
    """Pick the terms to search for, the longest and so likely the rarest first."""
    terms = ranking.question_terms(query)
    if not terms:
        # A name such as "The Who" is all stop words.
        terms = sorted(term for term in index_terms(query) if not term.startswith(SYMBOL_MARK))
        del terms[_MOST_STOP_WORDS:]
    return sorted(terms, key=len, reverse=True)


class Scores:
    """BM25 by message id, with each term counted once. Forks share ids, so their copies count as one."""

    def __init__(self, searched: int) -> None:
        self.weights: dict[str, float] = {}
        self._searched = searched
        self._sampled: set[str] = set()
        self._held: dict[str, set[str]] = defaultdict(set)
        self._sizes: dict[str, int] = {}

    def weigh(self, term: str, holders: int, *, sampled: bool) -> None:
        """Set a term's weight from how many messages hold it. For a sample, the true number is guessed."""
        if sampled:
            self._sampled.add(term)
        total = math.sqrt(holders * self._searched) if sampled else holders
        self.weights[term] = ranking.rarity(total, self._searched)

    def add(self, terms: Collection[str], metas: Iterable[MessageMeta]) -> None:
        """Note that these messages hold these terms."""
        for meta in metas:
            self._held[meta.id].update(terms)
            self._sizes[meta.id] = meta.tokens

    def add_text(self, message_id: str, text: str) -> None:
        """Credit a message with the common terms that it holds, whose samples may have missed it."""
        held = self._held[message_id]
        if unseen := self._sampled - held:
            held.update(ranking.likely_in(text, unseen))

    def best_first(self) -> list[str]:
        """Order the messages' ids. Among equals, the one that was added first stays first."""
        matched = {
            message_id: math.fsum([self.weights.get(term, 0) for term in terms])
            for message_id, terms in self._held.items()
        }
        usual = sum(self._sizes.values()) / len(self._sizes) if self._sizes else 1
        scores = ranking.damped(matched, self._sizes, usual)
        return sorted(scores, key=scores.__getitem__, reverse=True)
