"""Tests share one upstream and one server a database. Each has its own workspace and model names."""

from contextlib import ExitStack

import pytest

from tests.support.conversation import Conversation
from tests.support.environment import unique
from tests.support.postgres import Postgres
from tests.support.server import Server
from tests.support.upstream import Upstream
from tests.support.wire import WIRES


@pytest.fixture(scope="session")
def upstream():
    with Upstream() as upstream:
        yield upstream


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as postgres:
        yield postgres


@pytest.fixture(scope="session")
def sqlite_server(upstream, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), upstream.url) as server:
        yield server


@pytest.fixture(scope="session")
def postgres_server(upstream, postgres, tmp_path_factory):
    with Server(
        tmp_path_factory.mktemp("server"), upstream.url, database_url=postgres.new_database()
    ) as server:
        yield server


@pytest.fixture
def database():
    """Overridden by the `on_both_databases` mark."""
    return "sqlite"


@pytest.fixture
def server(request, database):
    """The shared server. What it logs during a test is shown if the test fails."""
    server = request.getfixturevalue(f"{database}_server")
    log = server.folder / "server.log"
    start = log.stat().st_size
    yield server
    with log.open(errors="replace") as file:
        file.seek(start)
        print(file.read()[-4000:])


@pytest.fixture
def new_database(request, database, tmp_path):
    def create():
        if database == "postgres":
            return request.getfixturevalue("postgres").new_database()
        return f"sqlite:///{tmp_path / unique('cutline')}.db"

    return create


@pytest.fixture
def start_server(upstream, new_database, tmp_path_factory):
    """Start a private server, by default on a new database. It is killed when the test ends."""
    with ExitStack() as stack:

        def start(upstream_url=upstream.url, *, wait=True, **settings):
            if "database_url" not in settings:
                settings["database_url"] = new_database()
            server = Server(tmp_path_factory.mktemp("server"), upstream_url, **settings)
            stack.push(server)
            return server.start() if wait else server.spawn()

        yield start


@pytest.fixture(params=list(WIRES))
def api(request):
    return request.param


@pytest.fixture
def workspace():
    return unique("workspace")


@pytest.fixture
def summarizer(upstream):
    return upstream.summarizer()


@pytest.fixture
def converse(request, upstream, workspace, database):
    """Open a conversation in the test's workspace: by default on the shared server, with a new model."""

    def open_conversation(api="chat", *, server=None, model=None, **options):
        server = server or request.getfixturevalue("server")
        return Conversation(server, model or upstream.model(), api, **{"workspace": workspace} | options)

    return open_conversation
