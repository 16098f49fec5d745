"""`context` and its boundary show what the model still sees."""

from tests.support.marks import each_strategy, on_both_databases
from tests.support.replies import Gate


def subset(boundary, expected):
    return {name: boundary[name] for name in expected}


def test_there_is_no_boundary_while_everything_is_sent(converse, api):
    chat = converse(api)
    chat.policy(keep_turns=3)
    chat.talk(3)

    context = chat.get("/context")

    assert context == {"messages": chat.transcript, "instructions": None, "boundary": None, "action": "clear"}
    assert all(row["in_context"] for row in chat.messages())


@on_both_databases
@each_strategy
def test_context_is_what_the_next_request_carries(converse, api, strategy, summarizer):
    chat = converse(api, instructions="Be brief.")
    chat.policy(strategy=strategy, summarizer_model=summarizer.name, keep_turns=2)
    chat.talk(5, calls=1)
    chat.settle()

    context = chat.get("/context")
    rows = chat.messages()
    exchange = chat.say()

    assert exchange.sent.messages[:-1] == context["messages"]
    assert context["instructions"] == (None if api == "chat" else "Be brief.")
    assert exchange.hidden_turns == context["boundary"]["hidden_turns"] > 0
    assert {row["turn"] for row in rows if row["in_context"]} == set(exchange.sent.turns[:-1])


def test_the_boundary_moves_as_turns_land(converse, api):
    chat = converse(api)
    chat.policy(keep_turns=2)
    chat.talk(2)

    for hidden in (1, 2):
        chat.say()
        expected = {
            "first_sent_message_id": chat.messages()[2 * hidden]["id"],
            "first_sent_turn": hidden + 1,
            "kept_turns": [],
            "hidden_turns": hidden,
            "shortened_messages": 0,
            "strategy": "drop",
            "reason": "turns",
            "summary": None,
            "summary_status": "none",
            "error": None,
            "compaction_id": None,
        }
        assert subset(chat.boundary(), expected) == expected
        assert chat.boundary()["label"]


def test_opening_turns_are_not_counted_as_hidden(converse):
    chat = converse()
    chat.policy(strategy="keep_opening", opening_turns=2, keep_turns=1)
    chat.talk(3)
    assert chat.boundary() is None

    chat.talk(2)

    expected = {"kept_turns": [1, 2], "hidden_turns": 2, "first_sent_turn": 5, "strategy": "keep_opening"}
    assert subset(chat.boundary(), expected) == expected


def test_after_a_full_clear_the_boundary_is_below_the_last_message(converse):
    chat = converse()
    chat.talk(2)
    compaction = chat.compact()

    expected = {"first_sent_message_id": None, "reason": "manual", "compaction_id": compaction["id"]}
    assert subset(chat.boundary(), expected) == expected

    chat.say()
    assert chat.boundary()["first_sent_message_id"] == chat.messages()[4]["id"]


def test_the_boundary_follows_a_manual_summary_from_start_to_end(converse, api, summarizer):
    chat = converse(api)
    chat.summarize_with(summarizer)
    chat.talk(3)
    summarizer.script(gate := Gate("They spoke of the weather."))
    compaction = chat.compact(keep_turns=1, wait=False)

    writing = chat.boundary()
    gate.release()
    chat.settle()
    written = chat.boundary()

    expected = {"summary_status": "summarizing", "summary": None, "compaction_id": compaction["id"]}
    assert subset(writing, expected) == expected
    expected = {"summary_status": "done", "strategy": "summarize", "reason": "manual", "hidden_turns": 2}
    assert subset(written, expected) == expected
    assert written["label"] != writing["label"]
    assert "They spoke of the weather." in written["summary"]
    assert written["summary"] in chat.say().sent.text
