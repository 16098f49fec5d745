"""The policy cascade: default, global, workspace, agent, conversation, field by field."""

import pytest

from tests.support.checks import failure, ok
from tests.support.marks import on_both_databases

DEFAULTS = {
    "auto_compact": True,
    "keep_turns": None,
    "step_turns": 1,
    "strategy": "drop",
    "opening_turns": 1,
    "summarizer_model": None,
    "summary_tokens": 1024,
    "context_window": None,
    "compact_at": 0.8,
    "compact_to": 0.4,
    "keep_tool_results": 5,
    "recall_tokens": 0,
    "digest": None,
    "digest_tokens": None,
    "keep_tools": ["skill", "load_skill", "use_skill", "activate_skill", "read_skill", "get_skill"],
    "compact_at_tokens": None,
    "retention_days": None,
    "keep_latest_tools": [
        *("todowrite", "todo_write", "write_todos", "update_todos", "update_todo_list", "manage_todo_list"),
        *("update_plan", "create_plan", "exitplanmode", "exit_plan_mode"),
    ],
}


def field(value, source, inherited):
    return {"value": value, "source": source, "inherited": inherited}


def test_the_built_in_defaults(server):
    policy = ok(server.http.get("/api/v1/policy"))

    assert policy.pop("summary_prompt")["value"]
    assert policy == {name: field(value, "default", True) for name, value in DEFAULTS.items()}


def test_a_policy_that_has_served_requests_shows_only_its_fields(converse):
    chat = converse()
    chat.talk(2)

    assert set(chat.get("/policy")) == {*DEFAULTS, "summary_prompt"}


@on_both_databases
def test_each_layer_overrides_those_above_it_until_it_is_reset(converse, start_server):
    chat = converse(server=start_server(), agent="support")
    http = chat.server.http
    chat.talk(6)
    layers = [
        ("global", "/api/v1/policy", 4),
        ("workspace", f"{chat.workspace_path}/policy", 3),
        ("agent", f"{chat.workspace_path}/agents/support/policy", 2),
        ("conversation", f"{chat.path}/policy", 1),
    ]

    def assert_in_force(source, value):
        assert chat.get("/policy")["keep_turns"] == field(value, source, source != "conversation")
        assert len(chat.say().sent.turns) == value + 1

    for source, path, value in layers:
        assert ok(http.patch(path, json={"keep_turns": value}))["keep_turns"] == field(value, source, False)
        assert_in_force(source, value)

    while len(layers) > 1:
        _, path, _ = layers.pop()
        source, _, value = layers[-1]
        assert ok(http.delete(f"{path}/keep_turns"))["keep_turns"] == field(value, source, True)
        assert_in_force(source, value)
    assert ok(http.delete("/api/v1/policy/keep_turns"))["keep_turns"] == field(None, "default", True)


@on_both_databases
def test_fields_are_inherited_one_by_one_and_null_is_a_value(converse):
    chat = converse()
    chat.policy(keep_turns=1)
    chat.policy(strategy="keep_opening")
    chat.talk(3)

    policy = ok(chat.rest("PATCH", "/policy", {"keep_turns": None}))

    assert policy["keep_turns"] == field(None, "conversation", False)
    assert policy["strategy"] == field("keep_opening", "workspace", True)
    assert policy["step_turns"] == field(1, "default", True)
    assert chat.say().sent.turns == [1, 2, 3, 4]


def test_a_policy_reaches_no_other_scope(converse, workspace):
    strict = converse(id="strict", agent="one")
    strict.say()
    ok(strict.rest("PATCH", "/policy", {"keep_turns": 0}))
    ok(strict.server.http.patch(f"{strict.workspace_path}/agents/two/policy", json={"keep_turns": 0}))

    for other in [converse(agent="one"), converse(id="strict", agent="two", workspace=f"{workspace}-2")]:
        assert other.talk(2).sent.turns == [1, 2]


def test_each_request_follows_its_own_agent_and_rest_follows_the_latest(converse, api):
    chat = converse(api, agent="patient")
    ok(chat.server.http.patch(f"{chat.workspace_path}/agents/terse/policy", json={"keep_turns": 1}))
    chat.talk(3)

    chat.agent = "terse"
    assert chat.say().sent.turns == [3, 4]
    assert (chat.get()["agent"], chat.context().turns) == ("terse", [4])

    chat.agent = "patient"
    assert chat.say().sent.turns == [1, 2, 3, 4, 5]
    assert chat.get("/policy")["keep_turns"]["source"] == "default"


def test_compact_to_is_held_below_compact_at_where_layers_disagree(converse):
    chat = converse()
    chat.say()
    ok(chat.rest("PATCH", "/policy", {"compact_to": 0.7}))

    chat.policy(compact_at=0.5)

    policy = chat.get("/policy")
    assert 0 < policy["compact_to"]["value"] < policy["compact_at"]["value"] == 0.5


BAD_VALUES = {
    "keep_turn": [4],
    "auto_compact": ["yes", 1, None],
    "keep_turns": [-1, 1.5, "4", True, [4]],
    "step_turns": [0, None],
    "strategy": ["forget", None, 7],
    "opening_turns": [-1, None],
    "summarizer_model": [7, ""],
    "summary_prompt": [7, ""],
    "summary_tokens": [0, None],
    "context_window": [0, -5, "8k"],
    "compact_at": [0, 1.5, None, "0.8"],
    "compact_to": [-0.1, 1.5],
    "keep_tool_results": [-1],
    "recall_tokens": [-1, None],
}


@pytest.mark.parametrize("name", BAD_VALUES)
def test_a_bad_field_is_named_and_nothing_is_set(converse, name):
    chat = converse()
    chat.say()
    before = chat.get("/policy")

    for value in BAD_VALUES[name]:
        response = chat.rest("PATCH", "/policy", {"opening_turns": 3} | {name: value})
        assert failure(response, 422)["param"] == name

    assert chat.get("/policy") == before


def test_shares_that_contradict_each_other_in_one_request_are_refused(converse):
    chat = converse()
    chat.say()

    error = failure(chat.rest("PATCH", "/policy", {"compact_at": 0.5, "compact_to": 0.6}), 422)

    assert error["param"] in ("compact_at", "compact_to")


def test_resetting_an_unknown_field_is_refused_and_an_inherited_one_changes_nothing(converse):
    chat = converse()
    chat.policy(keep_turns=2)
    chat.say()

    assert "keep_turn" in str(failure(chat.rest("DELETE", "/policy/keep_turn"), 422))
    assert ok(chat.rest("DELETE", "/policy/keep_turns"))["keep_turns"] == field(2, "workspace", True)


@on_both_databases
def test_a_huge_number_is_refused_or_works(converse):
    chat = converse()
    chat.say()
    for name in ["keep_turns", "step_turns", "context_window", "summary_tokens", "keep_tool_results"]:
        assert chat.rest("PATCH", "/policy", {name: 10**30}).status_code in (200, 422)

    assert chat.say().sent.turns == [1, 2]
    assert chat.usage()["state"] == "measured"
