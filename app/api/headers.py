"""Reading a proxied request's headers: its scope, its conversation, and those to forward upstream."""

from collections.abc import Mapping

from starlette.types import Scope

from app import clients, logs, traces
from app.errors import Invalid
from app.jsontext import utf8
from app.names import DEFAULT, checked_name, foreign_id
from app.services.access import Caller
from app.services.proxy.client import ClientRequest
from app.upstream.client import credential_in, forwardable

_TAGS_IN_PATH = {"run": b"x-run-id", "folder": b"x-folder", "project": b"x-project"}


def request_in(scope: Scope) -> ClientRequest:
    headers, in_url = dict(scope["headers"]), scope["path_params"]
    caller: Caller = scope["state"]["caller"]
    if "run" in in_url:
        headers |= {header: utf8(in_url[param]) for param, header in _TAGS_IN_PATH.items()}

    def name(header: str, path_param: str = "") -> str | None:
        if path_param in in_url:
            return checked_name(in_url[path_param], path_param)
        value = headers.get(header.lower().encode())
        return None if value is None else checked_name(value.decode("latin-1"), header)

    workspace = name("X-Workspace", "workspace") or caller.workspace or DEFAULT
    agent = name("X-Agent", "agent") or caller.agent or DEFAULT
    caller.require_workspace(workspace)
    caller.require_agent(agent)
    logs.note(workspace=workspace, agent=agent)
    history = headers.get(b"x-history", b"full").lower()
    if history not in (b"full", b"append"):
        raise Invalid("X-History", "must be `full` or `append`")
    own_id = name("X-Conversation-Id")
    return ClientRequest(
        caller=caller,
        workspace=workspace,
        agent=agent,
        conversation_id=own_id or _foreign_id(headers),
        id_is_foreign=not own_id,
        append=history == b"append",
        run=name("X-Run-Id"),
        folder=name("X-Folder"),
        user=_user_in(headers),
        all_headers=headers,
        headers=traces.with_context(forwardable(scope["headers"])),
        credential=credential_in(scope["headers"]),
        query=scope["query_string"].decode("latin-1"),
        body=scope["state"].pop("body"),
    )


def _user_in(headers: Mapping[bytes, bytes]) -> str:
    try:
        return headers.get(b"x-user-id", b"").strip().decode()
    except UnicodeDecodeError:
        raise Invalid("X-User-Id", "must be UTF-8") from None


def _foreign_id(headers: Mapping[bytes, bytes]) -> str | None:
    session = clients.conversation_id(headers)
    return foreign_id(session.decode("latin-1")) if session else None
