"""Requests that append to one conversation at the same time."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.checks import failure
from tests.support.marks import on_both_databases, streamed_or_not
from tests.support.replies import Call, Gate, Say
from tests.support.sse import read_events

WRITERS = 12


@pytest.fixture
def servers(request, database):
    return (
        request.getfixturevalue("replicas") if database == "postgres" else [request.getfixturevalue("server")]
    )


@on_both_databases
@pytest.mark.parametrize("earlier_turns", [0, 1])
def test_every_turn_is_stored_whole_and_once(servers, converse, upstream, earlier_turns):
    model = upstream.model()
    chats = [
        converse(server=servers[i % len(servers)], model=model, history="append", stream=i % 3 == 0)
        for i in range(WRITERS)
    ]
    for _ in range(earlier_turns):
        chats[0].say()
    model.script(*[gate := Gate()] * WRITERS)

    with ThreadPoolExecutor(WRITERS) as pool:
        for number, chat in enumerate(chats):
            chat.turn = earlier_turns + number
        turns = [pool.submit(chat.say) for chat in chats]
        gate.wait(WRITERS)
        gate.release()
        for turn in turns:
            turn.result()

    stored = chats[0].read(chats[0].stored())
    assert sorted(stored.turns) == list(range(1, earlier_turns + WRITERS + 1))
    assert stored.texts() == [text for n in stored.turns for text in (f"[q{n}] Question", f"Answer [a{n}]")]
    assert len(chats[0].get("/messages", q="question")["data"]) == len(stored.turns)
    assert chats[-1].say().sent.turns[:-1] == stored.turns


@on_both_databases
@streamed_or_not
def test_a_turn_never_lands_inside_another_clients_tool_loop(servers, converse, stream):
    agent = converse(server=servers[0], history="append")
    late = converse(server=servers[-1], history="append", stream=stream)
    agent.say()
    late.model.script(gate := Gate())
    agent.model.script(Say(calls=[Call(id="open")]))

    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(late.post, [late.wire.user("Too late")])
        gate.wait()
        agent.ask()
        gate.release()
        response = pending.result()

    if stream:
        assert read_events(response.content)[-1]["error"]["code"] == "conversation_changed"
    else:
        failure(response, 409, "conversation_changed")
    agent.send(agent.wire.results([("open", "Sunny")]))
    assert agent.stored() == agent.transcript
