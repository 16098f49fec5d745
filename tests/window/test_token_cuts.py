"""Cuts by size move in steps, so that the provider's prompt cache stays warm between them."""

import pytest

from tests.support.checks import ok
from tests.support.marks import each_strategy, full_or_append, on_both_databases
from tests.window.histories import QUESTION, ROOM, WINDOW, cuts, through


@pytest.fixture
def open_chat(converse, upstream, summarizer):
    def open_chat(api="chat", strategy="drop", **options):
        chat = converse(api, model=upstream.model(window=WINDOW), body={"max_tokens": 1000}, **options)
        chat.policy(context_window=WINDOW, strategy=strategy, summarizer_model=summarizer.name)
        return chat

    return open_chat


def talk(chat, turns):
    for _ in range(turns):
        last = chat.say(QUESTION)
        chat.settle()
    return last


@each_strategy
def test_a_long_chat_is_cut_in_steps_and_each_request_between_extends_the_last(open_chat, api, strategy):
    chat = open_chat(api, strategy, instructions="Be brief.")
    last = talk(chat, 30)
    steps = cuts(chat.model.requests)
    assert chat.model.refused == []
    assert 2 <= len(steps) <= 5
    for before, after in steps:
        assert 0.7 * ROOM < before.tokens <= 0.82 * ROOM
        assert 0.15 * ROOM < after.tokens <= 0.6 * ROOM

    opening = [1] if strategy == "keep_opening" else []
    hidden = through(len(opening) + last.hidden_turns, len(opening) + 1)
    assert last.sent.turns == [turn for turn in through(30) if turn not in hidden]
    assert last.sent.summarized == (hidden if strategy == "summarize" else [])
    assert last.sent.instructions == ["Be brief."]
    boundary = chat.boundary()
    assert (boundary["reason"], boundary["strategy"]) == ("tokens", strategy)
    assert boundary["compaction_id"] is None
    assert chat.stored() == chat.transcript


@pytest.mark.parametrize(("high", "low"), [(0.8, 0.4), (0.5, 0.2), (0.95, 0.7)])
def test_the_policys_shares_say_when_to_cut_and_how_far(open_chat, high, low):
    chat = open_chat()
    chat.policy(compact_at=high, compact_to=low)
    chat.talk(16, QUESTION)
    before, after = cuts(chat.model.requests)[0]
    assert high - 0.1 < before.tokens / ROOM <= high + 0.02
    assert low - 0.1 < after.tokens / ROOM <= low + 0.02


def test_a_lower_share_from_another_layer_still_leaves_a_step(open_chat):
    chat = open_chat()
    chat.policy(compact_to=0.7)
    chat.say()
    ok(chat.rest("PATCH", "/policy", {"compact_at": 0.6}))
    chat.talk(25, QUESTION)
    assert 1 <= len(cuts(chat.model.requests)) <= 9
    assert max(request.tokens for request in chat.model.requests) <= 0.62 * ROOM


@on_both_databases
def test_the_prefix_holds_across_a_restart_and_on_another_replica(open_chat, start_server, summarizer):
    server = start_server()
    replica = start_server(database_url=server.settings["database_url"])
    chats = [
        open_chat(strategy=strategy, server=server, workspace=strategy, id=None)
        for strategy in ("drop", "keep_opening", "summarize")
    ]
    for chat in chats:
        while not talk(chat, 1).hidden_turns:
            assert chat.turn < 20
    summaries = len(summarizer.requests)

    server.restart()
    for chat in chats:
        before, known_as = chat.model.last, chat.id
        after_restart = chat.say().sent
        chat.server = replica
        on_replica = chat.say().sent
        assert after_restart.extends(before)
        assert on_replica.extends(after_restart)
        assert chat.id == known_as
    assert len(summarizer.requests) == summaries


@full_or_append
def test_the_context_shows_what_the_next_request_carries(open_chat, api, history):
    chat = open_chat(api, history=history)
    chat.talk(15, QUESTION)
    context, boundary, rows = chat.context(), chat.boundary(), chat.messages()
    last = chat.say()
    assert last.sent.entries[:-1] == context.entries
    assert boundary["hidden_turns"] == last.hidden_turns > 0
    in_context = [row for row in rows if row["in_context"]]
    assert boundary["first_sent_message_id"] == in_context[0]["id"]
    assert sorted({row["turn"] for row in in_context}) == context.turns


@each_strategy
def test_raising_the_window_brings_turns_back(open_chat, api, strategy):
    chat = open_chat(api, strategy)
    assert talk(chat, 15).hidden_turns > 0
    chat.model.window = None
    chat.policy(context_window=10 * WINDOW)
    assert chat.boundary() is None
    sent = chat.say().sent
    assert (sent.summarized, sent.turns) == ([], through(16))


def test_lowering_the_window_cuts_the_next_request(open_chat, api):
    chat = open_chat(api)
    assert chat.talk(9, QUESTION).hidden_turns == 0
    chat.policy(context_window=1600)
    assert chat.say().sent.tokens < 0.5 * 1200


def test_an_edit_before_the_cut_is_sent_whole(open_chat, api):
    chat = open_chat(api)
    assert chat.talk(15, QUESTION).hidden_turns > 3
    chat.rewind(3)
    assert chat.say("Another question").sent.turns == [1, 2, 3, 4]


def test_with_auto_compact_off_nothing_is_cut_or_cleared_and_an_overflow_is_relayed(open_chat, api):
    chat = open_chat(api)
    chat.policy(auto_compact=False, keep_turns=1, keep_tool_results=1)
    last = chat.talk(8, QUESTION, calls=1, output=QUESTION)
    assert last.sent.messages == chat.transcript[: -len(last.reply)]
    assert chat.boundary() is None

    refused = chat.post([chat.question(QUESTION * 5)])
    assert [ok(refused, 400)["error"]["message"]] == chat.model.refused
    chat.compact(keep_turns=1)
    assert chat.say(QUESTION * 5).sent.turns == [8, 9]


def test_totals_add_up_what_was_reported_with_the_summarizer_apart(open_chat, api, summarizer):
    def totals(model):
        reported = [request.usage for request in model.requests]
        return {
            "requests": len(reported),
            "prompt_tokens": sum(usage.prompt for usage in reported),
            "cached_tokens": sum(usage.cached for usage in reported),
            "completion_tokens": sum(usage.completion for usage in reported),
        }

    chat = open_chat(api, "summarize", stream=True)
    talk(chat, 15)
    chat.rewind(14)
    talk(chat, 1)
    usage = chat.usage()
    assert usage["totals"] == totals(chat.model)
    assert usage["summarizer_totals"] == totals(summarizer)
    assert usage["totals"]["cached_tokens"] > usage["totals"]["prompt_tokens"] / 2
    assert usage["summarizer_totals"]["requests"] > 0
