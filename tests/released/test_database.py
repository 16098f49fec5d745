"""A database that the release wrote still gives the release's answers, on SQLite and on PostgreSQL."""

import json
import shutil

import pytest

from tests.released.calls import ANSWERS, DATABASE, answer_to, server_with_keys
from tests.released.comparing import without_additions, without_wording
from tests.released.postgres_copy import copy_to_postgres
from tests.released.stories import SUMMARIZER
from tests.support.upstream import Upstream

STEPS = json.loads(ANSWERS.read_text())
CHECKS = list(dict.fromkeys(step["check"] for step in STEPS))
MODELS = {step["call"]["body"]["model"] for step in STEPS if "upstream" in step["answer"]}


def checks(kind):
    names = [check.partition(":")[2] for check in CHECKS if check.startswith(f"{kind}:")]
    return pytest.mark.parametrize("name", names)


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def answers(request, tmp_path_factory):
    """Today's answer to each step. Some steps write, so all are made here, in order, on one copy."""
    folder = tmp_path_factory.mktemp("released")
    copy = shutil.copy(DATABASE, folder / "cutline.db")
    url = f"sqlite:///{copy}"
    if request.param == "postgres":
        url = request.getfixturevalue("postgres").new_database()
        copy_to_postgres(copy, url)
    with Upstream() as upstream:
        upstream.summarizer(name=SUMMARIZER)
        for name in MODELS:
            upstream.model(name=name)
        with server_with_keys(folder, upstream, database_url=url) as server:
            return [answer_to(step["call"], server, upstream) for step in STEPS]


def assert_as_released(check, answers):
    pairs = [pair for pair in zip(STEPS, answers, strict=True) if pair[0]["check"] == check]
    assert pairs
    for step, answer in pairs:
        released, call = step["answer"], step["call"]
        today = without_additions(answer, released)
        assert without_wording(today) == without_wording(released), f"{call['method']} {call['path']}"


@checks("stored")
def test_a_conversation_reads_the_same(answers, name):
    assert_as_released(f"stored:{name}", answers)


@checks("next-request")
def test_a_resent_history_gives_the_same_upstream_request_and_no_new_branch(answers, name):
    assert_as_released(f"next-request:{name}", answers)


@checks("undo")
def test_a_stored_cut_can_be_undone(answers, name):
    assert_as_released(f"undo:{name}", answers)


@checks("new-policy")
def test_a_stored_token_cut_gives_way_to_a_changed_policy(answers, name):
    assert_as_released(f"new-policy:{name}", answers)


def test_the_lists_are_the_same(answers):
    assert_as_released("lists", answers)


def test_the_wider_policies_are_the_same(answers):
    assert_as_released("policies", answers)


def test_a_search_finds_the_same(answers):
    assert_as_released("search", answers)


def test_each_key_reaches_what_it_did(answers):
    assert_as_released("keys", answers)


def test_a_new_conversation_can_be_stored_and_compacted(answers):
    assert_as_released("new-rows", answers)
