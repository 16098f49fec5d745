"""The test harness: a strict upstream, a Cutline process, a PostgreSQL and a client that holds a chat."""

import pytest

pytest.register_assert_rewrite("tests.support.conversation", "tests.support.checks")
