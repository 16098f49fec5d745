"""Ways to run one test several times."""

import pytest

on_both_databases = pytest.mark.parametrize("database", ["sqlite", "postgres"])
streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
full_or_append = pytest.mark.parametrize("history", ["full", "append"])
each_strategy = pytest.mark.parametrize("strategy", ["drop", "keep_opening", "summarize"])
