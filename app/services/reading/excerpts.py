"""Finding a query's words in a text, however the text inflects or accents them."""

import re

from app.core.recall.terms import content_terms, index_terms

_LEAD_CHARACTERS = 40
_EXCERPT_CHARACTERS = 220
_MOST_SPELLINGS = 40
# The range takes in combining accents and the vowel signs of Indic and Arabic scripts.
_WORD = re.compile(r"(?:[^\W_]|[\u0300-\u1fff])+")
# Scripts without spaces may run straight into a Latin word.
_LATIN_WORD = re.compile(r"[A-Za-z0-9\u00c0-\u024f\u0300-\u036f]+")


def spellings_in(text: str, query: str) -> list[str]:
    """List the query's words as the text spells them, longest first.

    These are the space-separated pieces of the query that occur in the text, and the text's words that have
    the same stems. Failing both, they are the query's non-ASCII index terms that occur in the text, which
    covers scripts that are written without spaces.
    """
    wanted = set(content_terms(query)) or index_terms(query)
    pieces = [piece for piece in query.split() if wanted & index_terms(piece)]
    typed = {found[0] for piece in pieces if (found := _find(piece, text))}
    words = {*_WORD.findall(text), *_LATIN_WORD.findall(text)}
    stemmed = {word for word in words if len(terms := index_terms(word)) == 1 and terms <= wanted}
    pairs = {term for term in wanted if not term.isascii() and term in text}
    return sorted(typed | stemmed or pairs, key=lambda word: (-len(word), word))[:_MOST_SPELLINGS]


def excerpt(text: str, spellings: list[str]) -> str:
    """Return a one-line excerpt of a text, starting shortly before the longest of the spellings."""
    found = _find(spellings[0], text) if spellings else None
    start = max(found.start() - _LEAD_CHARACTERS, 0) if found else 0
    if found and start and (space := text.find(" ", start, found.start())) >= 0:
        start = space
    stop = start + _EXCERPT_CHARACTERS
    return "…" * (start > 0) + " ".join(text[start:stop].split()) + "…" * (stop < len(text))


def _find(spelling: str, text: str) -> re.Match[str] | None:
    """Find a spelling in a text, ignoring case, except where it is part of a longer Latin word."""
    before = "(?<![a-z0-9])" if _LATIN_WORD.match(spelling[0]) else ""
    after = r"(?![a-z0-9\u0300-\u036f])" if _LATIN_WORD.match(spelling[-1]) else ""
    return re.search(before + re.escape(spelling) + after, text, re.IGNORECASE)
