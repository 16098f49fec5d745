"""Quoting text so that it cannot close its quotation, or be mistaken for Cutline's own markup."""

import re

_TAG_NAMES = "recalled_history|earlier_words|earlier_steps|transcript|previous_summary"
# Models ignore spaces and invisible characters in a tag, and read full-width brackets as plain ones, so those
# spellings are matched too.
_GAP = r"[\s\u200b-\u200f\u2060\ufeff]*"
_TAG_START = re.compile(rf"[<＜](?={_GAP}[/／]?{_GAP}(?:{_TAG_NAMES}))", re.IGNORECASE)
_LABEL = re.compile(r"^([^\S\n]*)\[(?=turns? \d)", re.IGNORECASE | re.MULTILINE)
_BACKTICKS = re.compile("`{3,}")
_SURROGATE = re.compile("[\ud800-\udfff]")


def quoted(text: str) -> str:
    """Escape Cutline's own tags and speaker labels in a text. Everything else is unchanged."""
    if "<" in text or "＜" in text:
        text = _TAG_START.sub("&lt;", text)
    return _LABEL.sub(r"\1\\[", text) if "[" in text else text


def fenced(label: str, text: str) -> str:
    """Return a text under its label, in a code fence that is longer than any fence inside it."""
    fence = "`" * (max(map(len, _BACKTICKS.findall(text)), default=2) + 1)
    # A stored message may hold half of an emoji, which MCP's encoders refuse.
    whole = _SURROGATE.sub("\N{REPLACEMENT CHARACTER}", text)
    return f"[{label}]\n{fence}\n{whole}\n{fence}"
