"""Finding each agent's own provider, and redirecting it over its own settings."""

import json
import os
import sys
from pathlib import Path

import click
import pytest

from app.cli.agents import AGENTS
from app.cli.agents.base import Route

MINE = "http://gateway.test"
ROUTE = Route("http://cutline.test/w/w/a/a", "http://cutline.test/mcp", {"X-Run-Id": "run"}, "secret")
ANTHROPIC, OPENAI = "https://api.anthropic.com/v1", "https://api.openai.com/v1"
CODEX_PROVIDER = f'[model_providers.mine]\nbase_url = "{MINE}/v1"\n'
CHATGPT = {"~/.codex/auth.json": '{"tokens": {"access_token": "made-up"}}'}
OPENCODE = "~/.config/opencode/opencode.jsonc"
OPENCODE_URL = json.dumps({"provider": {"openai": {"options": {"baseURL": MINE}}}})
SETS_URL = json.dumps({"env": {"ANTHROPIC_BASE_URL": MINE}})
OF_PROJECT = {".claude/settings.json": SETS_URL}
OLD, NEW = "01a2caec-bbbb-7382-a823-004aca1c1805", "01a2caec-da8a-7412-acc7-3f84d9c6a5e7"


@pytest.fixture
def agent(home):
    def set_up(command, files=None, variables=None):
        for name, text in (files or {}).items():
            Path(name).expanduser().parent.mkdir(parents=True, exist_ok=True)
            Path(name).expanduser().write_text(text, encoding="utf-8-sig", newline="\r\n")
        name, *arguments = command.split()
        return AGENTS[name](arguments, variables or {})

    return set_up


def file_after(launch, flag):
    path = [argument for argument in launch.arguments if argument.startswith(flag)][-1].partition("=")[2]
    return json.loads(Path(path).read_text())


@pytest.mark.parametrize(
    ("command", "files", "variables", "upstream"),
    [
        ("claude", {}, {}, ANTHROPIC),
        ("claude", {}, {"ANTHROPIC_BASE_URL": f"{MINE}/"}, f"{MINE}/v1"),
        (
            "claude",
            {".claude/settings.local.json": json.dumps({"env": {"ANTHROPIC_BASE_URL": MINE}})},
            {"ANTHROPIC_BASE_URL": "http://other.test"},
            f"{MINE}/v1",
        ),
        ("claude --setting-sources user", OF_PROJECT, {}, ANTHROPIC),
        ("claude --setting-sources=local,project", OF_PROJECT, {}, f"{MINE}/v1"),
        ("claude --setting-sources=", {"~/.claude/settings.json": SETS_URL}, {}, ANTHROPIC),
        ("claude --restricted", OF_PROJECT, {}, ANTHROPIC),
        ("claude --restricted", {"~/.claude.json": SETS_URL}, {}, f"{MINE}/v1"),
        ("codex", {}, {"OPENAI_BASE_URL": MINE}, OPENAI),
        ("codex", {".codex/config.toml": f'openai_base_url = "{MINE}"'}, {}, OPENAI),
        (
            "codex exec --ignore-user-config",
            {"~/.codex/config.toml": f'openai_base_url = "{MINE}"'},
            {},
            OPENAI,
        ),
        (
            "opencode --agent plan",
            {OPENCODE: '{"model": "a/m", "agent": {"plan": {"model": "openai/m"}}}'},
            {},
            OPENAI,
        ),
        ("opencode", {OPENCODE: '{"model": "{env:MODEL}"}'}, {"MODEL": "anthropic/m"}, ANTHROPIC),
        (
            "opencode -m openai/m",
            {OPENCODE: OPENCODE_URL.replace(MINE, "{file:~/url}"), "~/url": f"{MINE}\n"},
            {},
            MINE,
        ),
        ("opencode ../home/a/b -m openai/m", {"~/a/opencode.json": OPENCODE_URL, "~/a/b/file": ""}, {}, MINE),
        ("opencode sub -m openai/m", {"sub/opencode.json": OPENCODE_URL}, {}, MINE),
        (
            "opencode -m openai/m",
            {"opencode.json": OPENCODE_URL},
            {"OPENCODE_DISABLE_PROJECT_CONFIG": "1"},
            OPENAI,
        ),
        ("codex", {}, {}, OPENAI),
        ("codex", CHATGPT, {}, "https://chatgpt.com/backend-api/codex"),
        ("codex", CHATGPT, {"CODEX_API_KEY": "made-up"}, OPENAI),
        ("codex", {"~/.codex/config.toml": f'openai_base_url = "{MINE}"'}, {}, MINE),
        ("codex exec -c model_provider=mine", {"~/.codex/config.toml": CODEX_PROVIDER}, {}, f"{MINE}/v1"),
        (
            "codex -p work",
            {"own/config.toml": CODEX_PROVIDER, "own/work.config.toml": 'model_provider = "mine"'},
            {"CODEX_HOME": "own"},
            f"{MINE}/v1",
        ),
        ("opencode", {}, {"ANTHROPIC_API_KEY": "made-up"}, ANTHROPIC),
        ("opencode run -m openai/gpt-5", {OPENCODE: '{"model": "anthropic/claude"}'}, {}, OPENAI),
        (
            "opencode",
            {
                OPENCODE: '// Mine\n{"provider": {"mine": {"options": {"baseURL": "{env:HOST}/v1"}},}}',
                "opencode.json": '{"model": "mine/coder"}',
            },
            {"HOST": MINE},
            f"{MINE}/v1",
        ),
        (
            "opencode",
            {
                "~/.local/state/opencode/model.json": '{"recent": [{"providerID": "listed"}]}',
                "~/.cache/opencode/models.json": json.dumps({"listed": {"api": MINE}}),
            },
            {},
            MINE,
        ),
        ("aider --sonnet", {}, {"OPENAI_API_KEY": "made-up"}, ANTHROPIC),
        ("aider --openai-api-key made-up --model o3", {}, {"ANTHROPIC_API_KEY": "made-up"}, OPENAI),
        ("aider", {".env": "ANTHROPIC_API_KEY=made-up"}, {}, ANTHROPIC),
        ("aider", {"~/.aider.conf.yml": f"model: openai/coder\nopenai-api-base: {MINE}"}, {}, MINE),
        ("aider --model=fast --alias fast:haiku", {}, {"ANTHROPIC_API_BASE": MINE}, f"{MINE}/v1"),
        ("aider --model openrouter/anthropic/claude", {}, {}, "https://openrouter.ai/api/v1"),
    ],
)
def test_the_upstream_is_the_one_that_the_agent_would_have_called(agent, command, files, variables, upstream):
    found = agent(command, files, variables)
    assert (found.configured_upstream() or found.default_upstream()) == upstream


