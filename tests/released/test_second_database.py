"""A database that the second release wrote still gives its answers, on SQLite and on PostgreSQL."""

import pytest

from tests.released.replaying import Recording
from tests.released.second_release import ANSWERS, DATABASE, PRICES

RECORDING = Recording(DATABASE, ANSWERS, "0007")
# What has changed on purpose since then: the default for coding agents, and the sentence about a digest.
for name in ("chapters", "chapters:scout"):
    RECORDING.body_of(f"/{name}/policy")["compact_at"]["value"] = 0.75
del RECORDING.body_of("/digest/context")["boundary"]["label"]


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def answers(request, tmp_path_factory):
    postgres = request.getfixturevalue("postgres") if request.param == "postgres" else None
    return RECORDING.replay(tmp_path_factory.mktemp("released"), postgres, prices=PRICES)


@RECORDING.checks("stored")
def test_a_conversation_reads_and_costs_the_same(answers, name):
    RECORDING.assert_as_released(f"stored:{name}", answers)


@RECORDING.checks("next-request")
def test_a_resent_history_gives_the_same_upstream_request_and_charge(answers, name):
    RECORDING.assert_as_released(f"next-request:{name}", answers)


@pytest.mark.parametrize("check", ["lists", "reports", "search", "keys", "undo"])
def test_the_other_answers_are_the_same(answers, check):
    RECORDING.assert_as_released(check, answers)
