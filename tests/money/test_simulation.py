"""A simulation agrees with a real replay, and changes nothing."""

import random
from itertools import pairwise

import pytest

from tests.support.cache import AnthropicCache, OpenAICache
from tests.support.checks import ok
from tests.support.marks import on_both_databases

WORDS = ["the", "soil", "is", "heavy", "and", "wet", "so", "plant", "a", "pear", "before", "frost", "comes"]
POLICIES = {
    "chat": {"context_window": 2500, "digest": True},
    "messages": {"context_window": 2500, "strategy": "summarize", "summary_tokens": 64},
    "responses": {"keep_turns": 3, "step_turns": 4, "strategy": "keep_opening", "context_window": 3000},
}


def hold(chat):
    """The same conversation each time: turns of uneven length, and one long run of calls."""
    rng = random.Random(1)

    def text(most):
        return " ".join(rng.choices(WORDS, k=rng.randrange(5, most)))

    for turn in range(16):
        chat.say(text(40), calls=int(turn == 9), rounds=12, output=text(60) * 6, reply=text(400))
        chat.settle()
    return chat


def simulate(chat, **policy):
    return ok(chat.rest("POST", "/simulate", {"policy": policy}))


def input_cost(requests):
    return sum(it.usage.cached * 0.1 + (it.usage.prompt - it.usage.cached) * 1.25 for it in requests)


def test_it_agrees_with_a_real_replay(converse, summarizer, api):
    policy = POLICIES[api] | {"summarizer_model": summarizer.name}
    whole = hold(converse(api, id="whole", instructions="Answer as a gardener would."))
    before = [whole.get(route) for route in ("/export", "/cost", "/policy")]

    simulated = simulate(whole, **policy)

    assert [whole.get(route) for route in ("/export", "/cost", "/policy")] == before
    assert (len(whole.model.requests), summarizer.requests) == (simulated["requests"], [])
    replay = converse(api, id="replay", instructions=whole.instructions)
    replay.policy(**policy)
    sent = hold(replay).model.requests
    cuts = sum(later.entries[: len(it.entries)] != it.entries for it, later in pairwise(sent))
    assert cuts >= 3
    assert abs(simulated["cuts"] - cuts) <= 1
    assert simulated["largest_prompt"] == pytest.approx(max(it.tokens for it in sent), rel=0.1)
    assert simulated["input_cost"] == pytest.approx(
        input_cost(sent) / input_cost(whole.model.requests), rel=0.15
    )
    assert (simulated["user_messages_kept"] == 1) == ("digest" in policy)


@on_both_databases
def test_fields_go_over_the_policy_in_force(converse):
    chat = converse()
    chat.talk(8, "The code of the shed is 4471. " * 10)
    untouched = simulate(chat)
    assert (untouched["cuts"], untouched["input_cost"], untouched["user_messages_kept"]) == (0, 1, 1)

    chat.policy(keep_turns=1)
    ok(chat.rest("PUT", f"/messages/{chat.messages()[4]['id']}/pin"), 204)

    assert simulate(chat)["user_messages_kept"] == 3 / 8
    assert simulate(chat, strategy="keep_opening")["user_messages_kept"] == 4 / 8
    assert simulate(chat, keep_turns=None) == untouched
    assert simulate(chat, recall_tokens=500)["largest_prompt"] > simulate(chat)["largest_prompt"] + 100


def test_an_output_that_the_client_has_since_pruned_counts_as_it_was_sent(converse):
    chat = converse()
    chat.say(calls=1, output="Sunny and warm. " * 500)
    largest = chat.talk(2).sent.tokens
    chat.transcript[2]["content"] = "[Old tool result content cleared]"
    chat.say()
    assert simulate(chat)["largest_prompt"] == pytest.approx(largest, rel=0.25)


def test_a_history_with_no_reply_has_no_requests(converse):
    chat = converse()
    ok(chat.rest("PUT", body={"messages": [chat.question()]}), 201)
    assert simulate(chat, keep_turns=0)["requests"] == 0


def test_a_bad_field_is_refused_as_in_patch(converse):
    chat = converse()
    chat.say()
    assert chat.rest("POST", "/simulate", {"policy": 3}).json()["error"]["param"] == "policy"
    for fields in ({"colour": 1}, {"keep_turns": "2"}, {"compact_at": 0.3, "compact_to": 0.5}):
        simulated, patched = (
            chat.rest("POST", "/simulate", {"policy": fields}),
            chat.rest("PATCH", "/policy", fields),
        )
        assert (simulated.status_code, simulated.json()) == (422, patched.json())


def test_its_dollars_are_near_those_of_a_real_replay(converse, priced, upstream, api):
    name, cache = ("claude-opus-5-5", AnthropicCache) if api == "messages" else ("gpt-6.2-sol", OpenAICache)
    body = {"cache_control": {"type": "ephemeral"}} if api == "messages" else {}
    whole, replay = (converse(api, id=id, model=priced(name, cache=cache()), body=body) for id in "ab")
    policy = POLICIES[api] | {"summarizer_model": priced(kind=upstream.summarizer).name}
    simulated = simulate(hold(whole), **policy)

    replay.policy(**policy)

    assert simulated["usd"] == pytest.approx(hold(replay).get("/cost")["usd"], rel=0.15)


def test_it_has_no_dollars_if_a_model_has_no_price(converse, priced, summarizer):
    chat = converse(model=priced())
    chat.talk(4)
    assert simulate(chat, keep_turns=1)["usd"] > 0
    assert simulate(chat, keep_turns=1, strategy="summarize", summarizer_model=summarizer.name)["usd"] is None
