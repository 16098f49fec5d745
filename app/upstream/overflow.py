"""Telling an overflow from other errors by what the message is about, not by its exact words."""

import re
from dataclasses import dataclass
from typing import Any

from app import jsontext

_NEVER_OVERFLOWS = (401, 402, 403, 404, 408, 429, 503, 504)
# Validation errors and failed responses repeat the request, whose words say nothing of the error.
_ECHOES = {"input", "body", "request", "instructions", "messages", "tools", "output", "metadata"}

_RATE_LIMIT = re.compile(
    r"rate.?limit|per.(min|sec|hour|day)|\b[tr]p[md]\b|quota|throttl|too many requests"
    r"|credit|billing|please wait"
)
_NAMES_THE_WINDOW = re.compile(
    r"context (length|window|limit|size)|\bn ctx|(prompt|input) (is )?too long|input tokens? (count|exceed)"
)
# An error about one parameter or one attachment, which no cut would cure.
_OTHER_FAULT = re.compile(
    r"cannot be greater than max model len|(string|array) above max length|\bbytes\b|deadline|retries"
    r"|\b(image|file|audio|name|description|url)\b[^.]{0,40}\b(exceeds?|too (large|long|big))"
    r"|^(?!.*token).*\b(request|body|payload)\b[^.]{0,40}\b(exceeds?|too (large|long|big))|or equal"
    r"|(number of|too many|\d) (images|tools|functions|files|documents|blocks)"
    r"|(?<!\+ `)\bmax(imum)? (completion |output |new )?tokens"
    r"\W{1,4}(is too large|must be|you req|\d+(\) exc| >))"
    r"|(?<!\d )\b(output|completion) (tokens?|limit)\b[^.]{0,40}(exceed|of \d)"
)
_SUBJECT = r"(context|prompt|input|messages?|conversation|history|tokens?|sequence|window)"
_EXCESS = (
    r"(exceed|too.(long|large|big|many)|(long|larg|great|bigg|mor)er? than|overflow|(not|n't) fit"
    r"|(over|above) the|out of context|(no|not leave) room|beyond|surpass|but (at most|only) \d)"
)
_OVERFLOW = re.compile(
    rf"{_SUBJECT}\b.{{0,100}}{_EXCESS}|{_EXCESS}.{{0,100}}{_SUBJECT}"
    r"|maximum (context|prompt|input|sequence) (length|size|window)|context (length|window|size) of only"
    r"|reduce the (length|size|number) of (the |your )?(messages|prompt|input)|n keep\W+\d+ >= n ctx"
    r"|(context|token) (limit|window|length)( \w+){0,2} (reached|full|exhausted)"
    r"|(tokens|input length|prompt length)\W+(must|should) be (<= |at most |less than |\[\d+, )\d"
)
_NUMBER = r"(\d{3,9})\b(?! (?:messages|items|characters))"
# The most telling wordings first.
_LIMITS = [
    re.compile(pattern)
    for pattern in (
        rf"\bn ctx\W+{_NUMBER}",
        rf"\d (?:tokens )?> {_NUMBER}",
        rf"\b{_NUMBER}(?:[ -]tokens?)? (?:maximum|context|limit|window)",
        rf"(?:context|model|sequence|prompt|input).(?:length|size|window|limit|len)"
        rf"\W+(?:is |of |only |at )*{_NUMBER}(?! (?:tokens )?(?:is |was )?{_EXCESS})",
        rf"\b(?:maximum|max|limit|allowed|at most|only|supports|up to|window)\b[^\d.,;]{{0,40}}{_NUMBER}",
        rf"(?:<= |less than |\[\d+, ){_NUMBER}",
    )
]
_SMALLEST_WINDOW = 128


@dataclass(frozen=True, slots=True)
class Overflow:
    limit: int | None
    """The window, if the error states it."""
    certain: bool
    """It names the context window. Otherwise only a smaller request that succeeds can confirm it."""


def overflow_in(status: int, body: bytes) -> Overflow | None:
    if status in _NEVER_OVERFLOWS:
        return None
    text = _plain_words(error_text(body))
    certain = bool(_NAMES_THE_WINDOW.search(text))
    if "context length exceeded" not in text and (_RATE_LIMIT.search(text) or not _OVERFLOW.search(text)):
        return None
    if not certain and (_OTHER_FAULT.search(text) or (status >= 500 and "token" not in text)):
        return None
    limits = (int(match[1]) for pattern in _LIMITS for match in pattern.finditer(text))
    in_tokens = certain or re.search("token|length|context", text)
    return Overflow(
        next((limit for limit in limits if in_tokens and limit >= _SMALLEST_WINDOW), None), certain
    )


def error_text(body: bytes) -> str:
    """The words of an error, whatever shape its provider wraps them in."""
    try:
        return " | ".join(_words_in(jsontext.loads(body)))
    except (ValueError, RecursionError):
        return body[:4000].decode(errors="replace")


def error_message(body: bytes) -> str:
    """An error's sentence for people, without its codes where the shape is the usual one."""
    message = jsontext.as_object(jsontext.loads_object(body).get("error")).get("message")
    return message if isinstance(message, str) else error_text(body)


def _words_in(value: Any, key: str = "") -> list[str]:
    """A figure comes with its key, which is all that tells a limit from the other figures."""
    if isinstance(value, dict):
        fields = {"error": value.get("error")} if value.get("object") == "response" else value
        return [words for name in fields if name not in _ECHOES for words in _words_in(fields[name], name)]
    if isinstance(value, list):
        return [words for item in value for words in _words_in(item, key)]
    return [value] if isinstance(value, str) else [f"{key}: {value}"] if type(value) is int else []


def _plain_words(text: str) -> str:
    """Codes in snake or camel case become words, figures lose their separators, and links go."""
    spaced = re.sub(r"https?://\S+|_|(?<=[a-z])(?=[A-Z])", " ", text[:4000])
    return re.sub(r"(?<=\d),(?=\d{3})", "", spaced).lower()
