"""An installed tool holds all that `cutline` needs, away from the checkout."""

import shutil
import subprocess
import sys

from tests.operation.programs import run
from tests.support.checks import ok
from tests.support.environment import ROOT, free_port, require

CONSOLE = ROOT / "app/console"


def uv(*arguments, **options):
    run(require(shutil.which("uv", path=ROOT / ".tools/bin"), "uv (scripts/install)"), *arguments, **options)


def install_tool(folder, source):
    """Only the declared dependencies are installed, at their locked versions."""
    uv("export", "--frozen", "--no-hashes", "--no-emit-project", "-o", folder / "locked.txt", cwd=ROOT)
    env = {"UV_TOOL_DIR": str(folder / "tools"), "UV_TOOL_BIN_DIR": str(folder / "bin")}
    uv(
        "tool",
        "install",
        "--python",
        sys.executable,
        "--constraints",
        "locked.txt",
        source,
        cwd=folder,
        env=env,
    )
    return folder / "bin/cutline"


def install_wheel(folder):
    uv("build", "--wheel", "--python", sys.executable, "--out-dir", folder, cwd=ROOT)
    return install_tool(folder, *folder.glob("*.whl"))


def test_a_tool_from_a_git_url_runs_an_agent_and_looks_back_in_a_project_with_its_own_app(tmp_path, upstream):
    require(shutil.which("git"), "git")
    source, project = tmp_path / "source", tmp_path / "project"
    for name in ("app", "migrations"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", "cutline_launcher.py"):
        shutil.copy(ROOT / name, source)
    commit = "git init -q && git add . && git -c user.name=test -c user.email=test@example.com commit -qm all"
    run("sh", "-c", commit, cwd=source)
    cutline = install_tool(tmp_path, f"git+file://{source}")
    (project / "app").mkdir(parents=True)
    (project / "app/__init__.py").touch()
    (project / "claude").write_text(f"#!{sys.executable}\n{(ROOT / 'tests/command/stand_in.py').read_text()}")
    (project / "claude").chmod(0o755)
    env = {"HOME": str(tmp_path), "PYTHONPATH": ".", "PATH": f"{project}:/usr/bin:/bin", "SESSION": "one"}
    env["CUTLINE_PORT"] = str(free_port())

    def printed(*arguments, typed=""):
        options = {"cwd": project, "env": env, "input": typed, "capture_output": True, "text": True}
        return subprocess.run([cutline, *arguments], **options).stdout

    typed = f"{upstream.model().name}\nstatus line\n"
    assert "0 cuts" in printed("run", "--upstream", upstream.url, "claude", typed=typed)
    assert "Hello" in printed("show", "last")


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
