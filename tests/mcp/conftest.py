import pytest

from tests.mcp.tools import Tools


@pytest.fixture
def tools(server, workspace):
    """The tools, over all of the test's workspace."""
    return Tools(server, headers={"x-workspace": workspace})
