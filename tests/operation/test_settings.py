"""Settings come from flags, variables and `.env`. A bad one stops the start with one line."""

import pytest

from tests.operation.refusal import refusal
from tests.support.checks import failure, ok
from tests.support.environment import LOOPBACK, free_port
from tests.support.server import Server

SECRET = "do-not-print-me"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("upstream_url", "localhost:11434"),
        ("upstreams", f'[{{"url": "http://{LOOPBACK}/v1", "api_key": "{SECRET}"'),
        ("upstreams", [{"url": f"http://{LOOPBACK}/v1", "api_key": SECRET, "model": ["small"]}]),
        ("database_url", f"mysql://cutline:{SECRET}@{LOOPBACK}/cutline"),
        ("admin_key", f"“{SECRET}”"),
        ("retention_days", "0"),
    ],
)
def test_a_bad_value_is_named_and_not_printed(start_server, name, value):
    line = refusal(start_server(wait=False, **{name: value}))
    assert f"CUTLINE_{name.upper()}" in line
    assert SECRET not in line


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


@pytest.mark.parametrize("typo", ["CUTLINE_ADMINKEY=secret", "CUTLINE_ADMIN_KEY: secret"])
def test_a_mistyped_admin_key_in_the_env_file_does_not_leave_the_service_open(upstream, tmp_path, typo):
    (tmp_path / ".env").write_text(f"OTHER_PROGRAM=1\n{typo}\n")
    server = Server(tmp_path, upstream.url).spawn()
    try:
        assert ".env line 2" in refusal(server)
    finally:
        server.kill()


def test_a_flag_beats_a_variable_which_beats_an_env_file_saved_on_windows(upstream, tmp_path, converse):
    lines = ["CUTLINE_ADMIN_KEY=from-file", "CUTLINE_UPSTREAM_API_KEY=from-file"]
    (tmp_path / ".env").write_text("\n".join(lines), encoding="utf-8-sig", newline="\r\n")
    nowhere = f"http://{LOOPBACK}:{free_port()}/v1"

    with Server(tmp_path, nowhere, flags=["--upstream", upstream.url], upstream_api_key="variable") as server:
        failure(server.http.get("/api/v1/workspaces"), 401)
        sent = converse(server=server, headers={"authorization": "Bearer from-file"}).say().sent

    assert sent.headers["authorization"] == "Bearer variable"


def test_a_database_url_works_as_hosts_print_it(start_server, postgres, converse):
    url = postgres.new_database().replace("postgresql://", "postgres://")
    chat = converse(server=start_server(database_url=f"{url}?sslmode=prefer"))
    chat.say("Stored in PostgreSQL")
    assert "Stored in PostgreSQL" in postgres.dump(url)


def test_a_demand_for_tls_is_not_ignored(start_server, postgres):
    line = refusal(start_server(wait=False, database_url=f"{postgres.new_database()}?sslmode=require"))
    assert "SSL" in line


def test_the_default_database_is_a_file_in_the_users_data_folder(start_server, converse):
    server = start_server(database_url=None)
    chat = converse(server=server)
    chat.say()
    server.restart()

    assert ok(chat.rest("GET"))["turns"] == 1
    [file] = server.folder.rglob("*.db")
    assert file.parent.name == "cutline"
