import pytest

from tests.support.environment import unique


@pytest.fixture
def priced(upstream):
    """Make a model that the price table knows, since it ignores what comes before a slash."""

    def make(name="gpt-4o", kind=upstream.model, **options):
        return kind(name=f"{unique('route')}/{name}", **options)

    return make
