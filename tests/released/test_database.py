"""A database that the first release wrote still gives its answers, on SQLite and on PostgreSQL."""

import pytest

from tests.released.calls import ANSWERS, DATABASE
from tests.released.replaying import Recording

RECORDING = Recording(DATABASE, ANSWERS, "0001")
checks, assert_as_released = RECORDING.checks, RECORDING.assert_as_released


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def answers(request, tmp_path_factory):
    postgres = request.getfixturevalue("postgres") if request.param == "postgres" else None
    return RECORDING.replay(tmp_path_factory.mktemp("released"), postgres)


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
