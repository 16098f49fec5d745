from contextlib import contextmanager

import pytest

from tests.outages.link import Link
from tests.support.server import Server

STORE_WAIT = 3


@pytest.fixture(scope="module")
def serve_through_link(upstream, postgres, tmp_path_factory):
    """Start a server whose `link` leads to its PostgreSQL."""

    @contextmanager
    def serve(**settings):
        with Link(postgres) as link:
            url = link.to(postgres.new_database())
            settings = {"database_url": url, "database_timeout": 2, "store_wait": STORE_WAIT} | settings
            with Server(tmp_path_factory.mktemp("linked"), upstream.url, **settings) as server:
                server.link = link
                yield server

    return serve
