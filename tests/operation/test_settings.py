"""Settings come from flags, variables and `.env`. A bad one stops the start with one line."""

import os
import re

import pytest
from click import ClickException

from app.cli.server import start
from app.settings import PREFIX, Settings, StartupError, load_settings
from tests.operation.refusal import refusal
from tests.support.checks import failure
from tests.support.environment import LOOPBACK, ROOT, free_port
from tests.support.server import Server

SECRET = "do-not-print-me"


@pytest.fixture
def env_file(tmp_path, monkeypatch):
    """The only source of settings in this process."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith(PREFIX)]:
        monkeypatch.delenv(name)
    return tmp_path / ".env"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("upstream_url", "localhost:11434"),
        ("upstreams", f'[{{"url": "http://{LOOPBACK}/v1", "api_key": "{SECRET}"'),
        ("upstreams", f'[{{"url": "http://{LOOPBACK}/v1", "api_key": "{SECRET}", "model": ["small"]}}]'),
        ("database_url", f"mysql://cutline:{SECRET}@{LOOPBACK}/cutline"),
        ("admin_key", f"“{SECRET}”"),
        ("retention_days", "0"),
        ("policy", '{"keep_turn": 2}'),
        ("prices", '{"gpt-*": {"input": 1}}'),
    ],
)
def test_a_bad_value_is_named_and_not_printed(env_file, monkeypatch, name, value):
    monkeypatch.setenv(PREFIX + name.upper(), value)
    with pytest.raises(StartupError, match=PREFIX + name.upper()) as refused:
        load_settings()
    assert SECRET not in str(refused.value)


def test_a_bad_value_stops_the_start_with_one_line(start_server):
    assert "CUTLINE_WORKERS" in refusal(start_server(wait=False, flags=["--workers", "two"]))


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"colour": "red"}, "colour"),
        ({"keep_turns": "many"}, "keep_turns"),
        ({"compact_to": 0.6}, "compact_to"),
    ],
)
def test_a_bad_policy_flag_is_named(env_file, monkeypatch, fields, named):
    monkeypatch.setenv("CUTLINE_POLICY", '{"compact_at": 0.5}')
    monkeypatch.setenv("CUTLINE_DEMO", "true")
    with pytest.raises(ClickException, match=f"^--policy {named}"):
        start(fields)


def test_an_unreachable_database_is_reported_without_its_password(start_server):
    url = f"postgres://cutline:{SECRET}@{LOOPBACK}:{free_port()}/cutline"
    line = refusal(start_server(wait=False, database_url=url))
    assert "database" in line.lower()
    assert SECRET not in line


def test_a_file_that_is_no_database_is_reported_and_left_alone(start_server, tmp_path):
    file = tmp_path / "notes.txt"
    file.write_text("Not a database. " * 100)
    line = refusal(start_server(wait=False, database_url=f"sqlite:///{file}"))
    assert "database" in line.lower()
    assert file.read_text() == "Not a database. " * 100


@pytest.mark.parametrize(
    "typo", ["CUTLINE_ADMINKEY=secret", "CUTLINE_ADMIN_KEY: secret", "CUTLINE_ADMIN_KEY=${UNSET}"]
)
def test_a_mistyped_admin_key_in_the_env_file_does_not_leave_the_service_open(env_file, typo):
    env_file.write_text(f"OTHER_PROGRAM=${{UNSET}}\n\n{typo}\n")
    with pytest.raises(StartupError, match=r"\.env line 3"):
        load_settings()


@pytest.mark.parametrize(
    "text",
    [
        "CUTLINE_ADMIN_KEY=secret  # a comment",
        "CUTLINE_ADMIN_KEY = secret  \r\n",
        "export CUTLINE_ADMIN_KEY='secret'",
        "# 日本語\rcutline_admin_key=secret\r",
        "KEY=secret\nCUTLINE_ADMIN_KEY=${KEY}",
        "CUTLINE_ADMIN_KEY=${UNSET:-secret}",
    ],
)
def test_an_env_file_is_read_as_people_type_it(env_file, text):
    env_file.write_bytes(text.encode())
    assert load_settings().admin_key == "secret"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_an_env_file_in_another_encoding_is_refused(env_file, encoding):
    env_file.write_text("CUTLINE_ADMIN_KEY=secret\n# é\n", encoding=encoding)
    with pytest.raises(StartupError, match="UTF-8"):
        load_settings()


def test_an_empty_flag_does_not_select_the_default(start_server):
    assert "--database-url" in refusal(start_server(wait=False, flags=["--database-url", ""]))


def test_the_deployment_page_lists_every_setting():
    page = (ROOT / "docs/deployment.md").read_text()
    listed = re.findall(r"^\| `CUTLINE_(\w+)` \|", page, re.MULTILINE)
    assert sorted(listed) == sorted(name.upper() for name in Settings.model_fields)


def test_a_flag_beats_a_variable_which_beats_an_env_file_saved_on_windows(upstream, tmp_path, converse):
    lines = ["CUTLINE_ADMIN_KEY=from-file", "CUTLINE_UPSTREAM_API_KEY=from-file"]
    lines.append('CUTLINE_POLICY={"keep_turns": 7, "step_turns": 2}')
    flags = ["--upstream", upstream.url, "--policy", "keep_turns=9", "--policy", "strategy=keep_opening"]
    (tmp_path / ".env").write_text("\n".join(lines), encoding="utf-8-sig", newline="\r\n")
    nowhere = f"http://{LOOPBACK}:{free_port()}/v1"

    with Server(tmp_path, nowhere, flags=flags, upstream_api_key="variable") as server:
        failure(server.http.get("/api/v1/workspaces"), 401)
        chat = converse(server=server, headers={"authorization": "Bearer from-file"})
        sent, policy = chat.say().sent, chat.get("/policy")

    assert sent.headers["authorization"] == "Bearer variable"
    assert [policy[name]["value"] for name in ("keep_turns", "step_turns", "strategy")] == [
        9,
        2,
        "keep_opening",
    ]


def test_a_database_url_works_as_hosts_print_it(start_server, postgres, converse):
    url = postgres.new_database().replace("postgresql://", "postgres://")
    chat = converse(server=start_server(database_url=f"{url}?sslmode=prefer"))
    chat.say()
    assert chat.workspace in postgres.dump(url)


def test_a_demand_for_tls_is_not_ignored(start_server, postgres):
    line = refusal(start_server(wait=False, database_url=f"{postgres.new_database()}?sslmode=require"))
    assert "SSL" in line


def test_the_default_database_is_a_file_in_the_users_data_folder(start_server, converse):
    server = start_server(database_url=None)
    chat = converse(server=server)
    chat.say()
    server.stop()

    [file] = server.folder.rglob("*.db")
    assert file.parent.name == "cutline"
    assert chat.workspace.encode() in file.read_bytes()
