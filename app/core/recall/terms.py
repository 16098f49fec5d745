"""Turns text into index terms. Both databases index these same terms, so they find the same messages."""

import re
import string
import unicodedata
from collections.abc import Collection
from functools import lru_cache
from itertools import filterfalse

import snowballstemmer

from app.jsontext import utf8

# Scripts that put no spaces between words: Thai, Lao, Myanmar, Khmer, kana, Han and Hangul.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\uf900-\ufaff\U00020000-\U0003ffff"
)
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
_ACCENT = re.compile("[\u0300-\u036f]")
_LONGEST_TERM = 48
SYMBOL_MARK = "¤"

_STOP_WORDS = frozenset(
    """a about after all also am an and any are as at be been before being but by can could d did do does
    doing for from had has have having he her here him his how i if in into is it its just ll m me my no not
    of on or our re s she should so some t than that the their them then there these they this those to us ve
    was we were what when where which while who whom why will with would you your""".split()  # noqa: SIM905
)
_ASCII_WORDS = (string.ascii_letters + string.digits + " ").encode()
_IN_PIECES = _ASCII_WORDS + bytes(range(128, 256))
_ASCII_BREAKS = bytes(byte if byte in _ASCII_WORDS or byte > 127 else ord(" ") for byte in range(256))


def index_terms(text: str) -> set[str]:
    """Return every term that the text can be found by. A symbol is one too, so `100%` differs from `100`."""
    data = utf8(text)
    # Most words are plain ASCII, and need none of what `_split` does for the others and for symbols.
    pieces = set(data.lower().translate(_ASCII_BREAKS).decode(errors="surrogatepass").split(" ")) - {""}
    unusual = list(filterfalse(str.isascii, pieces))
    marks = bytes(set(data.translate(None, _IN_PIECES))).decode()
    words, runs, symbols = _split(" ".join([marks, *unusual]))
    pieces.difference_update(unusual)
    terms = {*_stems([*pieces, *words]), *[f"{SYMBOL_MARK}{ord(symbol):x}" for symbol in symbols]}
    for run in runs:
        terms.update(run, _pairs(run))
    return terms


def content_terms(text: str) -> list[str]:
    """Return the terms that say what a text is about, with their repeats."""
    words, runs, _ = _split(text)
    terms = _stems([word for word in words if word not in _STOP_WORDS])
    return terms + [pair for run in runs for pair in _pairs(run) or [run]]


def _split(text: str) -> tuple[list[str], list[str], set[str]]:
    """Split a text into words, runs of unspaced script, and the symbols between them."""
    runs = []
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
        runs = _UNSPACED_RUN.findall(text)
        text = _UNSPACED_RUN.sub(" ", text)
    text = text.casefold()
    # `bytes.translate` does in one pass what would otherwise take a Python loop over the characters.
    unusual = utf8(text).translate(None, _ASCII_WORDS).decode(errors="surrogatepass")
    symbols = {character for character in set(unusual) if not _in_words(character)}
    if wide := sorted(symbol for symbol in symbols if not symbol.isascii()):
        text = re.sub(f"[{''.join(wide)}]", " ", text)
    words = text.encode().translate(_ASCII_BREAKS).decode().split()
    return words, runs, {symbol for symbol in symbols if not symbol.isspace()}


def _in_words(character: str) -> bool:
    """Tell whether a character is part of a word. The vowel signs of Indic and Arabic scripts are."""
    return character.isalnum() or (
        "\u0300" < character < "\u2000" and unicodedata.category(character)[0] == "M"
    )


def _stems(words: Collection[str]) -> list[str]:
    if max(map(len, words), default=0) > _LONGEST_TERM:
        words = [word[:_LONGEST_TERM] for word in words]
    return list(map(_stem, words))


@lru_cache(maxsize=32_768)
def _stem(word: str) -> str:
    # A stemmer holds state, and is cheap to make, so none is shared.
    return str(snowballstemmer.stemmer("english").stemWord(word))


def _pairs(run: str) -> list[str]:
    return [run[at : at + 2] for at in range(len(run) - 1)]
