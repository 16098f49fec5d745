"""Reading FIELD=VALUE, as people type it in a shell."""

import json
import re
from collections.abc import Iterable
from typing import Any

import click

_WORDS = {"true": True, "false": False, "null": None, "none": None}
_NUMBER = re.compile(r"[+-]?(\d+(_\d+)*|(?P<fraction>\d*\.\d+))", re.ASCII)


def fields_in(assignments: Iterable[str]) -> dict[str, Any]:
    """Return the value of each field. Whether it suits the field is for the policy's own rules to say."""
    fields = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals or not name.strip():
            raise click.UsageError(f"{assignment!r} is not FIELD=VALUE, such as keep_turns=20")
        fields[name.strip().replace("-", "_")] = _value(value.strip())
    return fields


def _value(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        if number := _NUMBER.fullmatch(text):
            return float(text) if number["fraction"] else int(text)
        return json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        if text.startswith("[") and text.endswith("]"):
            # A shell takes the quotes out of ["a", "b"].
            return [item.strip(" '\"") for item in text[1:-1].split(",")]
        return text
