"""`cutline run`, with a stand-in for each agent."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from itertools import pairwise
from pathlib import Path

import psutil
import pytest

from app.names import digest
from tests.support.checks import ok
from tests.support.environment import eventually, free_port, unique
from tests.support.replies import Say, Tokens
from tests.support.transcript import filler

STAND_IN = Path(__file__).with_name("stand_in.py").read_text()
CUTLINE = str(Path(sys.executable).with_name("cutline"))


class Run:
    def __init__(self, arguments, variables, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [CUTLINE, "run", *arguments]
        env = {**os.environ, **variables}
        self.process = subprocess.Popen(
            command, env=env, text=True, start_new_session=True, **pipes, **options
        )

    def heard(self):
        return json.loads(self.process.stdout.readline() or pytest.fail(self.process.stderr.read()))

    def type(self, line):
        print(line, file=self.process.stdin, flush=True)
        return self.heard()

    def ask(self, model):
        assert self.type(model.name) == {"status": 200}

    def server(self):
        [server] = [
            it for it in psutil.Process(self.process.pid).children() if "app.cli.server" in it.cmdline()
        ]
        return server

    def end(self):
        """Close the agent's input, and give the exit status, the rest of the output, and the notices."""
        out, err = self.process.communicate(timeout=60)
        return self.process.returncode, out, err.splitlines()

    def kill(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        with suppress(ValueError):
            self.process.communicate()


@pytest.fixture
def start(home, tmp_path):
    for name in ("claude", "codex", "opencode", "aider"):
        (tmp_path / name).write_text(f"#!{sys.executable}\n{STAND_IN}")
        (tmp_path / name).chmod(0o755)
    os.environ.update(CUTLINE_PORT=str(free_port()))
    os.environ.update(PATH=f"{tmp_path}:/usr/bin:/bin", OPENAI_API_KEY="made-up")
    with ExitStack() as stack:

        def start(*arguments, options=None, **variables):
            run = Run(arguments, variables, **options or {})
            stack.callback(run.kill)
            return run

        yield start


@pytest.fixture
def model(upstream):
    """Each reply costs $0.0035."""
    return upstream.model(name=f"{unique('route')}/gpt-4o", default=Say("Answer", usage=Tokens(1000, 100)))


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.parametrize("agent", ["claude", "codex", "opencode", "aider"])
def test_an_agent_runs_through_a_shared_server(start, server, workspace, model, home, agent):
    run = start("-w", workspace, agent, "--help", "two words", CUTLINE_URL=server.url)
    given = run.heard()
    run.ask(model)
    status, out, notices = run.end()

    name = {"claude": "claude-code"}.get(agent, agent)
    assert (status, out, given["arguments"][-2:]) == (3, "", ["--help", "two words"])
    resuming = {"codex": "resume --last", "aider": "--restore-chat-history"}.get(agent, "--continue")
    assert notices == [
        f"cutline: The console is at {server.url}/",
        "cutline: This run: $0.0035 for 1 request. Without Cutline, an estimated $0.0035 too. 0 cuts. "
        f"To resume: cutline run --workspace {workspace} {agent} {resuming}",
    ]
    assert model.last.headers["authorization"] == "Bearer own-sign-in"
    mcp = f"{server.url}/w/{workspace}/a/{name}/mcp?project=project&folder={digest(str(Path.cwd()))}"
    assert given["mcp"] == (None if agent == "aider" else mcp)
    [stored] = ok(server.http.get(f"/api/v1/workspaces/{workspace}/conversations"))["data"]
    assert (stored["agent"], stored["project"]) == (name, "project")
    assert [*home.iterdir()] == []
    assert [*Path().iterdir()] == [Path(".git")]


def test_two_private_runs_keep_their_costs_apart_and_leave_no_server(start, upstream, model, home):
    Path("app.py").write_text("raise SystemExit('This is the project, not Cutline')")
    Path(".env").write_text("CUTLINE_DEMO=true\n")
    variables = {"ANTHROPIC_BASE_URL": upstream.url.removesuffix("/v1"), "CUTLINE_UPSTREAM_API_KEY": "other"}
    variables["CUTLINE_LOG_LEVEL"] = "info"
    first, second = (start("--all-projects", "claude", **variables) for _ in range(2))
    agent, _ = first.heard(), second.heard()
    servers = first.server(), second.server()

    os.killpg(first.process.pid, signal.SIGINT)
    assert first.heard() == {"interrupted": True}
    second.ask(model)
    print(model.name, file=first.process.stdin, flush=True)
    # With no terminal, the command cannot tell that the agent got the signal too, and passes it on.
    while first.heard() != {"status": 200}:
        pass
    os.kill(agent["pid"], signal.SIGKILL)
    status, _, notices = first.end()

    assert agent["mcp"].endswith("/mcp")
    assert model.last.headers["authorization"] == "Bearer own-sign-in"
    assert (status, len(notices)) == (128 + signal.SIGKILL, 3)
    assert "does not read .env" in notices[0]
    assert "$0.0035 for 1 request." in notices[2]
    assert has_ended(servers[0])
    assert len([*home.rglob("cutline.db")]) == 1

    second.process.kill()
    eventually(lambda: has_ended(servers[1]), "the server to end with its command")


def test_ctrl_c_on_a_terminal_reaches_the_agent_once_and_sigterm_ends_it(start, server, model, workspace):
    keyboard, terminal = pty.openpty()
    name = os.ttyname(terminal)
    # A session's leader takes the first terminal that it opens.
    options = {"preexec_fn": lambda: os.close(os.open(name, os.O_RDWR))}
    run = start("-w", workspace, "claude", options=options, CUTLINE_URL=server.url)
    run.heard()
    run.ask(model)

    os.write(keyboard, b"\x03")
    assert run.heard() == {"interrupted": True}
    run.ask(model)
    run.process.terminate()
    run.process.wait(30)

    assert run.end()[:2] == (128 + signal.SIGTERM, "")
    for descriptor in (keyboard, terminal):
        os.close(descriptor)


def test_an_agent_that_is_already_set_to_use_cutline_gets_no_second_one(start, server):
    run = start("claude", ANTHROPIC_BASE_URL=f"{server.url}/w/default/a/claude-code")
    assert run.heard()["url"].startswith(server.url)
    assert run.end()[2][-1] == "cutline: No request was answered through Cutline."


def test_a_private_server_that_cannot_start_says_why_and_starts_no_agent(start, upstream):
    run = start("--upstream", upstream.url, "--policy", "colour=red", "codex")
    assert run.end() == (1, "", ["cutline: --policy colour: is not a policy field"])


def test_a_cut_shows_during_the_run_at_its_end_on_resuming_and_with_no_server(start, upstream, home, cutline):
    del os.environ["CUTLINE_URL"]
    model = upstream.model(
        name=f"{unique('route')}/gpt-4o", listing={"context_length": 8000}, default=filler(1500)
    )
    own = {"type": "command", "command": "printf 'mine %s' \"$(cat)\"; exit 1", "padding": 2}
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").write_text(json.dumps({"statusLine": own}))
    options = ["--upstream", upstream.url]

    run = start(*options, "--policy", "context_window=6000", "claude", SESSION="4f2a-77")
    run.heard()
    assert run.type("status line")["out"] == 'mine {"session_id": "4f2a-77"}\nCutline: No requests yet\n'
    for _ in range(8):
        run.ask(model)
    shown, inside = run.type("status line"), run.type(f"!{CUTLINE} status")["out"]
    closing = run.end()[2][-1]

    sizes = [len(request.messages) for request in model.requests]
    cuts = sum(after <= before for before, after in pairwise(sizes))
    assert cuts > 0
    assert (shown["status"], shown["out"].splitlines()[1]) == (0, f"Cutline: {inside.strip()}")
    assert re.fullmatch(
        rf"[\d,]+ tokens · next cut above [\d,]+ · {cuts} cuts · \$[\d.]+ · \w+ about \$.*\n", inside
    )
    assert f" {cuts} cuts. Warning: without Cutline, claude may fail to resume" in closing
    assert closing.endswith(
        f"window of 8,000. To resume: cutline run {' '.join(options)} claude --resume 4f2a-77"
    )
    assert cutline("status").out == inside
    assert re.search(r"of 6,000 tokens.*\nCut +\d+ earlier turns", cutline("show", "4f").out)
    assert json.loads(cutline("status", "last", "--json").out)["model_window"] == 8000

    resumed = start(*options, "claude", SESSION="4f2a-77")
    resumed.heard()
    resumed.ask(model)
    assert model.last.tokens < 6000
    assert re.search(r"for 1 request\..* [01] cuts?\.", resumed.end()[2][-1])
    assert json.loads(cutline("report", "--run", "last", "--json").out)["total"]["requests"] == 1


def test_a_runs_policy_replaces_only_defaults_and_a_later_edit_stands(start, upstream, model):
    def policy(*arguments):
        fields = json.loads(run.type(f"!{CUTLINE} policy --json {' '.join(arguments)}")["out"])
        return [(fields[name]["value"], fields[name]["source"]) for name in ("keep_turns", "step_turns")]

    given = ["--policy", "keep_turns=5", "--policy", "step_turns=5"]
    run = start("--upstream", upstream.url, *given, "claude", SESSION="one")
    run.heard()
    assert policy("step_turns=2") == [(None, "default"), (2, "global")]
    run.ask(model)
    assert policy("-c", "last") == [(5, "conversation"), (2, "global")]
    policy("-c", "one", "keep_turns=9")
    run.ask(model)
    assert policy("-c", "one")[0] == (9, "conversation")


def test_a_private_server_comes_back_beside_a_projects_own_modules(start, upstream, model):
    for name in ("app", "click", "uvicorn"):
        Path(f"{name}.py").write_text("raise SystemExit('This is the project, not Cutline')")
    run = start("--upstream", upstream.url, "codex", PYTHONPATH=f".:{Path.cwd()}")
    run.heard()
    run.ask(model)
    first = run.server()

    first.kill()
    eventually(lambda: has_ended(first), "the server to die")
    run.ask(model)

    second = run.server()
    assert run.type("!echo $PYTHONPATH")["out"] == f".:{Path.cwd()}\n"
    assert "Hello" in run.type(f"!{CUTLINE} ls")["out"]
    assert "for 2 requests." in run.end()[2][-1]
    assert has_ended(second)


def test_the_mcp_tools_are_loaded_before_the_agent_starts(start, start_server):
    server = start_server()
    start("codex", CUTLINE_URL=server.url).heard()
    eventually(lambda: '"route":"/mcp","status":200' in server.logs, "an MCP request")
