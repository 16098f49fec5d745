"""The conversations that a search covers."""

from typing import NamedTuple


class SearchScope(NamedTuple):
    """A workspace's conversations, optionally narrowed to one agent, project or folder.

    The caller's key must allow this scope.
    """

    workspace: str
    agent: str | None
    project: str | None
    folder: str | None = None