@pytest.mark.parametrize(
    ("command", "files", "variables", "named"),
    [
        ("claude", {}, {"CLAUDE_CODE_USE_BEDROCK": "1"}, "BEDROCK"),
        ("codex", {"~/.codex/config.toml": "model = "}, {}, "config.toml"),
        *[("claude", {}, {f"CLAUDE_CODE_USE_{it}": "true"}, it) for it in ("MANTLE", "ANTHROPIC_AWS")],
        ("claude", {"~/.claude/settings.json": '{"env": {"CLAUDE_CODE_USE_VERTEX": 1}}'}, {}, "VERTEX"),
        ("claude", {}, {"ANTHROPIC_UNIX_SOCKET": "socket"}, "SOCKET"),
        ("claude --cloud", {}, {}, "--cloud"),
        ("claude --settings absent.json", {}, {}, "--settings"),
        ("codex --remote=ws://other.test", {}, {}, "--remote"),
        ("opencode -m amazon-bedrock/m", {}, {}, "amazon-bedrock"),
        ("codex --oss", {}, {}, "model_providers"),
        ("opencode", {}, {"OPENAI_API_KEY": "a", "ANTHROPIC_API_KEY": "b"}, "--model"),
        ("aider --model gemini/gemini-2.5-pro", {}, {}, "gemini"),
    ],
)
def test_a_provider_that_cannot_be_served_or_told_is_not_guessed(
    agent, home, command, files, variables, named
):
    with pytest.raises(click.ClickException, match=named):
        agent(command, files, variables).launch(ROUTE, home)


@pytest.mark.parametrize("command", ["claude", "codex", "opencode -m openai/gpt-5", "aider"])
def test_the_key_is_passed_but_not_on_the_command_line(agent, home, command):
    launch = agent(command).launch(ROUTE, home)
    assert "secret" not in str(launch.arguments)
    assert "secret" in str([launch.variables, *(file.read_text() for file in home.iterdir())])


def test_claude_keeps_its_settings_and_headers_under_the_redirect(agent, home):
    own = {"model": "opus", "env": {"ANTHROPIC_BASE_URL": MINE, "ANTHROPIC_CUSTOM_HEADERS": "X-Mine: 1"}}
    launch = agent("claude --settings own.json hello", {"own.json": json.dumps(own)}).launch(ROUTE, home)
    settings = file_after(launch, "--settings")
    assert (settings["model"], settings["env"]["ANTHROPIC_BASE_URL"]) == ("opus", ROUTE.base)
    assert settings["env"]["ANTHROPIC_CUSTOM_HEADERS"].startswith("X-Mine: 1\nX-Run-Id: run")


def test_codex_keeps_its_provider_and_is_redirected_after_the_users_overrides(agent, home):
    command = f"codex exec -c model_provider=mine -c model_providers.mine.base_url={MINE} hello"
    arguments = agent(command).launch(ROUTE, home).arguments
    assert (arguments[:5], arguments[-1]) == (command.split()[1:6], "hello")
    assert {'model_provider="mine"', f'model_providers.mine.base_url="{ROUTE.base}/v1"'} < set(arguments[5:])


