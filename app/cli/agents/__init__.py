"""How each coding agent is pointed at Cutline, using only flags and environment variables."""

from app.cli.agents.aider import Aider
from app.cli.agents.base import Agent
from app.cli.agents.claude import Claude
from app.cli.agents.codex import Codex
from app.cli.agents.opencode import Opencode

AGENTS: dict[str, type[Agent]] = {"claude": Claude, "codex": Codex, "opencode": Opencode, "aider": Aider}
