"""Log lines say who did what, and metrics who spent what."""

import json

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.operation.keys import bearer, issue_key
from tests.support.checks import ok
from tests.support.environment import eventually
from tests.support.replies import Error, Say, Tokens


def lines(server, **fields):
    logged = [
        json.loads(line) for line in server.logs.splitlines() if line.startswith("{") and line.endswith("}")
    ]
    return [line for line in logged if line.items() >= fields.items()]


def test_each_change_is_audited_with_its_key(secured, converse, workspace):
    key = issue_key(secured, workspace)
    chat = converse(server=secured, agent="support", headers=bearer(key), body={"user": "u1"})
    chat.talk(2)
    ok(chat.rest("POST", "/compact", {"dry_run": True}))
    assert chat.rest("POST", "/undo", {}).status_code == 409
    ok(chat.rest("PATCH", "/policy", {"keep_turns": 5}))
    ok(chat.rest("POST", "/redact", {"text": "Question"}))
    ok(secured.http.delete(f"{chat.workspace_path}/users/u1", headers=bearer(key)))
    ok(secured.http.delete(f"{chat.workspace_path}/keys/{key['id']}"))

    eventually(lambda: lines(secured, action="revoke_key", workspace=workspace), "the last line")
    made, policy, redaction, erasure, revoked = lines(secured, event="audit", workspace=workspace)
    for line, action in ((made, "create_key"), (revoked, "revoke_key")):
        assert (line["action"], line["key_id"], line["target_key_id"]) == (action, "admin", key["id"])
    assert (policy["action"], policy["fields"]) == ("update_conversation_policy", ["keep_turns"])
    assert (redaction["action"], redaction["conversation"], redaction["count"]) == ("redact_text", chat.id, 3)
    assert (erasure["action"], erasure["key_id"], erasure["count"]) == ("erase_user", key["id"], 1)


def test_a_failed_request_and_a_failed_summary_name_their_owner(secured, converse, workspace, summarizer):
    key = issue_key(secured, workspace)
    chat = converse(server=secured, agent="support", headers=bearer(key))
    chat.summarize_with(summarizer)
    chat.say()
    chat.model.default = summarizer.default = Error()
    chat.post()
    chat.compact()

    owner = {"key_id": key["id"], "workspace": workspace, "agent": "support", "conversation": chat.id}
    eventually(
        lambda: lines(secured, event="request", status=500, model=chat.model.name, **owner), "the line"
    )
    assert lines(secured, event="summary failed", model=summarizer.name, **owner)


def samples(server, name):
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    return [each for family in families for each in family.samples if each.name == name]


def test_spending_is_counted_by_workspace_and_model_within_bounds(start_server, converse, upstream):
    server = start_server(prices={"*": {"input": 1, "output": 2}})
    reply = Say("Answer", usage=Tokens(1000, 500))
    first = converse(server=server, model=upstream.model(default=reply))
    first.talk(2)
    for number in range(130):
        converse(server=server, workspace=f"team-{number}", model=upstream.model(default=reply)).say()

    usd = {
        (it.labels["workspace"], it.labels["model"]): it.value
        for it in samples(server, "cutline_cost_usd_total")
    }
    assert usd[first.workspace, first.model.name] == pytest.approx(0.004)
    assert sum(usd.values()) == pytest.approx(132 * 0.002)
    assert [len({labels[at] for labels in usd}) for at in (0, 1)] == [101, 51]
    prompts = [
        it.value for it in samples(server, "cutline_billed_tokens_total") if it.labels["kind"] == "prompt"
    ]
    assert sum(prompts) == 132_000
    assert [it.value for it in samples(server, "cutline_upstream_first_byte_seconds_count")] == [132]
