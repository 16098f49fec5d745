"""A start that must fail."""


def refusal(server):
    """Wait for a spawned server to give up, and return the one line that it printed."""
    assert server.process.wait(30) != 0
    lines = server.logs.splitlines()
    assert len(lines) == 1, server.logs
    return lines[0]
