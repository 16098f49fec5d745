"""Recognising a context overflow error by what its message is about, not by its exact words."""

import html
import re
from typing import Any

from app import jsontext
from app.core.window import Overflow

_NEVER_OVERFLOWS = (401, 402, 403, 404, 408, 429, 503, 504)
# Validation errors and failed responses repeat the request in these fields, so they are ignored.
_ECHOES = {"input", "body", "request", "instructions", "messages", "tools", "output", "metadata"}

RATE_LIMIT = re.compile(
    r"rate.?limit|per.(min|sec|hour|day)|\b[tr]p[md]\b|quota|throttl|too many requests"
    r"|credit|billing|please wait"
)
_NAMES_THE_WINDOW = re.compile(
    r"context (length|window|limit|size)|\bn ctx|(prompt|input) (is )?too long|input tokens? (count|exceed)"
)
# This matches an error about one parameter or one attachment, which no cut would fix.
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
# This matches a count of tokens, but not an error code or the amount by which a limit was passed.
_NUMBER = (
    r"(?<!by )(?<!by about )(?<!by at least )(?<!code )(?<!code: )(?<!error )(?<!status )\b(\d{3,9})\b"
    r"(?! (?:messages|items|characters|bytes)| (?:tokens? )?(?:over|above|beyond|past|too|more|longer)\b)"
)
_FIGURE = re.compile(_NUMBER)
_QUOTATION = re.compile(r"""(?<!\w)(['"`])(.{12,}?)\1(?!\w)""")
# These match a stated limit, with the most reliable wordings first.
_LIMITS = [
    re.compile(pattern)
    for pattern in (
        rf"\bn ctx\W+{_NUMBER}",
        rf"\d (?:tokens )?> {_NUMBER}",
        rf"\b{_NUMBER}(?:[ -]tokens?)? (?:maximum|context|limit|window)",
        rf"(?:context|model|sequence|prompt|input).(?:length|size|window|limit|len)"
        rf"\W+(?:is |of |only |at )*{_NUMBER}(?![ )]+(?:tokens[ )]+)?(?:is |was )?{_EXCESS})",
        rf"\b(?:maximum|max|limit|allowed|at most|only|supports|up to|window)\b[^\d.,;]{{0,40}}{_NUMBER}",
        rf"(?:<= |less than |\[\d+, ){_NUMBER}",
    )
]
_SMALLEST_WINDOW = 128
_WEB_PAGE = re.compile(r"\s*<(!|\?xml|html|head|body|h1|div|center|p\b)", re.IGNORECASE)
_PAGE_TITLE = re.compile(r"<(?:title|h1)[^<>]*>([^<]+)", re.IGNORECASE)


def overflow_in(status: int, body: bytes, request: bytes = b"") -> Overflow | None:
    """Return the figures in an overflow error, or None if it is another kind of error.

    Text that the error only repeats from `request` is ignored.
    """
    text = error_text(body)[:4000]
    if status in _NEVER_OVERFLOWS or not _is_overflow(status, _plain_words(text)):
        return None
    # The request is encoded again, so that unusual escapes cannot hide a word. A conversation may quote a
    # real overflow error, so a match with its messages only rules out a figure, and never the whole error.
    fields = jsontext.loads_object(request)
    sent = jsontext.dumps(fields).lower()
    options = jsontext.dumps([fields[name] for name in fields.keys() - {"messages", "input"}]).lower()
    text = _plain_words(
        _QUOTATION.sub(lambda quoted: "" if _contains_phrase(options, quoted[2]) else quoted[0], text)
    )
    if not _is_overflow(status, text):
        return None
    if not re.search("token|length|context|ctx|too long", text):
        return Overflow()
    phrases = [match for pattern in _LIMITS for match in pattern.finditer(text)]
    echoed = {int(match[1]) for match in phrases if _contains_phrase(sent, match[0])}
    limits = [int(match[1]) for match in phrases]
    limits = [limit for limit in dict.fromkeys(limits) if limit >= _SMALLEST_WINDOW and limit not in echoed]
    return Overflow(tuple(limits), tuple(map(int, _FIGURE.findall(text))))


def _is_overflow(status: int, text: str) -> bool:
    if "context length exceeded" not in text and (RATE_LIMIT.search(text) or not _OVERFLOW.search(text)):
        return False
    if _NAMES_THE_WINDOW.search(text):
        return True
    return not _OTHER_FAULT.search(text) and (status < 500 or "token" in text)


def _contains_phrase(request: bytes, phrase: str) -> bool:
    """Tell whether a request holds a phrase's words and digits, whatever stands between them."""
    pieces = re.findall(r"[a-z]+|[0-9]|[<>]", phrase.lower())
    return bool(pieces and re.search(r"(?:[^a-z0-9]|(?<=\\)[nrt]){0,8}".join(pieces).encode(), request))


def error_text(body: bytes) -> str:
    """Return all the text of an error, whatever JSON shape its provider wraps it in."""
    try:
        return " | ".join(_words_in(jsontext.loads(body)))
    except (ValueError, RecursionError):
        return body[:4000].decode(errors="replace")


def error_message(body: bytes) -> str:
    """Return an error's human-readable message, without its codes if the body has a common shape."""
    fields = jsontext.loads_object(body)
    said = [
        jsontext.as_object(fields.get("error")).get("message"),
        *map(fields.get, ("message", "detail", "error")),
        *(each.get("msg") for each in jsontext.objects_in(fields.get("detail"))),
    ]
    text = next((each for each in said if each and isinstance(each, str)), None) or error_text(body)
    if not _WEB_PAGE.match(text):
        return text
    title = _PAGE_TITLE.search(text)
    return " ".join(html.unescape(title[1]).split()) if title else "A web page, with no title."


def _words_in(value: Any, key: str = "") -> list[str]:
    """Collect an error's strings and numbers. A number keeps its key, which shows whether it is a limit."""
    if isinstance(value, dict):
        fields = {"error": value.get("error")} if value.get("object") == "response" else value
        return [words for name in fields if name not in _ECHOES for words in _words_in(fields[name], name)]
    if isinstance(value, list):
        return [words for item in value for words in _words_in(item, key)]
    return [value] if isinstance(value, str) else [f"{key}: {value}"] if type(value) is int else []


def _plain_words(text: str) -> str:
    """Lower-case a text, split snake and camel case into words, and drop URLs and thousands separators."""
    spaced = re.sub(r"https?://\S+|_|(?<=[a-z])(?=[A-Z])", " ", text[:4000])
    return re.sub(r"(?<=\d),(?=\d{3})", "", spaced).lower()
