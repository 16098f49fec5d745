"""Writing stored text into a tool's result."""

import re

_BACKTICKS = re.compile("`{3,}")
_SURROGATE = re.compile("[\ud800-\udfff]")


def fenced(label: str, text: str) -> str:
    """Put a text under its label, in a fence that it cannot close: one longer than any inside it."""
    fence = "`" * (max(map(len, _BACKTICKS.findall(text)), default=2) + 1)
    # A stored message may hold half of an emoji, which MCP's encoders refuse.
    whole = _SURROGATE.sub("\N{REPLACEMENT CHARACTER}", text)
    return f"[{label}]\n{fence}\n{whole}\n{fence}"
