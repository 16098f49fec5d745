"""An upstream's refusal of a long request is met with a harder cut. Its other errors are relayed."""

import json
import os
from pathlib import Path

import pytest

from tests.support.checks import ok
from tests.support.marks import each_strategy, streamed_or_not
from tests.support.replies import Error, Gate, Raw, Say, Tokens
from tests.support.sse import event, read_events
from tests.support.transcript import filler
from tests.window.histories import QUESTION, WINDOW, outputs, preload, through
from tests.window.refusals import NOT_OVERFLOWS, OTHER_OVERFLOWS, STATING_THE_LIMIT

TOO_LONG = "Your input exceeds the context window of this model."


def refusal(status, body):
    body = body.replace("LIMIT", str(WINDOW)).replace("SIZE", "6400")
    return Raw([body.encode()], status, "application/json")


@pytest.fixture
def long_chat(converse, upstream):
    """A chat whose next request has about 6,400 tokens, to a model whose window nobody has named."""

    def open_chat(api="chat", *, stream=False, **options):
        chat = converse(api, model=upstream.model(**{"window": WINDOW} | options), stream=stream)
        preload(chat, [QUESTION] * 30)
        return chat

    return open_chat


def assert_recovered(chat):
    last = chat.say()
    assert 1 <= len(chat.model.requests) - 1 <= 3
    assert last.sent.turns == through(31, last.hidden_turns + 1)
    assert 0 < last.hidden_turns < 30


def assert_relayed(chat, error):
    chat.model.script(error)
    response = chat.post()
    assert (response.status_code, response.content) == (error.status, error.pieces[0])
    assert len(chat.model.requests) == 1
    assert chat.say().hidden_turns == 0
    assert chat.usage()["context_window"] is None


@streamed_or_not
@each_strategy
def test_an_overflow_is_retried_with_less_and_stored_once(long_chat, api, stream, strategy, summarizer):
    chat = long_chat(api, stream=stream)
    chat.policy(strategy=strategy, summarizer_model=summarizer.name)
    first = chat.say()
    assert first.hidden_turns > 0
    assert (1 in first.sent.turns) == (strategy == "keep_opening")
    assert chat.stored() == chat.transcript
    assert chat.usage()["totals"]["requests"] == 1
    chat.talk(8, QUESTION)
    assert len(chat.model.refused) == 1


@pytest.mark.parametrize("style", STATING_THE_LIMIT)
def test_the_limit_that_an_error_states_becomes_the_window(long_chat, style):
    chat = long_chat(overflow=refusal(*STATING_THE_LIMIT[style]))
    assert_recovered(chat)
    usage = chat.usage()
    assert (usage["context_window"], usage["context_window_source"]) == (WINDOW, "overflow")


@pytest.mark.parametrize("style", OTHER_OVERFLOWS)
def test_an_overflow_is_known_by_its_kind_whatever_the_wording(long_chat, style):
    chat = long_chat(overflow=refusal(*OTHER_OVERFLOWS[style]))
    assert_recovered(chat)
    assert chat.usage()["context_window"] in (None, WINDOW)


@pytest.mark.parametrize("style", NOT_OVERFLOWS)
def test_rate_limits_and_other_limits_are_relayed_and_teach_nothing(long_chat, style):
    assert_relayed(long_chat(window=None), refusal(*NOT_OVERFLOWS[style]))


def recorded_errors():
    folder = os.environ.get("CUTLINE_TEST_DATA")
    if not folder:
        return [pytest.param(None, marks=pytest.mark.skip(reason="CUTLINE_TEST_DATA is not set"))]
    lines = [line for path in Path(folder).glob("errors/*.jsonl") for line in path.read_bytes().splitlines()]
    assert lines, f"{folder} holds no errors"
    return [pytest.param(record, id=record["id"]) for record in map(json.loads, lines)]


@pytest.mark.parametrize("record", recorded_errors())
def test_a_recorded_error_is_retried_only_if_it_is_an_overflow(long_chat, record):
    chat = long_chat(record["api"].replace("native", "chat"), window=None)
    error = Raw([record["body"].encode()], record["status"], "application/json")
    if record["kind"] == "context_overflow":
        chat.model.script(error)
        assert_recovered(chat)
    else:
        assert_relayed(chat, error)


def streamed_overflow(api):
    error = {"code": "context_length_exceeded", "type": "invalid_request_error", "message": TOO_LONG}
    if api == "chat":
        return [
            b": PROCESSING\n\n",
            event({"choices": [{"delta": {"role": "assistant"}}]}),
            event({"error": error}),
        ]
    if api == "messages":
        return [event({"type": "ping"}, True), event({"type": "error", "error": error}, True)]
    response = {"id": "resp_refused", "object": "response", "status": "in_progress", "output": []}
    return [
        event({"type": "response.created", "response": response}, True),
        event({"type": "response.in_progress", "response": response}, True),
        event({"type": "response.failed", "response": response | {"status": "failed", "error": error}}, True),
    ]


def test_an_overflow_inside_a_stream_is_retried_unseen(long_chat, api):
    chat = long_chat(api, stream=True, overflow=Raw(streamed_overflow(api)))
    last = chat.say()
    assert chat.model.refused
    assert chat.read(last.reply).text == "Answer [a31]"
    assert "resp_refused" not in last.response.text
    assert TOO_LONG not in last.response.text


