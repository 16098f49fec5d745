"""SIGTERM lets replies in progress finish, for a bounded time."""

import socket

import httpx
import pytest

from tests.support.environment import LOOPBACK, eventually
from tests.support.replies import Gate


def is_listening(server):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, server.port)) == 0


@pytest.mark.parametrize("workers", [1, 2])
def test_an_open_stream_is_finished_and_stored(start_server, sqlite_server, converse, workers):
    server = start_server(workers=workers, database_url=sqlite_server.settings["database_url"])
    chat = converse(server=server, stream=True)
    chat.model.script(gate := Gate("The whole answer", after=2))
    response = chat.post(stream=True)
    gate.wait()

    server.process.terminate()
    eventually(lambda: not is_listening(server), "new connections to be refused")
    gate.release()

    assert response.read().endswith(b"data: [DONE]\n\n")
    server.process.wait(30)
    assert "Traceback" not in server.logs
    chat.server = sqlite_server
    assert chat.read(chat.stored()).texts("assistant") == ["The whole answer"]


def test_a_stream_that_outlasts_the_timeout_is_broken_off_with_no_invented_ending(
    start_server, sqlite_server, converse
):
    server = start_server(shutdown_timeout=1, database_url=sqlite_server.settings["database_url"])
    chat = converse(server=server, stream=True)
    chat.model.script(gate := Gate(after=2))
    response = chat.post(stream=True)
    gate.wait()

    server.stop()

    with pytest.raises(httpx.RemoteProtocolError):
        response.read()
    chat.server = sqlite_server
    assert chat.rest("GET").status_code == 404


def test_a_summary_that_shutdown_interrupts_is_written_after_the_restart(start_server, converse, summarizer):
    server = start_server(summary_lease=1)
    chat = converse(server=server)
    chat.summarize_with(summarizer)
    chat.talk(2)
    summarizer.script(gate := Gate())
    chat.compact(wait=False)
    gate.wait()

    server.restart()

    eventually(lambda: chat.context().summarized == [1, 2], "the summary")
