"""Workspaces and agents are walls: through REST, and through the proxy."""

import pytest

from tests.operation.keys import bearer, issue_key
from tests.support.checks import failure, ok
from tests.support.environment import unique
from tests.support.marks import full_or_append, on_both_databases


@pytest.fixture
def keyed(secured, converse, workspace):
    """Open a conversation with a new key for its scope."""

    def open_conversation(api="chat", *, workspace=workspace, agent=None, **options):
        headers = bearer(issue_key(secured, workspace, agent))
        return converse(api, server=secured, workspace=workspace, agent=agent, headers=headers, **options)

    return open_conversation


@on_both_databases
@pytest.mark.parametrize("id", [None, "same-id"])
def test_two_workspaces_with_the_same_messages_stay_apart(keyed, upstream, summarizer, id):
    model = upstream.model()
    ours, theirs = (keyed(workspace=unique("workspace"), id=id, model=model) for _ in range(2))
    for chat in (ours, theirs):
        chat.summarize_with(summarizer)
        chat.talk(2)

    ours.compact()
    assert ours.say("Ours alone").sent.summarized == [1, 2]
    sent = theirs.say().sent

    assert (sent.summarized, sent.turns) == ([], [1, 2, 3])
    assert "Ours alone" not in str(theirs.get("/export"))
    failure(theirs.rest("POST", "/undo"), 409, "nothing_to_undo")
    for method, route in [("GET", "/messages"), ("POST", "/compact"), ("POST", "/undo")]:
        failure(ours.server.http.request(method, ours.path + route, headers=theirs.headers), 403)
    ok(theirs.rest("DELETE"), 204)
    assert ours.context().summarized == [1, 2]
    assert len(ours.stored()) == 6


@on_both_databases
@full_or_append
def test_an_agent_cannot_join_another_agents_conversation_by_its_id(keyed, history):
    owner, other = keyed(agent="sales"), keyed(agent="support", history=history)
    owner.say("Private")
    before = owner.get("/export")

    failure(other.post(), 403)

    assert not other.model.requests
    assert owner.get("/export") == before


@on_both_databases
def test_an_agent_that_repeats_a_history_with_no_id_gets_neither_its_conversation_nor_its_summary(
    keyed, summarizer
):
    owner, other = keyed(agent="sales", id=None), keyed(agent="support", id=None)
    owner.summarize_with(summarizer)
    owner.talk(2)
    owner.compact()
    other.transcript, other.turn = list(owner.transcript), owner.turn

    sent = other.say().sent

    assert other.id != owner.id
    assert (sent.summarized, sent.turns) == ([], [1, 2, 3])
    assert len(owner.stored()) == 4


@on_both_databases
@pytest.mark.parametrize("scope", ["agent", "workspace"])
@pytest.mark.parametrize("link", ["previous_response_id", "item_reference"])
def test_a_response_of_another_scope_is_not_expanded(keyed, scope, link):
    owner = keyed("responses", agent="sales", id=None)
    other = keyed("responses", id=None, **{"agent": "sales", scope: unique("other")})
    response = owner.say("Private", reply="Private too").response.json()
    if link == "item_reference":
        other.transcript = [{"type": link, "id": response["output"][0]["id"]}]
        other.transcript.insert(0, other.wire.user("Hello"))
    else:
        other.body = {link: response["id"]}

    reply = other.post()

    assert reply.status_code == 404
    assert "Private" not in str([request.body for request in other.model.requests])
    assert len(owner.stored()) == 2
    owner.transcript, owner.body = other.transcript, other.body
    assert "Private" in owner.say().sent.text


@on_both_databases
def test_an_agent_lists_and_searches_only_its_own(keyed):
    chats = {name: keyed(agent=name, id=name) for name in ["sales", "support"]}
    for chat in chats.values():
        chat.say("About zeppelins")
    chat = chats["support"]

    def get(route, **params):
        return chat.server.http.get(chat.workspace_path + route, params=params, headers=chat.headers)

    assert [row["id"] for row in ok(get("/conversations"))["data"]] == ["support"]
    assert [row["id"] for row in ok(get("/conversations", q="zeppelins"))["data"]] == ["support"]
    assert [row["name"] for row in ok(get("/agents"))["data"]] == ["support"]
    failure(get("/conversations", agent="sales"), 403)


def test_an_agent_imports_only_for_itself(keyed):
    chat = keyed(agent="support")
    messages = [chat.question()]
    failure(chat.rest("PUT", body={"agent": "sales", "messages": messages}), 403)
    assert ok(chat.rest("PUT", body={"messages": messages}), 201)["agent"] == "support"


def test_an_agent_sets_its_own_policies_but_not_the_workspaces(keyed):
    chat = keyed(agent="support")
    chat.say()

    def patch(path):
        return chat.server.http.patch(f"{path}/policy", json={"keep_turns": 1}, headers=chat.headers)

    failure(patch(chat.workspace_path), 403)
    assert chat.get("/policy")["keep_turns"]["source"] == "default"
    ok(patch(f"{chat.workspace_path}/agents/support"))
    ok(patch(chat.path))


def test_a_workspace_key_reaches_all_its_agents_but_manages_no_keys(keyed):
    owner, application = keyed(agent="sales"), keyed()
    owner.say()
    http, path = owner.server.http, owner.workspace_path

    assert application.stored() == owner.stored()
    ok(http.patch(f"{path}/policy", json={"keep_turns": 1}, headers=application.headers))
    failure(http.post(f"{path}/keys", json={}, headers=application.headers), 403)
    failure(http.get(f"{path}/keys", headers=application.headers), 403)
