"""Recognising errors which say that a request has too many attachments or too many bytes."""

import re
from typing import Literal, NamedTuple

from app.upstream.overflow import RATE_LIMIT, error_text

_ATTACHMENT = r"(image|picture|photo|file|document|pdf|page|attachment|audio|video|media)"
_TOO_MANY = re.compile(
    r"(too many|too much|number of|at most|up to|more than|maximum of|limit of|only)"
    rf"\W+(\d+\W+)?(\w+ )?{_ATTACHMENT}"
    rf"|\d {_ATTACHMENT}s\b.{{0,60}}(exceed|limit|max|allowed)|(exceed|limit|max).{{0,60}}\d {_ATTACHMENT}s\b"
    rf"|{_ATTACHMENT}s? (count|limit)|many.image|{_ATTACHMENT}s (per|in (a|one|the)) (request|prompt)"
)
_LARGE = r"(exceed|too.(large|big|long)|larger than|over the|limit|maximum)"
_REQUEST_TOO_LARGE = re.compile(
    rf"(request|body|payload|entity|total)(?:(?!{_ATTACHMENT} ).){{0,50}}{_LARGE}|total .{{0,50}}{_LARGE}"
)
_ATTACHMENT_TOO_LARGE = re.compile(rf"{_ATTACHMENT}.{{0,60}}{_LARGE}")
_SIZE = re.compile(r"(\d+(?:\.\d+)?) ?(bytes|kb|kib|mb|mib)\b")
_BYTES_IN = {"b": 1, "k": 1000, "m": 1_000_000}


class Excess(NamedTuple):
    """What a request had too much of, and the figures that the error names. One of them may be the limit."""

    of: Literal["attachments", "bytes", "largest"]
    figures: list[int]


def excess_in(status: int, body: bytes) -> Excess | None:
    """Return which limit an error says was passed, or None if it is another kind of error.

    The limit is on the number of `attachments`, on the request's `bytes`, or on the size of the `largest`
    attachment.
    """
    text = re.sub(r"(?<=\d),(?=\d{3})", "", error_text(body)[:4000]).replace("_", " ").lower()
    if status not in (200, 400, 413, 422) or RATE_LIMIT.search(text):
        return None
    sizes = [int(float(number) * _BYTES_IN[unit[0]]) for number, unit in _SIZE.findall(text)]
    if _TOO_MANY.search(text) and not sizes:
        return Excess(
            "attachments", [int(number) for number in re.findall(r"(?<![\w.])\d{1,5}(?![\w]|\.\d)", text)]
        )
    if re.search(r"token|context", text):
        return None
    if _REQUEST_TOO_LARGE.search(text):
        return Excess("bytes", sizes)
    return (
        Excess("largest", sizes)
        if _ATTACHMENT_TOO_LARGE.search(text)
        else Excess("bytes", sizes)
        if status == 413
        else None
    )
