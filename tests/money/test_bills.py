"""A call is priced by what its reply says. The expected figures are worked out from the list prices."""

import json

import pytest

from app.core.prices import Price
from app.core.tokens import ReportedUsage
from app.dialects.bills import Bill
from app.services.money.charges import Call, for_call, price
from tests.support.marks import streamed_or_not
from tests.support.replies import Say

# Dollars for a million input and output tokens: gpt-4o 2.5, 10; gpt-4o-mini 0.15, 0.6; gpt-6.3-astra 8, 40;
# claude-sonnet-4-6 3, 15; claude-haiku-4-5 1, 5. A web search costs 10,000 millionths.
MOMENT = 1_797_000_000
CHAT = {"prompt_tokens": 1000, "completion_tokens": 100}
SIZES = {"input_tokens": 1000, "output_tokens": 100}


def part(kind, read, wrote, **more):
    return {"type": kind, "input_tokens": read, "output_tokens": wrote, **more}


def search(action):
    return {"type": "web_search_call", "action": {"type": action}}


CASES = {
    "OpenRouter's cost": ("chat", "gpt-4o", {"usage": CHAT | {"cost": 0.02}}, 20_000),
    "a cost with no counts": ("chat", "router/auto", {"usage": {"cost": 0.02}}, 20_000),
    "a free call": ("chat", "gpt-4o", {"usage": CHAT | {"cost": 0}}, 0),
    "the user's own key": (
        "chat",
        "router/auto",
        {"usage": CHAT | {"cost": 0.001, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.02}}},
        21_000,
    ),
    "the user's own key, with only the fee": (
        "chat",
        "gpt-4o",
        {"usage": CHAT | {"cost": 0.001, "is_byok": True}},
        1000 + 2500 + 1000,
    ),
    "Perplexity's cost": ("chat", "sonar", {"usage": CHAT | {"cost": {"total_cost": 0.006}}}, 6000),
    "xAI's cost": ("responses", "grok-4", {"usage": SIZES | {"cost_in_usd_ticks": 123_000_000}}, 12_300),
    "xAI's field at Azure": ("chat", "gpt-4o", {"usage": CHAT | {"cost_in_usd_ticks": 0}}, 3500),
    "more cached than prompted": ("chat", "gpt-4o", {"usage": CHAT | {"cached_tokens": 2000}}, 6000),
    "a cost that is no figure": ("chat", "gpt-4o", {"usage": CHAT | {"cost": "-"}}, 3500),
    "a negative cost": ("chat", "gpt-4o", {"usage": CHAT | {"cost": -1}}, 3500),
    "another model served it": ("chat", "gpt-4o", {"usage": CHAT, "model": "gpt-4o-mini-2024-07-18"}, 210),
    "a deployment's name": ("chat", "production", {"usage": CHAT, "model": "gpt-4o"}, 3500),
    "an unknown name in the reply": ("chat", "gpt-4o", {"usage": CHAT, "model": "deployment-7"}, 3500),
    "the tier that served it": (
        "responses",
        "gpt-6.3-astra",
        {"usage": SIZES, "service_tier": "priority"},
        24_000,
    ),
    "Anthropic's speed": ("messages", "claude-opus-5-6", {"usage": SIZES | {"speed": "fast"}}, 12_000),
    "writes for twelve hours": (
        "responses",
        "gpt-6.3-astra",
        {
            "usage": SIZES
            | {
                "input_tokens_details": {
                    "cache_write_tokens": 1000,
                    "cache_write_tokens_details": {"ttl_12h_tokens": 600, "ttl_30m_tokens": 400},
                }
            }
        },
        600 * 16 + 400 * 10 + 4000,
    ),
    "reasoning only in the total": ("chat", "gpt-4o", {"usage": CHAT | {"total_tokens": 1500}}, 7500),
    "reasoning within the completion": (
        "chat",
        "gpt-4o",
        {"usage": CHAT | {"total_tokens": 1100, "completion_tokens_details": {"reasoning_tokens": 60}}},
        3500,
    ),
    "reasoning beside the completion": (
        "chat",
        "gpt-4o",
        {"usage": CHAT | {"completion_tokens_details": {"reasoning_tokens": 400}}},
        7500,
    ),
    "a gateway's prompt that leaves out the cache": (
        "chat",
        "claude-haiku-4-5",
        {"usage": CHAT | {"total_tokens": 51_100, "cache_read_input_tokens": 50_000}},
        1000 + 5000 + 500,
    ),
    "audio": (
        "chat",
        "gpt-audio",
        {
            "usage": CHAT
            | {
                "prompt_tokens_details": {"audio_tokens": 900},
                "completion_tokens_details": {"audio_tokens": 80},
            }
        },
        100 * 2.5 + 900 * 32 + 20 * 10 + 80 * 64,
    ),
    "images": (
        "images",
        "gpt-image-1",
        {"usage": SIZES | {"input_tokens_details": {"text_tokens": 100, "image_tokens": 900}}},
        100 * 5 + 900 * 10 + 100 * 40,
    ),
    "embeddings": ("embeddings", "text-embedding-3-small", {"usage": {"total_tokens": 1000}}, 20),
    "Anthropic's searches": (
        "messages",
        "claude-haiku-4-5",
        {"usage": SIZES | {"server_tool_use": {"web_search_requests": 2}}},
        21_500,
    ),
    "OpenAI's searches": (
        "responses",
        "gpt-6.3-astra",
        {"usage": SIZES, "output": [search("search"), search("open_page")]},
        22_000,
    ),
    "a compaction": (
        "messages",
        "claude-sonnet-4-6",
        {"usage": SIZES | {"iterations": [part("compaction", 90_000, 2000), part("message", 1000, 100)]}},
        91_000 * 3 + 2100 * 15,
    ),
    "a compaction that is the only round listed": (
        "messages",
        "claude-sonnet-4-6",
        {"usage": SIZES | {"iterations": [part("compaction", 90_000, 2000)]}},
        91_000 * 3 + 2100 * 15,
    ),
    "a reply that is only a compaction": (
        "messages",
        "claude-sonnet-4-6",
        {"usage": {"input_tokens": 0, "output_tokens": 0, "iterations": [part("compaction", 90_000, 2000)]}},
        90_000 * 3 + 2000 * 15,
    ),
    "an advisor": (
        "messages",
        "claude-haiku-4-5",
        {
            "usage": SIZES
            | {
                "iterations": [
                    part("advisor_message", 2000, 50, model="claude-sonnet-4-6"),
                    part("message", 1000, 100),
                ]
            }
        },
        1500 + 6000 + 750,
    ),
    "a fallback": (
        "messages",
        "claude-sonnet-4-6",
        {
            "model": "claude-haiku-4-5",
            "usage": SIZES
            | {
                "iterations": [
                    part("message", 1000, 10, model="claude-sonnet-4-6"),
                    part("fallback_message", 1000, 100, model="claude-haiku-4-5"),
                ]
            },
        },
        3150 + 1500,
    ),
    "rounds that together pass a size tier": (
        "messages",
        "claude-sonnet-4-5",
        {
            "usage": {
                "input_tokens": 300_000,
                "output_tokens": 0,
                "iterations": [part("message", 150_000, 0)] * 2,
            }
        },
        900_000,
    ),
}


