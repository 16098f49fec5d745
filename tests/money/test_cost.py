"""A conversation's cost, worked out independently for each provider's way of counting."""

from math import inf

import pytest

from tests.support.cache import AnthropicCache
from tests.support.checks import ok
from tests.support.marks import on_both_databases
from tests.support.replies import Say, Tokens
from tests.support.transcript import filler

LONG = "The soil there is heavy and wet, and the wind comes from the west. " * 20
# Dollars for a million input, cached, written and output tokens:
# gpt-4o 2.5, 1.25, -, 10; gpt-6.3-astra 8, 0.4, 10, 40; claude-haiku-4-5 1, 0.1, 1.25 (2 for an hour), 5.
CASES = {
    "the prompt includes the cache's reads": (
        ("chat", "gpt-4o"),
        {"prompt_tokens": 10_000, "completion_tokens": 500, "prompt_tokens_details": {"cached_tokens": 8000}},
        2000 * 2.5 + 8000 * 1.25 + 500 * 10,
    ),
    "DeepSeek's name for them": (
        ("chat", "gpt-4o"),
        {"prompt_tokens": 10_000, "completion_tokens": 500, "prompt_cache_hit_tokens": 6000},
        4000 * 2.5 + 6000 * 1.25 + 500 * 10,
    ),
    "the input includes reads and writes, and the output reasoning": (
        ("responses", "gpt-6.3-astra"),
        {
            "input_tokens": 10_000,
            "input_tokens_details": {"cached_tokens": 7000, "cache_write_tokens": 2000},
            "output_tokens": 500,
            "output_tokens_details": {"reasoning_tokens": 400},
        },
        1000 * 8 + 7000 * 0.4 + 2000 * 10 + 500 * 40,
    ),
    "the input includes neither, and writes have two lifetimes": (
        ("messages", "claude-haiku-4-5"),
        {
            "input_tokens": 100,
            "cache_read_input_tokens": 7000,
            "cache_creation_input_tokens": 3000,
            "cache_creation": {"ephemeral_5m_input_tokens": 1000, "ephemeral_1h_input_tokens": 2000},
            "output_tokens": 500,
        },
        100 * 1 + 7000 * 0.1 + 1000 * 1.25 + 2000 * 2 + 500 * 5,
    ),
}


def by_hand(model):
    """What gpt-4o charges for all that a model reported."""
    used = [request.usage for request in model.requests]
    return sum((it.prompt - it.cached) * 2.5 + it.cached * 1.25 + it.completion * 10 for it in used) / 1e6


@pytest.mark.parametrize("case", CASES)
def test_reported_usage_is_priced(converse, priced, case):
    (api, name), usage, millionths = CASES[case]
    chat = converse(api, model=priced(name))
    chat.say(reply=Say("Answer", body={"usage": usage}))

    cost = chat.get("/cost")

    assert cost["usd"] == cost["usd_without_cutline"] == pytest.approx(millionths / 1e6)
    assert (cost["requests"], cost["unpriced_requests"], cost["summarizer_usd"]) == (1, 0, 0)


def test_an_unknown_price_is_null_and_a_total_says_what_it_lacks(converse, priced):
    chat = converse()
    chat.say()
    cost = chat.get("/cost")
    assert (cost["usd"], cost["usd_without_cutline"], cost["unpriced_requests"]) == (None, None, 1)

    chat.model = priced(usage="never")
    chat.say()
    chat.model = priced()
    chat.say(reply=Say("Answer", usage=Tokens(1000, 100)))
    cost = chat.get("/cost")
    assert (cost["usd"], cost["requests"], cost["unpriced_requests"]) == (0.0035, 3, 2)


@on_both_databases
def test_summaries_side_requests_and_branches_are_all_paid_for(converse, priced, upstream):
    chat, summarizer = converse(model=priced(), stream=True), priced(kind=upstream.summarizer)
    chat.summarize_with(summarizer)
    chat.talk(3)
    converse(model=chat.model).say("Give this chat a title")
    chat.rewind(2)
    chat.say("Something else")
    chat.compact(keep_turns=1)

    cost = chat.get("/cost")

    assert cost["requests"] == 6
    assert cost["summarizer_usd"] == pytest.approx(by_hand(summarizer))
    assert cost["usd"] == pytest.approx(by_hand(chat.model) + by_hand(summarizer))
    assert cost["usd_without_cutline"] == pytest.approx(by_hand(chat.model))


