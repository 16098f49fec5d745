"""Replicas and databases die under load. No turn whose reply arrived in full is lost or stored twice."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest

from tests.support.conversation import Conversation
from tests.support.environment import eventually, unique
from tests.support.marks import on_both_databases
from tests.support.postgres import Postgres
from tests.support.replies import Gate
from tests.support.sse import read_events
from tests.support.transcript import summary_of
from tests.support.wire import WIRES

CHATS = 64
ATTEMPTS = 200
BACKOFF = 0.25


class UnavailableError(Exception):
    pass


class PersistentClient(Conversation):
    """A client behind a load balancer: each attempt goes to the next replica."""

    def __init__(self, servers, number, model, workspace):
        api, history = list(WIRES)[number % 3], ["full", "append"][number % 2]
        options = {"workspace": workspace, "id": f"chat-{number}", "stream": number % 4 < 2}
        super().__init__(servers[0], model, api, history=history, **options)
        self.servers, self.attempts, self.failures = servers, number // 4, 0

    def post(self, messages):
        response = super().post(messages)
        last = read_events(response.content)[-1] if self.stream and response.is_success else {}
        if response.status_code == 503 or last.get("error") or last.get("type") == "error":
            raise UnavailableError
        return response

    def persist(self, turns):
        for _ in range(turns):
            self._take_turn()

    def _take_turn(self):
        for _ in range(ATTEMPTS):
            self.attempts += 1
            self.server = self.servers[self.attempts % len(self.servers)]
            try:
                return self.ask()
            except (httpx.TransportError, UnavailableError):
                self.failures += 1
                # A lost reply may have been stored. To append its question again would be a new turn.
                self.turn += self.history == "append"
                time.sleep(BACKOFF)
        raise AssertionError("The service did not recover")

    def check_history(self):
        received, stored = self.read(self.transcript), self.read(self.stored())
        if self.history == "full":
            assert stored.texts() == received.texts()
        else:
            assert [turn for turn in exchanges(stored) if turn in exchanges(received)] == exchanges(received)
            assert stored.turns == sorted(set(stored.turns))
        eventually(lambda: self.context().summarized == stored.turns[:-1], "the summary to catch up", 60)
        assert self.context().turns == stored.turns[-1:]


def exchanges(transcript):
    assert [entry.role for entry in transcript.entries] == ["user", "assistant"] * len(transcript.turns)
    return list(zip(transcript.texts("user"), transcript.texts("assistant"), strict=True))


@contextmanager
def under_load(clients, turns=2):
    """Run the block once the traffic is under way, then wait for every client to finish."""
    model = clients[0].model
    start, failures = len(model.requests), sum(client.failures for client in clients)
    with ThreadPoolExecutor(len(clients)) as pool:
        running = [pool.submit(client.persist, turns) for client in clients]
        model.wait(start + len(clients) // 2)
        yield
        for client in running:
            client.result()
    assert sum(client.failures for client in clients) > failures, "The crash missed the traffic"


@pytest.fixture
def own_postgres(database):
    """One that a test may stop."""
    if database == "postgres":
        with Postgres() as postgres:
            yield postgres
    else:
        yield None


@on_both_databases
def test_no_received_turn_is_lost_or_repeated(
    start_server, new_database, own_postgres, upstream, summarizer, workspace
):
    url = own_postgres.new_database() if own_postgres else new_database()
    # The keys show which replica called the upstream.
    servers = [
        start_server(wait=False, database_url=url, summary_lease=2, upstream_api_key=key) for key in "AB"
    ]
    for server in servers:
        server.wait_ready()
    model = upstream.model(default=lambda _: unique("Answer"))
    clients = [PersistentClient(servers, number, model, workspace) for number in range(CHATS)]
    clients[0].summarize_with(summarizer, keep_turns=1)
    summarizer.default = gate = Gate(summary_of)

    with under_load(clients, turns=3):
        eventually(lambda: any("Bearer A" in sent.headers.values() for sent in gate.held), "A to summarize")
        servers[0].kill()
        gate.release()
    servers[0].start()

    with under_load(clients):
        if own_postgres:
            own_postgres.restart("immediate")
        else:
            for server in servers:
                server.kill()
            for server in servers:
                server.spawn()
            for server in servers:
                server.wait_ready()

    for client in clients:
        client.check_history()
    assert model.refused == []
