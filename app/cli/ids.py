"""Resolving what a user typed for an id, which may be the whole id, a unique prefix, or `last`."""

from collections.abc import Mapping, Sequence
from typing import Any

import click

from app.cli.rest import Missing, Server, segment

LAST = "last"
_MOST_LISTED = 10
_MOST_READ = 1000


def conversation_path(server: Server, workspace: str | None, typed: str) -> str:
    return path_of(server, find_conversation(server, workspace, typed))


def path_of(server: Server, conversation: Mapping[str, Any]) -> str:
    return f"{server.workspace_path(conversation['workspace'])}/conversations/{segment(conversation['id'])}"


def find_conversation(server: Server, workspace: str | None, typed: str) -> dict[str, Any]:
    """Return the conversation that the user meant. An exact id takes precedence over a prefix or `last`."""
    listing = f"{server.workspace_path(workspace)}/conversations"
    try:
        return server.call("GET", f"{listing}/{segment(typed)}")
    except Missing:
        if typed == LAST:
            if not (last := newest(server, workspace, server.run)):
                where = "This run" if server.run else f"The workspace {server.workspace(workspace)}"
                raise Missing(f"{where} has no conversation yet.") from None
            return last
        page = server.call("GET", listing, id_prefix=typed, limit=_MOST_READ)
        if not (found := [it for it in page["data"] if it["id"].startswith(typed)]):
            raise
    # A subagent's id may begin with its parent's, which must not make the parent's prefix ambiguous.
    ids = {it["id"] for it in found}
    return only_match(typed, [it for it in found if it["parent_id"] not in ids] or found)


def newest(server: Server, workspace: str | None, run: str | None) -> dict[str, Any] | None:
    """Return the most recently updated conversation of a workspace, or of one run.

    A subagent's conversation is returned only if the first page of the list holds no other kind.
    """
    found = server.call("GET", f"{server.workspace_path(workspace)}/conversations", run=run)["data"]
    return next(iter([it for it in found if not it["parent_id"]] or found), None)


def only_match(typed: str, found: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Return the only item of a non-empty list, or raise an error that lists the ambiguous ids."""
    if len(found) > 1:
        listed = ", ".join(it["id"] for it in found[:_MOST_LISTED])
        more = ", and more" if len(found) > _MOST_LISTED else ""
        raise click.ClickException(f"More than one id starts with {typed}: {listed}{more}")
    return found[0]
