"""How the command reads its settings and words its output. No server is started."""

import os
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from app.cli import cutline, private, running
from app.cli.finding import mention_env_file
from app.cli.rest import Server
from app.cli.terminal import notice, say
from app.settings import load_settings

CONFIGURED, OTHER = "http://127.0.0.1:1/v1", "http://127.0.0.1:2/v1"
CUT = {"action": "compact", "hidden_turns": 2, "newly_hidden_turns": 2, "summary": None, "error": None}
spellings = pytest.mark.parametrize("spell", [str.upper, str.lower, str.title])


def export(spell, **settings):
    os.environ.update({spell(f"cutline_{name}"): value for name, value in settings.items()})


@pytest.fixture
def answered(home, monkeypatch):
    """Run a command on the conversation `trip`, with a fixed reply to its call."""
    os.environ["CUTLINE_URL"] = CONFIGURED

    def run(command, reply):
        found = {"id": "trip", "workspace": "default", "version": "1"}
        monkeypatch.setattr(Server, "call", lambda *_, **__: found | reply)
        return CliRunner().invoke(cutline, [command, "trip"])

    return run


@spellings
@pytest.mark.parametrize(
    ("upstream", "credential"), [(CONFIGURED, ("secret", "api-key")), (OTHER, (None, None))]
)
def test_a_private_server_has_the_key_only_for_its_upstream(home, monkeypatch, spell, upstream, credential):
    export(spell, upstream_url=CONFIGURED, upstream_api_key="secret", upstream_auth="api-key")
    export(spell, admin_key="admin", log_level="debug")

    monkeypatch.setattr(os, "environ", private._variables(upstream))

    settings = load_settings(env_file=False)
    assert (settings.upstream_api_key, settings.upstream_auth) == credential
    assert (settings.upstream_url, settings.log_level) == (upstream, "debug")
    assert os.environ["CUTLINE_ADMIN_KEY"] == "admin"


@spellings
def test_a_run_reads_its_settings_in_any_case(home, monkeypatch, spell):
    monkeypatch.setattr(running, "private_server", lambda upstream, _: nullcontext(upstream))
    monkeypatch.setattr(Server, "require_current", lambda _: None)
    run = running.AgentRun("claude", [], None, {}, None, False)
    agent = SimpleNamespace(configured_upstream=lambda: None, default_upstream=lambda: OTHER)

    export(spell, upstream_url=CONFIGURED)
    with run._server(agent) as upstream:
        assert upstream == CONFIGURED
    export(spell, url=CONFIGURED, key="mine")
    with run._server(agent) as shared:
        assert (f"{shared.url}/v1", shared.key) == (CONFIGURED, "mine")


def test_a_flag_of_serve_overrides_every_spelling_of_its_setting(home, monkeypatch):
    monkeypatch.setattr("app.cli.server.start", lambda _: None)
    export(str.upper, upstream_url=OTHER)
    export(str.lower, upstream_url=OTHER)
    assert CliRunner().invoke(cutline, ["serve", "--upstream", CONFIGURED]).exit_code == 0
    assert load_settings().upstream_url == CONFIGURED


def test_an_ignored_env_file_is_mentioned_in_any_case(home, capsys):
    Path(".env").write_text("cutline_demo=true")
    mention_env_file("`run`")
    assert "does not read .env" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("codex -C '/my  work/a\u00a0b'", "codex -C '/my  work/a\u00a0b'"),
        ("Choose from:\r\n\tclaude,\u2028 codex\n", "Choose from: claude, codex"),
        ("a\x1b[2J\x08\u202e\tb", "a\ufffd[2J\ufffd\ufffd b"),
    ],
)
def test_a_printed_line_keeps_its_spaces_but_no_control_code(capsys, text, printed):
    say(text)
    notice(text)
    assert capsys.readouterr() == (f"{printed}\n", f"cutline: {printed}\n")


def test_a_summary_keeps_its_indentation(answered):
    done = answered("compact", CUT | {"status": "done", "summary": "- Trip\n  - Hotel\n\n\t- Train"})
    assert done.stdout.splitlines()[1:] == ["- Trip", "  - Hotel", "", "    - Train"]


def test_compact_fails_if_its_cut_is_undone_while_it_waits(answered):
    done = answered("compact", CUT | {"status": "undone"})
    assert (done.exit_code, done.stdout) == (1, "")
    assert "undone" in done.stderr


def test_status_words_the_next_cut_as_the_console_does(answered):
    usage = {"used_tokens": 172, "compact_at_tokens": 2889, "compact_at_turn": 6}
    done = answered("status", {"usage": usage, "cost": {"usd": None}, "cuts": 0})
    assert "next cut above 2,889 or in turn 6" in done.stdout


@pytest.mark.parametrize(("usd", "shown"), [(0.0105, "$0.0105"), (None, "-")])
def test_simulate_prints_the_cost(answered, usd, shown):
    names = ("requests", "context_window", "cuts", "largest_prompt", "input_cost", "user_messages_kept")
    done = answered("simulate", dict.fromkeys(names, 1) | {"usd": usd})
    assert ["Cost", shown] in map(str.split, done.stdout.splitlines())
