"""The conversations that a model's tools may read."""

from typing import NamedTuple


class Reach(NamedTuple):
    """A workspace's conversations, or those of one agent or project in it. The caller's key allows it."""

    workspace: str
    agent: str | None
    project: str | None
