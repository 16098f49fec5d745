"""The upstream signs each thinking block over the prefix that it saw, and refuses it after another."""

import pytest

from app.dialects.messages.thinking import binds_thinking
from tests.support.checks import ok
from tests.support.environment import unique
from tests.support.marks import each_strategy, full_or_append, on_both_databases, streamed_or_not
from tests.support.replies import Call, Error, Say
from tests.support.transcript import filler


def think(request):
    """Each thought names the turn that it was had in."""
    return Say("Answer", reasoning=f"t{request.turns[-1]}")


def thoughts(request):
    return [part.text for part in request.parts("reasoning")]


def use_tools(chat, rounds, output="Sunny", text="Question"):
    chat.model.script(*(Say(calls=[Call()], reasoning=f"t{chat.turn + 1}.{n}") for n in range(rounds)))
    return chat.say(text, output=output)


@pytest.fixture
def thinker(converse, upstream):
    """Open a chat. When the test ends, no block may have been refused or altered."""
    chats = []

    def open_chat(**options):
        model = upstream.model(signed=True, default=think)
        body = {"thinking": {"type": "adaptive"}}
        chats.append(converse("messages", model=model, instructions="Be brief.", body=body, **options))
        return chats[-1]

    yield open_chat
    for chat in chats:
        assert chat.model.refused == []


@streamed_or_not
@full_or_append
def test_thinking_passes_unchanged_while_nothing_is_cut(thinker, stream, history):
    chat = thinker(stream=stream, history=history)
    use_tools(chat, 2)
    assert chat.say().sent.messages == chat.transcript[:-1]


@each_strategy
@full_or_append
def test_only_blocks_whose_prefix_changed_are_left_out_by_a_compaction_and_its_undo(
    thinker, summarizer, strategy, history
):
    chat = thinker(history=history, stream=True)
    chat.policy(strategy=strategy, summarizer_model=summarizer.name)
    chat.talk(4)
    chat.compact(keep_turns=1)
    opening = ["t1"] if strategy == "keep_opening" else []
    first, _, third = (chat.say().sent for _ in range(3))
    assert thoughts(first) == opening
    assert thoughts(third) == [*opening, "t5", "t6"]
    assert third.messages[-4:] == chat.transcript[-5:-1][-4:]
    assert third.extends(first)

    chat.undo()
    assert thoughts(chat.say().sent) == ["t1", "t2", "t3", "t4"]
    sent = chat.say().sent
    assert sent.turns == list(range(1, 10))
    assert thoughts(sent) == ["t1", "t2", "t3", "t4", "t8"]
    assert chat.stored() == chat.transcript


def test_a_window_that_slides_keeps_the_thinking_of_the_open_tool_loop(thinker):
    chat = thinker()
    chat.policy(keep_turns=1)
    chat.talk(3)
    assert thoughts(use_tools(chat, 3).sent) == ["t4.0", "t4.1", "t4.2"]


def test_a_cleared_output_takes_the_thinking_after_it_and_leaves_that_before(thinker):
    chat = thinker()
    chat.policy(context_window=4000, keep_tool_results=2)
    sent = use_tools(chat, 10, filler(400)).sent
    assert sent.parts("result")[0].text != filler(400)
    assert thoughts(sent)[0] == "t1.0"
    assert "t1.1" not in thoughts(sent)
    assert thoughts(sent)[-1] == "t1.9"


def test_each_new_summary_and_a_correction_leave_the_rest_valid(thinker, summarizer):
    chat = thinker()
    chat.summarize_with(summarizer, keep_turns=2, step_turns=3)
    for _ in range(10):
        sent = chat.say().sent
        chat.settle()
    assert (sent.summarized, thoughts(sent)) == ([1, 2, 3, 4, 5, 6], ["t9"])
    ok(chat.rest("PATCH", "/summary", {"text": "Corrected"}))
    assert thoughts(chat.say().sent) == []


def test_recalled_text_binds_thinking_for_its_own_turn_only(thinker):
    chat = thinker()
    chat.policy(keep_turns=1, step_turns=10, recall_tokens=200)
    chat.say("The locker code is 4471")
    chat.talk(10, "Onward")
    sent = use_tools(chat, 2, text="What is the locker code?").sent
    assert "4471" in sent.recalled
    assert thoughts(sent) == ["t12.0", "t12.1"]
    assert thoughts(chat.say("Thanks").sent) == []
    assert thoughts(chat.say("Goodbye").sent) == ["t13"]


def test_a_pin_that_brings_a_turn_back_leaves_the_rest_valid(thinker):
    chat = thinker()
    chat.talk(3)
    chat.compact()
    chat.talk(2)
    ok(chat.rest("PUT", f"/messages/{chat.messages()[0]['id']}/pin"))
    sent = chat.say().sent
    assert (sent.turns, thoughts(sent)) == ([1, 4, 5, 6], ["t1"])


@on_both_databases
def test_what_was_left_out_stays_out_after_a_restart(thinker, start_server):
    chat = thinker(server=start_server(), id=None)
    chat.talk(3)
    chat.compact(keep_turns=1)
    before = chat.talk(2).sent
    chat.server.restart()
    sent = chat.say().sent
    assert sent.extends(before)
    assert thoughts(sent) == ["t4", "t5"]


