"""Turning errors into responses, in the error format of the API that was called."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from starlette.responses import Response

from app import jsontext
from app.dialects import DIALECTS
from app.errors import CutlineError, Invalid
from app.names import NAME_PATTERN, NAME_RULE

_MESSAGES_PATH = re.compile(r"(/w/[^/]+/a/[^/]+(/run(/[^/]+){3})?)?(/v1|/openai){1,2}/messages(/|$)")
# Pydantic's own messages for these errors quote a regular expression, or name Python's types.
_PLAIN_WORDS = {
    "string_pattern_mismatch": "must hold text, with no space at its start and no control character",
    "string_too_long": "must hold at most {max_length:,} characters",
    "string_too_short": "must not be empty",
    "string_unicode": "must not hold half of a character",
    "too_long": "must hold at most {max_length:,} items",
    "too_short": "must not be empty",
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "must be a whole number"),
    **dict.fromkeys(("float_type", "float_parsing", "finite_number"), "must be a number"),
    **dict.fromkeys(("model_type", "model_attributes_type", "dict_type"), "must be a JSON object"),
    "greater_than": "must be above {gt:,.15g}",
    "greater_than_equal": "must be at least {ge:,.15g}",
    "less_than": "must be below {lt:,.15g}",
    "less_than_equal": "must be at most {le:,.15g}",
}


def error_response(path: str, error: CutlineError, headers: Mapping[str, str] | None = None) -> Response:
    """Build the response for an error: in Anthropic's format on Messages routes, and OpenAI's elsewhere."""
    body = DIALECTS["messages" if _MESSAGES_PATH.match(path) else "chat"].error_body(error)
    # The official SDKs retry after a 409 or a 429, but a short wait does not resolve Cutline's.
    advice = {
        401: {"www-authenticate": "Bearer"},
        409: {"x-should-retry": "false"},
        408: {"connection": "close"},
        426: {"connection": "close"},
        429: {"x-should-retry": "false"},
        503: {"retry-after": "1"},
    }
    return Response(
        jsontext.dumps(body), error.status, headers or advice.get(error.status), "application/json"
    )


def invalid(problems: Sequence[Any], skip: int = 0) -> Invalid:
    """Convert pydantic's first validation error to `Invalid`, omitting `skip` parts of its location."""
    first = problems[0]
    param = ".".join(map(str, first["loc"][skip:])) or "body"
    if first.get("ctx", {}).get("pattern") == NAME_PATTERN:
        return Invalid(param, NAME_RULE)
    if first["type"] == "extra_forbidden":
        return Invalid(param, "is not a known field")
    if first["loc"][-1:] == ("field",):
        return Invalid(param, f"{first['input']} is not a policy field")
    if words := _PLAIN_WORDS.get(first["type"]):
        return Invalid(param, words.format_map(first.get("ctx", {})))
    return Invalid(
        param, first["msg"].removeprefix("Value error, ").removeprefix("Input ").removeprefix("Field ")
    )