def bill_of(route, model, reply):
    bill = Bill(route, "http://127.0.0.1:1/v1", model, MOMENT)
    bill.read_reply(reply)
    return bill


@pytest.mark.parametrize("case", CASES)
def test_the_price(case):
    *call, millionths = CASES[case]
    charge = for_call({}, bill_of(*call), 0)
    assert charge.usd == charge.usd_without_cutline == pytest.approx(millionths / 1e6)


def test_the_counts_hold_every_round():
    charge = for_call({}, bill_of(*CASES["a compaction"][:3]), 0)
    assert (charge.prompt_tokens, charge.completion_tokens) == (91_000, 2100)


def test_a_call_with_one_unpriced_round_has_no_price():
    rounds = [part("advisor_message", 2000, 50, model="unheard-of"), part("message", 1000, 100)]
    bill = bill_of("messages", "claude-haiku-4-5", {"usage": SIZES | {"iterations": rounds}})
    assert for_call({}, bill, 0).usd is None


def test_a_local_model_gets_no_price_from_the_name_that_it_stands_in_for():
    bill = bill_of("messages", "claude-sonnet-4-6", {"usage": SIZES, "model": "qwen3-coder:30b"})
    assert for_call({}, bill, 0).usd is None


def test_a_configured_price_counts_for_more_than_the_reply():
    prices = {name: Price(input=rate, output=0) for name, rate in (("large", 10), ("small", 1), ("*", 0))}
    for served, usd in (("gpt-4o", 0.01), ("small", 0.001)):
        bill = bill_of("chat", "large", {"usage": CHAT | {"cost": 5}, "model": served})
        assert for_call(prices, bill, 0).usd == pytest.approx(usd)


@pytest.mark.parametrize(
    ("model", "stated", "without"),
    [("gpt-4o", 0.0135, 0.016), ("gpt-4o", 0.00175, 0.003), ("router/auto", 0.003, 0.005)],
    ids=["a fee stays the same", "a discount applies", "no list price"],
)
def test_a_stated_cost_grows_with_what_was_cut(model, stated, without):
    bill = bill_of("chat", model, {"usage": CHAT | {"cost": stated}})
    dollars = price({}, Call(bill, bill.reported, [ReportedUsage(2000, 100)]), bill.rounds())
    assert dollars[:2] == pytest.approx((stated, without))


def test_text_that_looks_like_usage_is_not_read():
    bill = bill_of("chat", "gpt-4o", {})
    bill.read_event(
        json.dumps({"choices": [{"delta": {"content": json.dumps({"usage": {"cost": 9}})}}]}).encode()
    )
    assert bill.usage == {}


@streamed_or_not
@pytest.mark.parametrize("api", ["chat", "responses"])
def test_the_reply_sets_the_model_and_the_tier_and_the_report_names_the_model_asked_for(
    converse, api, stream
):
    chat = converse(api, stream=stream, body={"service_tier": "priority"})
    for tier in ({"service_tier": "default"}, {}):
        usage = CHAT if api == "chat" else SIZES
        chat.say(reply=Say("Answer", body={"usage": usage, "model": "gpt-6.3-astra", **tier}))

    [row] = chat.server.http.get(f"{chat.workspace_path}/report?by=model").json()["data"]

    assert (row["group"], row["usd"]) == (chat.model.name, pytest.approx(0.012 + 0.024))
