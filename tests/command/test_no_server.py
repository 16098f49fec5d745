"""The commands on the usual database, with no server running."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.support.checks import ok
from tests.support.environment import free_port
from tests.support.marks import on_both_databases


@pytest.fixture
def chat(start_server, converse, cutline, summarizer):
    """A conversation whose server has stopped, in a folder with a `.env` that must not count."""
    chat = converse(server=start_server(), workspace="default", id="trip")
    chat.talk(3)
    chat.summarize_with(summarizer)
    chat.server.stop()
    del os.environ["CUTLINE_URL"]
    os.environ.update(
        CUTLINE_PORT=str(free_port()), CUTLINE_DATABASE_URL=chat.server.settings["database_url"]
    )
    os.environ.update(CUTLINE_RETENTION_DAYS="0.000000001", CUTLINE_SUMMARY_RETRY="0.01")
    Path(".env").write_text(f"CUTLINE_DEMO=true\nCUTLINE_UPSTREAM_URL={chat.server.settings['upstream_url']}")
    return chat


@on_both_databases
def test_the_commands_read_and_change_the_database_and_expire_nothing(cutline, chat):
    os.environ["CUTLINE_ADMIN_KEY"] = "not-asked-for"
    listed = cutline("ls", "--search", "Question")
    assert "trip" in listed.out
    assert "does not read .env" in listed.err
    assert cutline("policy", "-c", "trip", "strategy=drop").status == 0
    assert cutline("compact", "last", "--keep-turns", "1").out.startswith("Hid 2 turns with no summary")
    assert "2 earlier turns" in cutline("show", "tr").out
    assert cutline("rm", "trip", "--yes").out == "Erased trip.\n"
    assert cutline("ls").out == "No conversations.\n"


def test_a_summary_goes_only_to_an_upstream_that_was_exported(cutline, chat, summarizer, upstream):
    assert "export CUTLINE_UPSTREAM_URL" in cutline("compact", "trip").err
    assert not summarizer.requests
    os.environ["CUTLINE_UPSTREAM_URL"] = upstream.url
    assert cutline("compact", "trip").out.startswith("Hid 3 turns under a summary")


def test_console_serves_until_it_is_interrupted(cutline, chat):
    command = [Path(sys.executable).with_name("cutline"), "console", "last", "--no-browser"]
    with subprocess.Popen(command, env=os.environ, stdout=subprocess.PIPE, text=True) as console:
        try:
            url, _, page = console.stdout.readline().strip().partition("/#")
            assert page == "/w/default/c/trip"
            assert ok(httpx.get(url + chat.path, timeout=60, trust_env=False))["turns"] == 3
        finally:
            console.send_signal(signal.SIGINT)
    assert console.returncode == 0
    assert "trip" in cutline("ls").out
