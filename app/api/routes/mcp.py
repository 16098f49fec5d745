"""The MCP routes. They determine what the caller may search, and pass the request to the SDK."""

from starlette.requests import Request
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app import logs
from app.api.on_first_use import OnFirstUse
from app.core.search_scope import SearchScope
from app.errors import Invalid, WrongMethod
from app.names import DEFAULT, checked_name
from app.services.access import Caller

_LONGEST_PROJECT = 1000


class _McpEndpoint:
    def __init__(self) -> None:
        self._serve = OnFirstUse(_load)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        state = scope["state"]
        state["route"] = "/mcp"
        state["search_scope"] = _search_scope(Request(scope))
        if scope["method"] != "POST":
            state["reply_headers"][b"allow"] = b"POST"
            raise WrongMethod("This route takes POST. It keeps no session, and has no stream to open.")
        unread = [{"type": "http.request", "body": state.pop("body")}]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        await self._serve(scope, receive_again, send)


def _load() -> ASGIApp:
    from app.api.mcp_tools import serve

    return serve


def _search_scope(request: Request) -> SearchScope:
    """Read the workspace and agent as the proxy does, and check the caller's key against them.

    Unlike in the proxy, naming no agent means every agent that the key allows.
    """
    caller: Caller = request.state.caller

    def name(path_param: str, header: str) -> str | None:
        if path_param in request.path_params:
            return checked_name(request.path_params[path_param], path_param)
        return checked_name(request.headers[header], header) if header in request.headers else None

    workspace = name("workspace", "X-Workspace") or caller.workspace or DEFAULT
    agent = name("agent", "X-Agent") or caller.agent
    logs.note(workspace=workspace, agent=agent)
    caller.require_full_access()
    caller.require_workspace(workspace)
    if agent:
        caller.require_agent(agent)
    project = request.query_params.get("project")
    if project is not None and not (0 < len(project) <= _LONGEST_PROJECT and project.isprintable()):
        raise Invalid("project", f"must be 1 to {_LONGEST_PROJECT} printable characters")
    folder = request.query_params.get("folder")
    return SearchScope(workspace, agent, project, None if folder is None else checked_name(folder, "folder"))


_ENDPOINT = _McpEndpoint()
routes = [Route(path, _ENDPOINT) for path in ("/mcp", "/w/{workspace}/a/{agent}/mcp")]
