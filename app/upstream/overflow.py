"""Telling an overflow from other errors by what the message is about, not by its exact words."""

import re
from dataclasses import dataclass

from app import jsontext
from app.dialects.content import strings_in

_RATE_LIMIT = re.compile(
    r"rate.?limit|per.(min|sec|hour|day)|\b[tr]p[md]\b|quota|throttl|too many requests"
    r"|credit|billing|please wait"
)
# An error about one parameter or one attachment, which no cut would cure.
_OTHER_FAULT = re.compile(
    r"cannot be greater than max.model.len|string.above.max.length|array.above.max.length|request.too.large"
    r"|\b(image|file|audio|name|description|body|payload|url)\b[^.]{0,40}\b(exceeds?|too (large|long|big))"
    r"|(?<!\+ `)\bmax.(completion.|output.|new.)?tokens\W{1,4}(is too large|must be|\d+ >)|\bbytes\b|deadline"
)
_SUBJECT = r"(context|prompt|input|messages?|conversation|history|tokens?|sequence|window)"
_EXCESS = (
    r"(exceed|too.(long|large|big|many)|(long|larg|great|bigg|mor)er? than|overflow|(not|n't) fit"
    r"|over the|beyond|surpass|but (at most|only) \d)"
)
_OVERFLOW = re.compile(
    rf"{_SUBJECT}\b.{{0,100}}{_EXCESS}|{_EXCESS}.{{0,100}}{_SUBJECT}"
    r"|maximum (context|prompt|input|sequence) (length|size|window)|context (length|window|size) of only"
    r"|reduce the (length|size|number) of (the |your )?(messages|prompt|input)|n.keep\W+\d+ >= n.ctx"
    r"|(context|token) (limit|window|length)( \w+){0,2} (reached|full|exhausted)|tokens\W+ must be <= \d"
)
_NUMBER = r"(\d{3,9})\b"
# The most telling wordings first.
_LIMITS = [
    re.compile(pattern)
    for pattern in (
        rf"\bn.ctx\W+{_NUMBER}",
        rf"\d (?:tokens )?> {_NUMBER}",
        rf"\b{_NUMBER}(?:[ -]tokens?)? (?:maximum|context|limit|window)",
        rf"(?:context|model|sequence|prompt|input).(?:length|size|window|limit|len)"
        rf"\W+(?:is |of |only |at )*{_NUMBER}(?! (?:tokens )?(?:is |was )?{_EXCESS})",
        rf"\b(?:maximum|max|limit|allowed|at most|only|supports|up to|window)\b[^\d.,;]{{0,40}}{_NUMBER}",
        rf"<= {_NUMBER}",
    )
]
_SMALLEST_WINDOW = 128


@dataclass(frozen=True, slots=True)
class Overflow:
    limit: int | None
    """The window, if the error states it."""


def error_text(body: bytes) -> str:
    """The words of an error, whatever shape its provider wraps them in."""
    try:
        return " | ".join(strings_in(jsontext.loads(body)))
    except (ValueError, RecursionError):
        return body[:4000].decode(errors="replace")


def error_message(body: bytes) -> str:
    """An error's sentence for people, without its codes where the shape is the usual one."""
    message = jsontext.as_object(jsontext.loads_object(body).get("error")).get("message")
    return message if isinstance(message, str) else error_text(body)


def overflow_in(status: int, body: bytes) -> Overflow | None:
    if status in (401, 402, 403, 404, 408, 429, 503, 504):
        return None
    # A failed response repeats the whole request, whose words say nothing of the error.
    document = jsontext.loads_object(body)
    failed = jsontext.as_object(
        document if document.get("object") == "response" else document.get("response")
    )
    error = jsontext.dumps(failed.get("error")) if failed else body
    text = _plain_words(error_text(error))
    if _RATE_LIMIT.search(text) or not _OVERFLOW.search(text):
        return None
    if _OTHER_FAULT.search(text) and not re.search(r"context (length|window|limit|size)", text):
        return None
    # The limit may also be a field of its own, which only its key tells from the other figures.
    texts = (text, _plain_words(error[:4000].decode(errors="replace")))
    limits = (int(match[1]) for each in texts for pattern in _LIMITS for match in pattern.finditer(each))
    return Overflow(next((limit for limit in limits if limit >= _SMALLEST_WINDOW), None))


def _plain_words(text: str) -> str:
    """Codes in snake or camel case become words, and figures lose their separators."""
    spaced = re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", text[:4000])
    return re.sub(r"(?<=\d),(?=\d{3})", "", spaced).lower()
