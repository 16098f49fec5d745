"""Parsing FIELD=VALUE arguments, as people type them in a shell."""

import json
import re
from collections.abc import Iterable
from typing import Any

import click

_KEYWORDS = {"true": True, "false": False, "null": None, "none": None}
_NUMBER = re.compile(r"[+-]?(\d+(_\d+)*|(?P<fraction>\d*\.\d+))", re.ASCII)


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Parse assignments into a value for each field. The policy validates the names and values later."""
    fields = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals or not name.strip():
            raise click.UsageError(f"{assignment!r} is not FIELD=VALUE, such as keep_turns=20")
        fields[name.strip().replace("-", "_")] = _parse_value(value.strip())
    return fields


def _parse_value(text: str) -> Any:
    if text.lower() in _KEYWORDS:
        return _KEYWORDS[text.lower()]
    try:
        if number := _NUMBER.fullmatch(text):
            return float(text) if number["fraction"] else int(text)
        return json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        if text.startswith("[") and text.endswith("]"):
            # A shell strips the quotes from ["a", "b"], which leaves a list that is not valid JSON.
            return [item.strip(" '\"") for item in text[1:-1].split(",")]
        return text
