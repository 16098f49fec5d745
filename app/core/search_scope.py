"""The conversations that a search covers."""

from typing import NamedTuple


class SearchScope(NamedTuple):
    """A workspace's conversations, or those of one agent or project in it. The caller's key allows it."""

    workspace: str
    agent: str | None
    project: str | None
    folder: str | None = None