def test_opencode_keeps_its_inline_settings(agent, home):
    own = {"model": "mine/coder", "provider": {"mine": {"options": {"apiKey": "own", "baseURL": MINE}}}}
    launch = agent("opencode", {}, {"OPENCODE_CONFIG_CONTENT": json.dumps(own)}).launch(ROUTE, home)
    options = json.loads(launch.variables["OPENCODE_CONFIG_CONTENT"])["provider"]["mine"]["options"]
    assert (options["apiKey"], options["baseURL"]) == ("own", f"{ROUTE.base}/v1")


def test_aider_keeps_its_settings_and_is_redirected_over_its_env_file(agent, home):
    files = {
        ".env": f"OPENAI_API_BASE={MINE}",
        ".aider.conf.yml": "set-env: [A=b]",
        ".aider.model.settings.yml": "- {name: aider/extra_params, extra_params: {max_tokens: 9}}",
    }
    launch = agent("aider", files).launch(ROUTE, home)
    assert {"--set-env=A=b", f"--set-env=OPENAI_API_BASE={ROUTE.base}/v1"} < set(launch.arguments)
    common = file_after(launch, "--model-settings-file")[-1]
    assert common["extra_params"] == {"max_tokens": 9, "extra_headers": ROUTE.headers}


@pytest.mark.parametrize(
    ("command", "trusted", "is_used"),
    [("claude", None, False), ("claude -p", None, True), ("claude", ".", True), ("claude", "..", False)],
)
def test_on_a_terminal_a_projects_address_needs_claudes_trust(agent, monkeypatch, command, trusted, is_used):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    projects = {str(Path(trusted).resolve()): {"hasTrustDialogAccepted": True}} if trusted else {}
    claude = agent(command, OF_PROJECT | {"~/.claude.json": json.dumps({"projects": projects})})
    if is_used:
        assert claude.configured_upstream() == f"{MINE}/v1"
    else:
        with pytest.raises(click.ClickException, match="does not trust"):
            claude.configured_upstream()


def test_a_worktree_has_the_trust_of_a_repository_that_lists_it(agent, monkeypatch, home):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    record, trust = Path(".git/worktrees/w").resolve(), {str(Path.cwd()): {"hasTrustDialogAccepted": True}}
    monkeypatch.chdir(home)
    files = {".git": f"gitdir: {record}", "~/.claude.json": json.dumps({"projects": trust})}
    files[".claude/settings.local.json"] = SETS_URL

    with pytest.raises(click.ClickException, match="does not trust"):
        agent("claude", files).configured_upstream()
    assert agent("claude", {f"{record}/gitdir": f"{home}/.git"}).configured_upstream() == f"{MINE}/v1"


@pytest.fixture
def sessions(home):
    """Codex's sessions in this folder: one of the stand-in provider, and a later one of `codex exec`."""
    folder = home / ".codex/sessions/2026/01/01"
    folder.mkdir(parents=True)
    for age, (name, provider, source) in enumerate([(OLD, "cutline", "cli"), (NEW, "openai", "exec")]):
        payload = {"model_provider": provider, "source": source, "cwd": str(Path.cwd())}
        (file := folder / f"rollout-{name}.jsonl").write_text(json.dumps({"payload": payload}) + "\n{}")
        os.utime(file, (age, age))


@pytest.mark.parametrize(
    ("command", "stands_in"),
    [
        *[("codex hello", False), (f"codex resume {NEW}", False), ("codex exec resume --last", False)],
        *[
            (f"codex exec resume {OLD} hello", True),
            (f"codex fork {OLD}", True),
            ("codex resume --last", True),
        ],
        ("codex resume -c model_provider=cutline", True),
    ],
)
def test_codex_keeps_its_built_in_provider_unless_the_session_has_another(
    agent, home, sessions, command, stands_in
):
    arguments = agent(command).launch(ROUTE._replace(key=None), home).arguments
    assert ('model_provider="cutline"' in arguments) == stands_in
    assert (f'openai_base_url="{ROUTE.base}/run/run/v1"' in arguments) != stands_in


def test_with_a_key_codex_is_not_sent_to_an_empty_session(agent, home, sessions):
    with pytest.raises(click.ClickException, match="cannot send a Cutline key"):
        agent("codex exec resume --last").launch(ROUTE, home)


@pytest.mark.parametrize(
    ("command", "resuming"),
    [
        (
            "claude --setting-sources=user --restricted -p hello",
            "--setting-sources user --restricted --resume S",
        ),
        ('claude --settings {"env":{}}', "--settings VALUE --resume S"),
        ("codex exec -p work -c model_provider=mine hello", "-p work -c model_provider=mine resume S"),
        ("opencode run -m two/coder hello", "-m two/coder --session S"),
        ("aider --sonnet a.py", "--sonnet --restore-chat-history"),
        (
            "aider --model o3 --openai-api-key sk-1",
            "--model o3 --openai-api-key VALUE --restore-chat-history",
        ),
    ],
)
def test_resuming_keeps_the_flags_that_choose_the_provider_and_prints_no_key(agent, command, resuming):
    assert agent(command).resume_arguments("S") == resuming.split()
