"""What one scope has stored or learned stays out of another's reach."""

import pytest

from tests.operation.keys import bearer, issue_key
from tests.support.checks import failure, ok
from tests.support.environment import unique
from tests.support.marks import on_both_databases
from tests.support.replies import Error
from tests.window.histories import QUESTION, WINDOW, preload


def uses(response_id, item_id, model):
    """Every way to name a response or an item: a method, a path and a body."""
    following = {"model": model, "input": "Repeat that", "previous_response_id": response_id}
    referring = {"model": model, "input": [{"type": "item_reference", "id": item_id}]}
    return [
        *(("POST", f"/v1/responses{path}", following) for path in ("", "/compact", "/input_tokens")),
        *(("POST", "/v1/responses", body | {"background": True}) for body in (following, referring)),
        ("POST", "/v1/responses", referring),
        ("POST", "/openai/responses", following),
        ("GET", f"/v1/responses/{response_id}", None),
        ("GET", f"/v1/responses/{response_id}/input_items", None),
        ("POST", f"/v1/responses/{response_id}/cancel", None),
        ("DELETE", f"/v1/responses/{response_id}", None),
    ]


@on_both_databases
def test_another_scopes_ids_get_404_and_go_nowhere(secured, converse, upstream, workspace):
    owner = converse("responses", server=secured, agent="owner")
    response = owner.say().response.json()
    named = uses(response["id"], response["output"][0]["id"], owner.model.name)

    def calls_upstream(key):
        before = len(upstream.requests)
        answers = [
            secured.http.request(method, path, json=body, headers=bearer(key)) for method, path, body in named
        ]
        return answers, [sent for sent in upstream.requests[before:] if "responses" in sent.path]

    for stranger in (issue_key(secured, unique("other")), issue_key(secured, workspace, "other")):
        answers, reached = calls_upstream(stranger)
        assert {failure(answer, 404)["code"] for answer in answers} == {
            "response_not_found",
            "item_not_found",
        }
        assert reached == []
    assert len(calls_upstream(issue_key(secured, workspace, "owner"))[1]) == len(named)


def test_storing_an_item_under_anothers_id_does_not_make_it_ones_own(secured, converse):
    owner = converse("responses", server=secured)
    item_id = owner.say().reply[0]["id"]
    stranger = converse("responses", server=secured, workspace=unique("other"))
    stranger.send([{"type": "message", "role": "user", "id": item_id, "content": "Mine"}])
    stranger.transcript, stranger.body = [], {"background": True}

    failure(stranger.post([{"type": "item_reference", "id": item_id}]), 404, "item_not_found")


@on_both_databases
@pytest.mark.parametrize("agent", [None, "teacher"], ids=["workspace key", "agent key"])
def test_a_learned_window_holds_only_for_the_scope_of_the_key(secured, converse, upstream, workspace, agent):
    model = upstream.model()
    teacher = converse(
        server=secured, model=model, agent="teacher", headers=bearer(issue_key(secured, workspace, agent))
    )
    preload(teacher, [QUESTION] * 30)
    model.script(Error(400, f"This model's maximum context length is {WINDOW} tokens."))
    teacher.say()
    neighbour = converse(server=secured, model=model, agent="neighbour", id="neighbour")
    stranger = converse(server=secured, model=model, workspace=unique("other"), agent="teacher")
    for chat in (neighbour, stranger):
        ok(chat.post())

    windows = [chat.usage()["context_window"] for chat in (teacher, neighbour, stranger)]

    assert windows == [WINDOW, None if agent else WINDOW, None]