def test_thinking_from_before_cutline_passes_until_the_first_cut(thinker):
    elsewhere = thinker(id="elsewhere", workspace="elsewhere")
    elsewhere.talk(2)
    chat = thinker()
    chat.transcript, chat.turn = list(elsewhere.transcript), 2
    assert thoughts(chat.say().sent) == ["t1", "t2"]
    chat.policy(keep_turns=2)
    assert thoughts(chat.say().sent) == []


def test_redacted_thinking_is_left_out_too_and_no_message_is_left_empty(thinker):
    chat = thinker()
    chat.say()
    redacted = {"type": "redacted_thinking", "data": "sealed"}
    chat.say(reply=Say("", body={"content": [redacted]}))
    chat.compact(keep_turns=1)
    sent = chat.say().sent
    assert (sent.turns, thoughts(sent)) == ([2, 3], [])


def test_a_model_that_demands_the_open_loops_thinking_gets_it(converse, upstream):
    def older_model(request):
        if request.entries[-1].role == "tool" and request.entries[-2].parts[0].kind != "reasoning":
            return Error(
                400,
                "messages.1.content.0.type: Expected `thinking` or `redacted_thinking`, but found `tool_use`."
                " When `thinking` is enabled, a final `assistant` message must start with a thinking block",
            )
        return think(request)

    chat = converse("messages", model=upstream.model(default=older_model))
    chat.talk(2)
    chat.model.script(Say(calls=[Call(id="open")], reasoning="t3"))
    chat.ask()
    chat.compact()
    sent = chat.send(chat.wire.results([("open", "Sunny")])).sent
    assert (sent.turns, thoughts(sent)) == ([3], ["t3"])
    assert len(chat.model.requests) <= 5


BUDGET = {"thinking": {"type": "enabled", "budget_tokens": 1024}}


@pytest.mark.parametrize("digest", [False, True])
@pytest.mark.parametrize("every_step", [False, True], ids=["first step only", "interleaved"])
@pytest.mark.parametrize("name", ["claude-haiku-4-5", "house-model"])
def test_no_cut_turns_off_thinking_that_has_a_budget(converse, upstream, name, every_step, digest):
    model = upstream.model(name=f"{unique('route')}/{name}", window=4000)
    chat = converse("messages", model=model, body=BUDGET)
    chat.policy(context_window=3000, digest=digest)
    for _ in range(2):
        calls = [Call("todowrite") if step == 3 else Call() for step in range(40)]
        thoughts = ["Hm" if every_step or not step else None for step in range(40)]
        model.script(*(Say(filler(100), [it], thought) for it, thought in zip(calls, thoughts, strict=True)))
        chat.say(output=filler(200))

    assert "steps" in model.last.text
    assert [request.thinks for request in model.requests] == [True] * 82
    assert model.refused == []


def test_the_context_shows_the_step_that_stays_for_its_thinking(converse):
    chat = converse("messages", body=BUDGET)
    chat.model.script(
        Say(calls=[Call(id="a")], reasoning="Hm"), Say(calls=[Call(id="b")]), Say(calls=[Call(id="c")])
    )
    chat.ask()
    for call in "ab":
        chat.send(chat.wire.results([(call, "Sunny")]))
    chat.compact(keep_steps=1)
    shown = chat.context()

    sent = chat.send(chat.wire.results([("c", "Sunny")])).sent

    assert ([call.call_id for call in sent.parts("call")], sent.thinks) == (["a", "c"], True)
    assert sent.extends(shown)


def test_a_model_with_a_budget_that_binds_its_thinking_all_the_same_is_asked_once(converse, upstream):
    chat = converse("messages", model=upstream.model(signed=True, default=think), body=BUDGET)
    chat.policy(keep_turns=1)
    assert chat.talk(6).sent.turns == [5, 6]
    assert len(chat.model.refused) == 1


@pytest.mark.parametrize(
    ("model", "binds"),
    [
        ("claude-3-7-sonnet-20250219", False),
        ("claude-sonnet-4-20250514", False),
        ("us.anthropic.claude-opus-4-6-v1:0", False),
        ("claude-sonnet-5", False),
        ("claude-fable-5", False),
        ("claude-fable-5-1", True),
        ("anthropic/claude-haiku-5.5", True),
        ("claude-opus-6", True),
        ("house-model", True),
    ],
)
def test_which_models_bind_their_thinking(model, binds):
    assert binds_thinking(model, has_budget=False) == binds


def test_the_first_step_is_shortened_and_later_working_state_still_follows_it(converse):
    chat = converse("messages", body=BUDGET)
    chat.policy(context_window=3000)
    first = [Call("todowrite", {"parser": "pending"}), Call("write", {"content": filler(2900)})]
    steps = [[Call()] for _ in range(24)]
    steps[4] = [Call("todowrite", {"parser": "done"})]
    chat.model.script(Say(calls=first, reasoning="Hm"), *(Say(filler(100), calls) for calls in steps))

    sent = chat.say(output=filler(100)).sent

    assert all(request.thinks for request in chat.model.requests)
    assert len(sent.parts("call")) < 20
    assert [call.text for call in sent.parts("call") if call.name == "todowrite"][-1] == '{"parser": "done"}'
