"""Clients generated from the OpenAPI file run the examples of docs/sdks.md, by that page's own commands."""

import re
import shlex
import shutil

import pytest

from tests.operation.programs import run
from tests.support.environment import ROOT, require
from tests.support.server import Server

PAGE = (ROOT / "docs/sdks.md").read_text()
DOCUMENTED_URL = "http://127.0.0.1:8700"


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def demo(upstream, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("demo"), upstream.url, flags=["--demo"]) as server:
        yield server


@pytest.mark.parametrize(("language", "file"), [("python", "example.py"), ("ts", "example.mts")])
def test_the_example_prints_what_the_page_says(demo, tmp_path, language, file):
    [example] = blocks(language)
    assert DOCUMENTED_URL in example
    (tmp_path / file).write_text(example.replace(DOCUMENTED_URL, demo.url))
    # The locked tools stand in for the page's `install` commands.
    (tmp_path / "openapi").symlink_to(ROOT / "openapi")
    if language == "ts":
        require(shutil.which("npx") and (ROOT / "node_modules").is_dir(), "Node with `npm ci`")
        (tmp_path / "node_modules").symlink_to(ROOT / "node_modules")
    [commands] = [block.splitlines() for block in blocks("sh") if file in block]
    env = {"PYTHONPATH": "cutline-client", "no_proxy": "127.0.0.1", "npm_config_offline": "true"}

    *generating, printed = [
        run(*shlex.split(command), cwd=tmp_path, env=env)
        for command in commands
        if " install " not in command
    ]

    assert not re.search(r"warn|⚠", "".join(generating), re.IGNORECASE), generating
    assert [printed] == blocks("text")
