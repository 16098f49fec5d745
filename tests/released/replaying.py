"""Making a release's recorded calls to today's code, and comparing the answers."""

import json
import shutil

import pytest

from tests.released.calls import answer_to, server_with_keys
from tests.released.comparing import without_additions, without_wording
from tests.released.postgres_copy import copy_to_postgres
from tests.released.stories import SUMMARIZER
from tests.support.upstream import Upstream


class Recording:
    def __init__(self, database, answers, revision):
        self.database, self.revision = database, revision
        self.steps = json.loads(answers.read_text())

    def checks(self, kind):
        """Run a test for the `name` of each check of this kind."""
        every = dict.fromkeys(step["check"] for step in self.steps)
        names = [check.partition(":")[2] for check in every if check.startswith(f"{kind}:")]
        return pytest.mark.parametrize("name", names)

    def body_of(self, path_end):
        [body] = [step["answer"]["body"] for step in self.steps if step["call"]["path"].endswith(path_end)]
        return body

    def replay(self, folder, postgres=None, **settings):
        """Return today's answer to each step. Some steps write, so all are made in order, on one copy."""
        copy = shutil.copy(self.database, folder / "cutline.db")
        url = f"sqlite:///{copy}"
        if postgres:
            copy_to_postgres(copy, url := postgres.new_database(), self.revision)
        with Upstream() as upstream:
            upstream.summarizer(name=SUMMARIZER)
            for name in {
                step["call"]["body"]["model"] for step in self.steps if "upstream" in step["answer"]
            }:
                upstream.model(name=name)
            with server_with_keys(folder, upstream, database_url=url, **settings) as server:
                return [answer_to(step["call"], server, upstream) for step in self.steps]

    def assert_as_released(self, check, answers):
        pairs = [pair for pair in zip(self.steps, answers, strict=True) if pair[0]["check"] == check]
        assert pairs
        for step, answer in pairs:
            released, call = step["answer"], step["call"]
            today = without_additions(answer, released)
            assert without_wording(today) == without_wording(released), f"{call['method']} {call['path']}"
