"""Parsing a reply's Markdown into a tree, without changing what it says.

Models write code, paths and diffs outside fences, where CommonMark would treat their asterisks, backslashes,
pluses and minuses as formatting. So a markup character stays in the text wherever it may be meant literally.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, hr
from markdown_it.token import Token

from app import lanes
from app.views.reading import TextNode

_ADDRESS = re.compile(r"https?://|mailto:", re.IGNORECASE)
_PASTED_OUTPUT = re.compile(r"diff --git |--- \S|@@ -\d|>>> ")
_MORE_OUTPUT = re.compile(r"[-+]|@@ |diff --git |index \w|>>> |\\ No newline")
_OPENING_TAG = re.compile(r"<([A-Za-z][\w:-]*)[^<>]*>")
# In code, `**` and `~~` touch ASCII letters, quotes or operators. In prose, they have white space or a
# non-ASCII character on their outer side, perhaps beyond some punctuation.
_BEFORE_PROSE = re.compile(r"(?:(?:\A|\s)[(\[\"]?|[^\x00-\x7f])\Z")
_INSIDE_PROSE = re.compile(r"[^)\],;/\\.*].*(?<![(\[/\\*])", re.DOTALL)
_AFTER_PROSE = re.compile(r"""(?:'s)?[)\]",.:;!?]*(?:\s|\Z|[^\x00-\x7f])""")
_WORD_CHARACTER = re.compile(r"\w")
_MARKED, _DEEPEST_MARKS = ("em", "strong", "s"), 8
# How far ahead a block's end is looked for, which keeps the parse linear.
_DIFF_LINES, _TAGGED_CHARACTERS = 12, 30_000
# The parser's work for each unclosed bracket grows with this limit.
_DEEPEST_NESTING = 30


class _Parser(MarkdownIt):
    """A parser that makes links only of web and mail addresses, and does not normalise them."""

    def validateLink(self, url: str) -> bool:
        return bool(_ADDRESS.match(url))

    def normalizeLink(self, url: str) -> str:
        return url

    def normalizeLinkText(self, link: str) -> str:
        return link


def _unfenced_code(state: StateBlock, start: int, stop: int, silent: bool) -> bool:
    """Parse a diff, a Python session or a block between XML tags as code, although it has no fence.

    This is a block rule for markdown-it, and returns whether it matched.
    """

    def line(number: int) -> str:
        return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]]

    def has_text(number: int) -> bool:
        return not state.isEmpty(number)

    first, end = line(start), None

    def end_of_output(limit: int) -> int:
        """Find the first blank line after which the text no longer looks like a diff or a session."""
        last = start
        for number in filter(has_text, range(start, limit)):
            goes_on = state.sCount[number] > state.blkIndent or _MORE_OUTPUT.match(line(number))
            if number > last + 1 and not goes_on:
                break
            last = number
        return last + 1

    near = range(start, end_of_output(min(start + _DIFF_LINES, stop)))
    signs = {line(number)[:1] for number in near if state.sCount[number] == state.sCount[start]}
    if tag := _OPENING_TAG.fullmatch(first.rstrip()):
        here = state.bMarks[start]
        closing = state.src.find(f"</{tag[1]}>", here, min(here + _TAGGED_CHARACTERS, state.eMarks[stop - 1]))
        end = bisect_right(state.bMarks, closing, start, stop) if closing >= 0 else None
    elif _PASTED_OUTPUT.match(first) or (first[:1] in ("-", "+") and {"-", "+"} <= signs):
        end = end_of_output(stop)
    if end and not silent:
        token = state.push("code_block", "code", 0)
        token.content, token.map = state.getLines(start, end, state.blkIndent, True), [start, end]
        state.line = end
    return bool(end)


def _stop_if_cancelled(*_: object) -> bool:
    """Abort the parse if its client has left. This is a parser rule that never matches."""
    lanes.stop_if_cancelled()
    return False


_parser = _Parser("js-default", {"maxNesting": _DEEPEST_NESTING})
_parser.disable(["escape", "entity", "reference", "image", "lheading", "newline"])
# Dashes right under a line of text are an underline or a part of a diff, so a horizontal rule may not
# interrupt a paragraph.
_parser.block.ruler.at("hr", hr, {"alt": []})
_parser.block.ruler.before("table", "unfenced_code", _unfenced_code, {"alt": ["paragraph"]})
_parser.block.ruler.before("unfenced_code", "stop_if_cancelled", _stop_if_cancelled)
_parser.inline.ruler.before("text", "stop_if_cancelled", _stop_if_cancelled)


