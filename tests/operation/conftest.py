import pytest

from tests.operation.keys import ADMIN_KEY, UPSTREAM_KEY
from tests.support.server import Server


@pytest.fixture(scope="session")
def secured_sqlite(upstream, tmp_path_factory):
    settings = {"admin_key": ADMIN_KEY, "upstream_api_key": UPSTREAM_KEY}
    with Server(tmp_path_factory.mktemp("secured"), upstream.url, **settings) as server:
        yield server


@pytest.fixture(scope="session")
def replicas(upstream, postgres, tmp_path_factory):
    """Two servers on one PostgreSQL, with authentication on."""
    settings = {"admin_key": ADMIN_KEY, "upstream_api_key": UPSTREAM_KEY}
    settings["database_url"] = postgres.new_database()
    with (
        Server(tmp_path_factory.mktemp("replica"), upstream.url, **settings) as first,
        Server(tmp_path_factory.mktemp("replica"), upstream.url, **settings) as second,
    ):
        yield first, second


@pytest.fixture
def secured(request, database):
    """A shared server with authentication on. Its `http` sends the admin key."""
    if database == "postgres":
        return request.getfixturevalue("replicas")[0]
    return request.getfixturevalue("secured_sqlite")