def test_the_summary_that_a_first_request_waits_for_is_paid_for(converse, priced, upstream):
    earlier, summarizer = converse(id="earlier"), priced(kind=upstream.summarizer)
    earlier.talk(8, LONG)
    chat = converse(model=priced())
    chat.summarize_with(summarizer, context_window=2000)
    chat.transcript = earlier.transcript
    chat.say()
    chat.settle()

    assert chat.get("/cost")["summarizer_usd"] == pytest.approx(by_hand(summarizer))
    assert summarizer.requests


def test_the_estimate_is_near_the_bill_of_the_same_chat_uncut(converse, priced, api):
    cut, whole = (converse(api, id=id, model=priced(), instructions=LONG) for id in ("cut", "whole"))
    for chat in (cut, whole):
        chat.say(LONG)
    ok(cut.rest("PATCH", "/policy", {"context_window": 3000}))
    hidden = [cut.say(LONG).hidden_turns for _ in range(19)]
    whole.talk(19, LONG)

    cost = cut.get("/cost")

    assert cost["usd_without_cutline"] == pytest.approx(whole.get("/cost")["usd"], rel=0.05)
    assert cost["usd"] < 0.8 * cost["usd_without_cutline"]
    cut_turns = [2 + hidden.index(count) for count in sorted(set(hidden) - {0})]
    assert [(it["cause"], it["turn"]) for it in cost["cache_breaks"]] == [("cut", it) for it in cut_turns]
    assert whole.get("/cost")["cache_breaks"] == []


def test_a_window_that_slides_every_turn_is_shown_to_cost_more(converse, priced):
    chat = converse(model=priced("gpt-5"))
    chat.policy(keep_turns=4)
    chat.talk(10, LONG)

    cost = chat.get("/cost")

    assert cost["usd_without_cutline"] < cost["usd"]
    assert [it["cause"] for it in cost["cache_breaks"]] == ["cut"] * 5


def test_a_rewrite_is_blamed_only_for_the_request_that_brings_it(converse, priced):
    chat = converse(model=priced())
    chat.say(calls=1, output=LONG)
    chat.talk(2, LONG)
    chat.transcript[2]["content"] = "[Old tool result content cleared]"
    chat.say()
    chat.say(reply=Say("Answer", usage=Tokens(900, 10)))

    breaks = chat.get("/cost")["cache_breaks"]

    assert [(it["cause"], it["turn"]) for it in breaks] == [("client", 4), ("time", 5)]


def test_a_break_names_the_client_or_time_and_what_it_cost(converse, priced):
    chat = converse(model=priced(), instructions="It is Monday")
    for prompt, cached in [(4000, 0), (5000, 4000), (6000, 0)]:
        chat.say(reply=Say("Answer", usage=Tokens(prompt, 10, cached)))
    chat.instructions = "It is Tuesday"
    chat.say(reply=Say("Answer", usage=Tokens(7000, 10)))

    breaks = chat.get("/cost")["cache_breaks"]

    assert [(it["cause"], it["turn"], it["lost_tokens"], it["usd"]) for it in breaks] == [
        ("time", 3, 5000, 0.00625),
        ("client", 4, 6000, 0.0075),
    ]
    assert "instructions" in breaks[1]["detail"]


def test_a_coding_agent_is_compared_with_its_own_compaction(converse, priced):
    def work(id, own_compaction_at):
        model = priced("claude-opus-5-6", cache=AnthropicCache(), listing={"max_input_tokens": 30_000})
        options = {
            "headers": {"user-agent": "claude-cli/2.1"},
            "body": {"cache_control": {"type": "ephemeral"}},
        }
        chat = converse("messages", id=id, model=model, instructions=LONG * 10, **options)
        ok(
            chat.server.http.patch(
                f"{chat.workspace_path}/policy", json={"auto_compact": not own_compaction_at}
            )
        )
        for _ in range(40):
            if chat.say(LONG * 6).sent.tokens > (own_compaction_at or inf):
                chat.say("Summarize", reply=(summary := filler(2900)))
                chat.transcript = [chat.wire.user(summary), {"role": "assistant", "content": "OK"}]
        return chat.get("/cost")

    alone, cut = work("alone", 0.83 * 30_000), work("cut", None)

    assert cut["usd_without_cutline"] == pytest.approx(alone["usd"], rel=0.1)
