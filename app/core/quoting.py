"""Quoting text so that it cannot end its quotation, or pass for a part of the frame around it."""

import re

_MARKS = "recalled_history|earlier_words|earlier_steps|transcript|previous_summary"
# Models read past spaces, invisible characters and full-width forms, so those count as the plain mark.
_GAP = r"[\s\u200b-\u200f\u2060\ufeff]*"
_MARK = re.compile(rf"[<＜](?={_GAP}[/／]?{_GAP}(?:{_MARKS}))", re.IGNORECASE)
_LABEL = re.compile(r"^([^\S\n]*)\[(?=turns? \d)", re.IGNORECASE | re.MULTILINE)
_BACKTICKS = re.compile("`{3,}")
_SURROGATE = re.compile("[\ud800-\udfff]")


def quoted(text: str) -> str:
    """Escape Cutline's own marks and speakers' labels. All other text stays word for word."""
    if "<" in text or "＜" in text:
        text = _MARK.sub("&lt;", text)
    return _LABEL.sub(r"\1\\[", text) if "[" in text else text


def fenced(label: str, text: str) -> str:
    """Put a text under its label, in a fence that it cannot close: one longer than any inside it."""
    fence = "`" * (max(map(len, _BACKTICKS.findall(text)), default=2) + 1)
    # A stored message may hold half of an emoji, which MCP's encoders refuse.
    whole = _SURROGATE.sub("\N{REPLACEMENT CHARACTER}", text)
    return f"[{label}]\n{fence}\n{whole}\n{fence}"