def test_an_overflow_after_output_is_relayed_and_not_retried(long_chat):
    chat = long_chat(stream=True, window=None)
    begun = event({"choices": [{"index": 0, "delta": {"role": "assistant", "content": "Well"}}]})
    chat.model.script(Raw([begun, *streamed_overflow("chat")]))
    first, *_, last = read_events(chat.post().content)
    assert first["choices"][0]["delta"]["content"] == "Well"
    assert last["error"]["message"] == TOO_LONG
    assert len(chat.model.requests) == 1


@streamed_or_not
def test_retries_are_bounded_and_each_is_smaller(long_chat, api, stream):
    chat = long_chat(api, stream=stream, window=None, default=Error(400, TOO_LONG))
    assert ok(chat.post(), 400)["error"]["message"] == TOO_LONG
    sizes = [request.tokens for request in chat.model.requests]
    assert 2 <= len(sizes) <= 6
    assert sizes == sorted(set(sizes), reverse=True)


def test_when_nothing_more_can_go_the_error_is_relayed_and_the_chat_goes_on(converse, upstream, api):
    chat = converse(api, model=upstream.model(window=WINDOW))
    chat.talk(3)
    error = ok(chat.post([chat.question(filler(2 * WINDOW))]), 400)["error"]
    assert error["message"] == chat.model.refused[-1]
    assert len(chat.model.refused) <= 2
    assert chat.stored() == chat.transcript
    assert chat.say().sent.turns == [1, 2, 3, 4]


def test_an_error_without_figures_is_not_run_into_on_every_turn(long_chat):
    chat = long_chat(overflow=Error(400, TOO_LONG))
    chat.talk(40, QUESTION)
    assert len(chat.model.refused) <= 3


def test_a_history_many_times_the_window_recovers_without_figures(long_chat):
    chat = long_chat(overflow=Error(400, TOO_LONG))
    preload(chat, [QUESTION] * 400)
    assert chat.say().sent.turns[-1] == 431


def test_a_policy_that_names_too_large_a_window_costs_one_refusal(long_chat):
    chat = long_chat()
    chat.policy(context_window=100_000)
    chat.talk(25, QUESTION)
    assert len(chat.model.refused) == 1


def test_an_overflow_within_one_turn_lets_its_old_outputs_go(converse, upstream, api):
    chat = converse(api, model=upstream.model(window=WINDOW))
    last = chat.say(calls=1, rounds=20, output=filler(400))
    assert len(chat.model.refused) == 1
    assert outputs(last.sent)[-1] == filler(400)
    assert outputs(last.sent).count(filler(400)) < 8


@pytest.mark.parametrize("cured", [True, False])
def test_a_doubtful_limit_becomes_the_window_only_if_a_smaller_request_succeeds(long_chat, cured):
    error = refusal(*OTHER_OVERFLOWS["range"])
    chat = long_chat(overflow=error)
    chat.model.script(*[] if cured else [error] * 4)
    assert chat.post().status_code == (200 if cured else 400)

    chat.model.queue.clear()
    chat.transcript, chat.id = [], "another"
    chat.say()
    assert chat.usage()["context_window"] == (WINDOW if cured else None)


def test_what_one_model_refused_does_not_bind_the_next(long_chat, upstream):
    chat = long_chat(overflow=Error(400, TOO_LONG))
    assert chat.say().hidden_turns > 0

    chat.model = upstream.model()

    assert chat.say().hidden_turns == 0


def test_a_figure_that_a_larger_prompt_then_passes_is_not_learned(long_chat):
    chat = long_chat(window=None)
    chat.model.script(refusal(*STATING_THE_LIMIT["anthropic"]), Say("Fits", usage=Tokens(WINDOW + 1, 1)))
    chat.say()
    assert chat.usage()["context_window"] is None


def test_an_error_code_does_not_cut_the_conversation_down_to_its_value(long_chat):
    chat = long_chat(overflow=Error(400, "invalid params, context window exceeds limit (413)"))
    assert chat.say().sent.tokens > WINDOW / 3
    assert chat.usage()["context_window"] is None


@pytest.mark.parametrize("style", ["openai", "openai-input"])
def test_a_newest_message_that_cannot_fit_is_not_retried(converse, upstream, style):
    status, body = STATING_THE_LIMIT[style]
    chat = converse(
        model=upstream.model(window=WINDOW, overflow=refusal(status, body.replace("SIZE", "12500")))
    )
    chat.talk(2, QUESTION)

    assert chat.post([chat.question(filler(3 * WINDOW))]).status_code == 400
    assert len(chat.model.refused) == 1


def late(chat, *then):
    """Script an overflow that a stream reports once the client has its headers, and what follows it."""
    *opening, error = streamed_overflow(chat.api)
    chat.model.script(Raw([*opening, gate := Gate(), error]), *then)
    response = chat.post(stream=True)
    gate.release()
    return response.read()


def test_an_overflow_is_cured_however_late_the_stream_reports_it(long_chat, api):
    chat = long_chat(api, stream=True, window=None)

    stream = late(chat)

    assert chat.read(chat.wire.streamed_messages(read_events(stream))).text == "Answer [a31]"
    assert b"resp_refused" not in stream
    assert stream.startswith(
        {"chat": b": PROCESSING", "messages": b"event: ping"}.get(api, b"event: response.created")
    )


def test_an_error_status_after_the_headers_have_gone_becomes_an_error_event(long_chat):
    stream = late(long_chat(stream=True, window=None), Error(429, "Slow down"))
    assert [event["error"]["message"] for event in read_events(stream)] == ["Slow down"]
