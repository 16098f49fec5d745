"""The routes: protocol versions, scopes, keys, and the `Host` and `Origin` checks."""

import pytest

from app.core.refs import ref_to
from tests.mcp.tools import Tools, store
from tests.operation.keys import ADMIN_KEY, UPSTREAM_KEY, bearer, issue_key
from tests.support.checks import failure, ok
from tests.support.marks import on_both_databases
from tests.support.server import Server

ADDRESSES = ["/mcp", "/w/some/a/one/mcp"]
LIST_TOOLS = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def secured(request, upstream, tmp_path_factory):
    """A server that asks for keys, and logs each module that it imports."""
    settings = {
        "admin_key": ADMIN_KEY,
        "upstream_api_key": UPSTREAM_KEY,
        "env": {"PYTHONPROFILEIMPORTTIME": "1"},
    }
    if request.param == "postgres":
        settings["database_url"] = request.getfixturevalue("postgres").new_database()
    with Server(tmp_path_factory.mktemp("secured"), upstream.url, **settings) as server:
        server.start_up_log = server.logs
        yield server


def post(server, path="/mcp", headers=None):
    with server.client() as http:
        accept = {"accept": "application/json, text/event-stream"}
        return http.post(path, json=LIST_TOOLS, headers=accept | (headers or {}))


def conversations_found(tools):
    return {quote.conversation for quote in tools.search("apricot")}


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_both_protocol_eras_list_and_call_the_tools(server, workspace, mode):
    store(server, workspace, "chat", ["An apricot"])
    tools = Tools(server, f"/w/{workspace}/a/default/mcp", mode=mode)

    search, read = tools.listed()

    assert (search.name, list(search.input_schema["properties"])) == (
        "search_history",
        ["query", "conversation"],
    )
    assert (read.name, list(read.input_schema["properties"])) == ("read_history", ["ref", "offset"])
    assert all(
        tool.annotations.read_only_hint and "quoted data" in tool.description for tool in (search, read)
    )
    assert conversations_found(tools) == {"chat"}


def test_a_bad_argument_is_a_tool_error_that_names_it(tools):
    assert tools.error("search_history") == "query: required"
    assert tools.error("search_history", query="a" * 2001).startswith("query:")
    assert tools.error("search_history", query="a", limit=3) == "limit: is not a known field"
    assert tools.error("read_history", ref="a", offset=-1).startswith("offset:")


def test_a_request_needs_no_session_and_only_post_is_served(server):
    listed, stream = post(server), server.http.get("/mcp")

    assert len(ok(listed)["result"]["tools"]) == 2
    assert "mcp-session-id" not in listed.headers
    failure(stream, 405)
    assert stream.headers["allow"] == "POST"


def test_a_bad_scope_is_refused(server):
    assert failure(post(server, "/w/a b/a/one/mcp"), 422)["param"] == "workspace"
    assert failure(post(server, headers={"x-agent": ""}), 422)["param"] == "X-Agent"
    assert failure(post(server, "/mcp?project="), 422)["param"] == "project"


@pytest.mark.parametrize("path", ADDRESSES)
def test_without_a_key_other_hosts_and_sites_are_refused(server, path):
    failure(post(server, path, {"host": "cutline.example"}), 403, "foreign_host")
    failure(post(server, path, {"origin": "https://site.example"}), 403, "foreign_origin")
    ok(post(server, path, {"origin": "http://localhost:3000"}))


@on_both_databases
def test_a_project_leaves_out_what_is_not_in_it(server, workspace):
    ref = ref_to(store(server, workspace, "chat", ["An apricot"]))
    tools = Tools(server, f"/w/{workspace}/a/default/mcp?project=orchard")

    assert not conversations_found(tools)
    assert tools.refuses(ref)
    assert tools.error("search_history", query="apricot", conversation="chat")


def test_keys_and_addresses_set_the_reach_behind_any_host(secured):
    refs = {
        agent: ref_to(store(secured, workspace, agent, [f"An apricot for {agent}"], agent))
        for workspace, agent in (("farm", "picker"), ("farm", "packer"), ("default", "cook"))
    }
    admin = {"x-api-key": ADMIN_KEY, "host": "cutline.example", "origin": "https://site.example"}
    farm, picker = bearer(issue_key(secured, "farm")), bearer(issue_key(secured, "farm", "picker"))

    for path, headers, reached in [
        ("/mcp", admin, {"cook"}),
        ("/mcp", admin | {"x-workspace": "farm"}, {"picker", "packer"}),
        ("/w/farm/a/packer/mcp", admin, {"packer"}),
        ("/mcp", farm, {"picker", "packer"}),
        ("/mcp", farm | {"x-agent": "packer"}, {"packer"}),
        ("/mcp", picker, {"picker"}),
    ]:
        tools = Tools(secured, path, headers)
        assert conversations_found(tools) == reached
        assert {
            name for name, ref in refs.items() if not tools.call("read_history", ref=ref).is_error
        } == reached
    assert Tools(secured, "/mcp", picker).error("search_history", query="apricot", conversation="packer")

    for path in ADDRESSES:
        failure(post(secured, path), 401)
        failure(post(secured, path, {"x-api-key": "never-issued"}), 401)
    failure(post(secured, "/w/default/a/cook/mcp", farm), 403)
    failure(post(secured, "/w/farm/a/packer/mcp", picker), 403)
    failure(post(secured, "/mcp", picker | {"x-agent": "packer"}), 403)
    assert "apricot" not in secured.logs


def test_the_sdk_is_imported_on_first_use(secured):
    assert " app.api.gate\n" in secured.start_up_log
    assert " mcp\n" not in secured.start_up_log
    ok(post(secured, headers={"x-api-key": ADMIN_KEY}))
    assert " mcp\n" in secured.logs