def formatted(text: str) -> TextNode:
    """Parse a text into a tree. A block that would lose a letter or a literal symbol is kept verbatim."""
    lines = re.split(r"\r\n?|\n", text)
    root = TextNode("div")
    for tokens in _blocks(_parser.parse(text)):
        typed = "\n".join(lines[slice(*tokens[0].map or ())])
        if tokens[0].tag == "blockquote" and "\n>" in typed and "```" not in typed:
            # A rendered quotation shows only one `>`, but in a diff the `>` of every line has a meaning.
            nodes: list[TextNode | str] = [TextNode("p", _nodes(_parser.parseInline(typed)))]
        else:
            nodes = _nodes(tokens)
        lost = _letters(typed) - _letters("".join(_strings(nodes)))
        root.children += [TextNode("pre", [typed])] if lost or _loses_symbols(tokens, lines) else nodes
    return root


def _loses_symbols(tokens: Sequence[Token], lines: Sequence[str]) -> bool:
    """Tell whether rendering a block would drop symbols that are probably not meant as formatting.

    These are a `~~~` fence, a rule of asterisks or underscores, and a table row with more cells than columns.
    """
    columns = 0
    for token in tokens:
        if token.type in ("fence", "hr") and token.markup[0] not in "`-":
            return True
        columns = 0 if token.type == "table_open" else columns + (token.type == "th_open")
        if token.type == "tr_open" and columns and token.map:
            row = lines[token.map[0]]
            if row.count("|") - row.count("\\|") > columns + 1:
                return True
    return False


def _blocks(tokens: Sequence[Token]) -> Iterator[Sequence[Token]]:
    start = 0
    for at, token in enumerate(tokens):
        if token.level == 0 and token.nesting <= 0:
            yield tokens[start : at + 1]
            start = at + 1


def _nodes(tokens: Sequence[Token]) -> list[TextNode | str]:
    """Turn a flat list of tokens into a tree of nodes."""
    stack, openings = [TextNode("")], []
    for at, token in enumerate(tokens):
        if token.nesting > 0:
            stack.append(TextNode(token.tag, detail=_detail(token)))
            openings.append(at)
        elif token.nesting < 0:
            node, opening = stack.pop(), openings.pop()
            if token.tag in _MARKED and (len(stack) > _DEEPEST_MARKS or not _is_prose(tokens, opening, at)):
                stack[-1].children += [token.markup, *node.children, token.markup]
            else:
                stack[-1].children.append(node)
        else:
            stack[-1].children += _leaves(token)
    return stack[0].children


def _leaves(token: Token) -> list[TextNode | str]:
    match token.type:
        case "inline":
            return _nodes([child for child in token.children or [] if child.type != "text" or child.content])
        case "fence" | "code_block":
            return [TextNode("pre", [token.content.removesuffix("\n")], token.info.strip() or None)]
        case "code_inline":
            return [TextNode("code", [token.content])]
        case "hr":
            return [TextNode("hr")]
    return [token.content]


def _detail(token: Token) -> str | None:
    # In code, one `#` starts a comment and `>` a redirection, so these markers are shown, as a list's are.
    if token.tag in ("li", "h1", "blockquote"):
        return token.info + token.markup
    detail = token.attrGet("href") or token.attrGet("style")
    return str(detail).removeprefix("text-align:") if detail else None


def _is_prose(tokens: Sequence[Token], opening: int, closing: int) -> bool:
    """Tell whether a pair of emphasis markers is certainly formatting. Any other pair is shown as typed.

    Single asterisks and all underscores are always in doubt: `*test*` may be a glob, and `__init__` a name.
    """

    def text_at(at: int) -> str:
        token = tokens[at] if 0 <= at < len(tokens) else None
        return token.content if token and token.type == "text" else ""

    inside = "".join(
        [it.content if it.type == "text" else "x" for it in (tokens[opening + 1], tokens[closing - 1])]
    )
    return bool(
        tokens[opening].markup in ("**", "~~")
        and _BEFORE_PROSE.search(text_at(opening - 1)[-2:])
        and _INSIDE_PROSE.fullmatch(inside)
        and _AFTER_PROSE.match(text_at(closing + 1))
    )


def _strings(nodes: Sequence[TextNode | str]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, str):
            yield node
        else:
            yield "" if node.tag in ("td", "th") else node.detail or ""
            yield from _strings(node.children)


def _letters(text: str) -> Counter[str]:
    return Counter(_WORD_CHARACTER.findall(text))
