"""`--demo` shows a policy at work with no key and no upstream."""

import pytest

from tests.support.checks import ok
from tests.support.marks import streamed_or_not
from tests.support.model import Model
from tests.support.server import Server
from tests.support.transcript import filler
from tests.support.upstream import Upstream


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with (
        Upstream() as unused,
        Server(tmp_path_factory.mktemp("demo"), unused.url, flags=["--demo"]) as server,
    ):
        yield server
        assert unused.requests == []


@pytest.fixture
def chat(converse, demo, api):
    return converse(api, server=demo, model=Model("demo"))


def reply_text(chat, exchange):
    return chat.read(exchange.reply).text


def test_the_demo_lists_its_models_and_says_that_it_is_one(demo):
    assert [model["id"] for model in ok(demo.http.get("/v1/models"))["data"]] == ["demo", "demo-summarizer"]
    assert ok(demo.http.get("/api/v1/access"))["demo"] is True


@streamed_or_not
def test_the_reply_shows_what_the_model_was_sent(chat, stream):
    chat.stream = stream
    chat.say("apples")
    before = reply_text(chat, chat.say("pears"))

    chat.compact()
    after = reply_text(chat, chat.say("plums"))

    assert "demo" in before.lower()
    assert "apples" in before
    assert "plums" in after
    assert "apples" not in after
    assert chat.usage()["state"] == "measured"


def test_the_demo_writes_summaries(chat):
    chat.summarize_with(Model("demo-summarizer"))
    chat.say("My order is A-1742")
    chat.say()

    compaction = chat.compact()

    assert compaction["status"] == "done"
    assert "A-1742" in compaction["summary"]


def test_a_demo_summary_builds_on_a_correction(chat):
    chat.summarize_with(Model("demo-summarizer"))
    chat.say("apple")
    chat.compact()
    ok(chat.rest("PATCH", "/summary", {"text": "It was a pear."}))
    chat.say("plum")

    summary = chat.compact()["summary"]

    assert "It was a pear." in summary
    assert "plum" in summary
    assert "apple" not in summary


def test_a_long_chat_is_cut_to_the_demos_window(chat):
    exchange = chat.talk(14, filler(400))

    assert exchange.hidden_turns > 0
    assert chat.usage()["context_window"] == 4096
