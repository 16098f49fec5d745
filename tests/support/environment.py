"""What tests need from the machine: programs, ports, names and patience."""

import os
import random
import socket
import time
import uuid
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LOOPBACK = "127.0.0.1"


def require(found, what):
    """Return `found`. Without it the test is skipped, except in CI, where a skip would hide a gap."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
    return found


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:10]}"


def free_port():
    """A port below the ephemeral range, so that no outgoing connection takes it during a restart."""
    while True:
        port = random.SystemRandom().randrange(12_000, 32_000)
        with socket.socket() as probe:
            try:
                probe.bind((LOOPBACK, port))
            except OSError:
                continue
        return port


def eventually(probe, what=None, timeout=20):
    """Poll until `probe()` is true, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out waiting for {what or probe}; last saw {value!r}")
        time.sleep(0.02)
    return value
