"""Large REST replies go out as their clients read them, and count against the limit on memory."""

import socket
from contextlib import ExitStack

import httpx
import pytest

from tests.support.checks import ok
from tests.support.environment import LOOPBACK, eventually
from tests.support.marks import on_both_databases


def stored(chat, count, size):
    roles = ("user", "assistant")
    chat.transcript = [{"role": roles[n % 2], "content": f"{n} \ud83d " + " " * size} for n in range(count)]
    ok(chat.rest("PUT", body={"messages": chat.transcript}))
    return chat


@on_both_databases
@pytest.mark.parametrize(("count", "size"), [(1200, 10), (6, 200_000)])
def test_an_export_in_many_pieces_is_whole(converse, count, size):
    chat = stored(converse(), count, size)
    chat.policy(keep_turns=1)
    replaced = chat.transcript[2:]
    del chat.transcript[2:]
    chat.say()

    export = chat.get("/export")

    assert export["messages"] == chat.transcript
    assert [branch["messages"] for branch in export["branches"]] == [replaced]


@on_both_databases
def test_an_export_whose_conversation_is_deleted_breaks_off(converse):
    chat = stored(converse(), 20, 1_000_000)

    with chat.server.http.stream("GET", f"{chat.path}/export") as response:
        ok(chat.rest("DELETE"))
        with pytest.raises(httpx.RemoteProtocolError):
            response.read()


@pytest.mark.parametrize(("route", "database"), [("/export", "sqlite"), ("/messages", "postgres")])
def test_unread_replies_leave_room_for_chats(start_server, converse, route):
    server = start_server(max_held_bytes=24_000_000)
    chat = stored(converse(server=server), 4, 3_000_000)

    with ExitStack() as readers:

        def status_of_unread_reply():
            reader = readers.enter_context(socket.socket())
            reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            reader.connect((LOOPBACK, server.port))
            reader.sendall(f"GET {chat.path}{route} HTTP/1.1\r\nhost: localhost\r\n\r\n".encode())
            return int(reader.recv(12, socket.MSG_WAITALL)[9:])

        statuses = [status_of_unread_reply() for _ in range(7)]
        assert (statuses[0], statuses[-1]) == (200, 503)
        converse(server=server, id="bystander").say()

    eventually(lambda: chat.rest("GET", route).is_success, "the memory to be released")
