"""Formatting and excerpts, in memory."""

import json
import re
from collections import Counter

import pytest

from app import lanes
from app.services.reading.excerpts import excerpt, spellings_in
from app.services.reading.markdown import formatted
from tests.support.recordings import recordings


def outline(node):
    if isinstance(node, str):
        return node
    detail = f"[{node.detail}]" if node.detail else ""
    return f"{node.tag}{detail}({''.join(map(outline, node.children))})"


def shown(text):
    return " ".join(map(outline, formatted(text).children))


@pytest.mark.parametrize(
    "text",
    [
        "Use 2**10 and 2**20",
        "a*b*c and f(x)*g(y)*2",
        "src/**/test/**/*.py",
        "find . -name '*test*' or ls *test* or grep '**a**'",
        "COUNT(*) is not COUNT(*), nor f(**a**) or g(**) and h(**)",
        "长*宽*高, 2 * 3 * 4, x~~y~~z",
        "rm **.bak and **.tmp or /** a **/",
        "**/test/** or **/*.py and **/*.js",
        "__init__.py, __main__ and _private_",
        r"C:\Users\_me\*.txt, \\server and \(x\)",
        "&amp; &lt;b&gt; <b>bold</b>",
        "handlers[0](event) and [run](javascript:go())",
        "[1]: https://example.test/source",
        "def f(*args, **kwargs):\n    return *args",
    ],
)
def test_marks_that_may_be_meant_literally_stay(text):
    assert shown(text) == f"p({text})"


@pytest.mark.parametrize("text", ["[a", "```\ncode\n```"])
def test_a_parse_stops_once_its_client_has_left(monkeypatch, text):
    monkeypatch.setattr(lanes, "is_cancelled", lambda: True)
    with pytest.raises(RuntimeError, match="has left"):
        formatted(text)


@pytest.mark.parametrize(
    "text",
    [
        "- timeout = 5\n+ timeout = 30",
        "--- a/x.py\n+++ b/x.py\n@@ -1 +1 @@\n- a\n  b",
        ">>> 2 * 3 * 4\n24",
        "@@ -1,4 +1,4 @@\n import os\n\n-# old\n+# new\n\n\n def f(*a):\n\ndiff --git a/y b/y\n+b",
        "-a = 1\n\n+a = 2",
        "<function=bash>\n# list\n\nls *.py *.js\n</function>",
        "| a | b |\n|---|---|\n| x || y | lost |",
        ">" * 200 + " deep",
        "| a | b |\n|---|---|\n| or | || |",
        "* * * * *",
        "~~~~~\nunder a title",
    ],
)
def test_unfenced_code_and_blocks_that_would_lose_words_stay_as_typed(text):
    assert shown(f"Look:\n\n{text}") == f"p(Look:) pre({text})"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("**Note:** it is *so*, (**very**).", "p(strong(Note:) it is *so*, (strong(very)).)"),
        ("**`a`**'s **(b)** **c**。", "p(strong(code(a))'s strong((b)) strong(c)。)"),
        ("# a comment\n\n> out.txt", "h1[#](a comment) blockquote[>](p(out.txt))"),
        ("< a\n---\n> b\n> **c**", "p(< a\n---) p(> b\n> strong(c))"),
        ("a\n\n---\n\nb", "p(a) hr() p(b)"),
        ("-a\n+b\n\nThat is **all**.", "pre(-a\n+b) p(That is strong(all).)"),
        ("- a\n\n  + b\n\n- c", "ul(li[-](p(a)ul(li[+](p(b))))li[-](p(c)))"),
        ("这是**重点**内容", "p(这是strong(重点)内容)"),
        ("## `a*b*`\n3. x\n7. y", "h2(code(a*b*)) ol(li[3.](p(x))li[7.](p(y)))"),
        ("- a\n  - b", "ul(li[-](p(a)ul(li[-](p(b)))))"),
        ("````md\n```js\nx\n```\n````", "pre[md](```js\nx\n```)"),
        ("| a |\n|--:|\n| 1 |", "table(thead(tr(th[right](a)))tbody(tr(td[right](1))))"),
        ("![cat](https://example.test/é)", "p(!a[https://example.test/é](cat))"),
    ],
)
def test_markdown_is_formatted(text, expected):
    assert shown(text) == expected


def test_marks_nested_without_end_give_a_shallow_tree():
    assert shown("**a " * 2000 + "b** " * 2000).count("strong(") in range(1, 10)


@pytest.mark.parametrize("path", recordings("long/*.jsonl"))
def test_real_replies_keep_every_letter(path):
    messages = json.loads(path.read_text())["messages"]
    replies = [each["content"] for each in messages if each["role"] == "assistant" and each["content"]]
    assert replies
    for reply in replies:
        assert not Counter(re.findall(r"\w", reply)) - Counter(shown(reply))


@pytest.mark.parametrize(
    ("query", "text", "expected"),
    [
        ("running", "She runs, then Running; not a rung", ["Running", "runs"]),
        ("cafe", "Au Café, or cafe\u0301", ["cafe\u0301", "Café"]),
        ("the cat", "the concatenated cats", ["cats"]),
        ("100%", "100% of 1000", ["100%", "100"]),
        ("天气", "今天天气很好", ["天气"]),
        ("tests", "用test写", ["test"]),
        ("the", "then the end", ["the"]),
    ],
)
def test_a_query_is_found_as_the_text_spells_it(query, text, expected):
    assert spellings_in(text, query) == expected


def test_an_excerpt_starts_at_a_word_shortly_before_the_match():
    text = "concatenate " * 100 + "the cat\nsat " + "on " * 100
    assert excerpt(text, ["cat"]).startswith("…concatenate concatenate the cat sat on")
    assert excerpt(text, ["cat"]).endswith("…")
    assert excerpt("Short", []) == "Short"
