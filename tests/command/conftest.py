import os
import sys
from typing import NamedTuple

import pytest

from app.cli import main


class Done(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty home folder, an empty project as the working folder, and none of this machine's settings."""
    for folder in ("home", "project/.git"):
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path / "home"), "PATH": os.environ["PATH"]})
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "home"


@pytest.fixture
def cutline(server, home, monkeypatch, capsys):
    """Run the command in this process, against the shared server."""
    os.environ["CUTLINE_URL"] = server.url

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["cutline", *arguments])
        with pytest.raises(SystemExit) as ended:
            main()
        return Done(ended.value.code or 0, *capsys.readouterr())

    return run
