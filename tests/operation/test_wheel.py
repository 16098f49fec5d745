"""The wheel holds all that `cutline` needs, away from the checkout."""

import shutil
import sys

from tests.operation.programs import run
from tests.support.checks import ok
from tests.support.environment import ROOT, require

CONSOLE = ROOT / "app/console"


def install_wheel(folder):
    """Only the declared dependencies are installed, at their locked versions."""
    uv = require(shutil.which("uv", path=ROOT / ".tools/bin"), "uv (scripts/install)")
    run(uv, "build", "--wheel", "--python", sys.executable, "--out-dir", folder, cwd=ROOT)
    run(uv, "export", "--frozen", "--no-hashes", "--no-emit-project", "-o", folder / "locked.txt", cwd=ROOT)
    run(uv, "venv", "--python", sys.executable, "venv", cwd=folder)
    [wheel] = folder.glob("*.whl")
    run(uv, "pip", "install", "--python", "venv", "--constraints", "locked.txt", wheel, cwd=folder)
    return folder / "venv/bin/cutline"


def test_an_installed_wheel_serves_the_demo_and_the_console_and_runs_the_commands(start_server, tmp_path):
    server = start_server(
        program=[install_wheel(tmp_path)], flags=["--demo"], database_url=None, env={"PYTHONPATH": ""}
    )

    body = {"model": "demo", "messages": [{"role": "user", "content": "Hello"}]}
    reply = server.http.post("/v1/chat/completions", json=body)

    assert "Hello" in ok(reply)["choices"][0]["message"]["content"]
    conversation = f"/api/v1/workspaces/default/conversations/{reply.headers['x-conversation-id']}"
    assert ok(server.http.get(conversation))["turns"] == 1
    assert server.http.get("/").content == (CONSOLE / "index.html").read_bytes()
    for file in CONSOLE.rglob("*.*"):
        assert server.http.get(f"/console/{file.relative_to(CONSOLE)}").status_code == 200, file

    env = {"CUTLINE_URL": server.url, "PYTHONPATH": "", "HOME": str(tmp_path)}
    assert "Hello" in run(*server.program, "ls", cwd=tmp_path, env=env)
    (tmp_path / "claude").write_text('#!/bin/sh\necho "$ANTHROPIC_BASE_URL"')
    (tmp_path / "claude").chmod(0o755)
    printed = run(*server.program, "run", "claude", cwd=tmp_path, env=env | {"PATH": str(tmp_path)})
    assert f"{server.url}/w/default/a/claude-code" in printed
