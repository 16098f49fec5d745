"""Write format-0001.db and answers.json. Run it against the release (commit 143b298), never later code:

    python -m tests.released.write_database /path/to/release/.venv/bin/cutline

The two files belong together, and show what users already have on disk. When a test of them fails, mend the
code and leave the files alone.
"""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from tests.operation.keys import issue_key
from tests.released import visit
from tests.released.calls import ANSWERS, DATABASE, answer_to, server_with_keys
from tests.released.program import released_program
from tests.released.stories import AGENT, SUMMARIZER, WORKSPACE, Stories
from tests.support.upstream import Upstream


def main():
    write(DATABASE, ANSWERS, _tell, **released_program(__doc__))


def write(database, answers, tell, **options):
    """Have `tell` fill a database and give the steps, then record the answer to each on a copy."""
    with Upstream() as upstream, tempfile.TemporaryDirectory() as scratch:
        upstream.summarizer(name=SUMMARIZER)
        writing, reading = Path(scratch, "writing"), Path(scratch, "reading")
        writing.mkdir()
        reading.mkdir()
        with server_with_keys(writing, upstream, **options) as server:
            steps = list(tell(server, upstream))
            server.stop()
        _compact(writing / "cutline.db", database)
        # A model reports cached tokens by its last request, and will have had none when the tests replay.
        for model in upstream.models.values():
            model.requests.clear()
        shutil.copy(database, reading / "cutline.db")
        with server_with_keys(reading, upstream, **options) as server:
            recorded = [_record(step, server, upstream) for step in steps]
    answers.write_text("[\n" + ",\n".join(json.dumps(step) for step in recorded) + "\n]\n")


def _tell(server, upstream):
    clients = Stories(server, upstream).tell_all()
    keys = [issue_key(server, WORKSPACE, agent)["key"] for agent in (None, AGENT)]
    return visit.steps(clients, keys)


def _compact(source, target):
    """Copy the database as one small file, with no write-ahead log."""
    target.unlink(missing_ok=True)
    with closing(sqlite3.connect(source)) as connection:
        connection.execute("VACUUM INTO ?", [str(target)])


def _record(step, server, upstream):
    answer = answer_to(step["call"], server, upstream)
    assert answer["status"] < 300 or step["check"] == "keys", (step, answer)
    if "only" in step:
        answer["body"] = {name: answer["body"][name] for name in step["only"]}
    if answer["status"] >= 400:
        answer["body"] = {"error": {"code": answer["body"]["error"]["code"]}}
    if step["check"].startswith("new-policy") and step["call"]["method"] == "GET":
        # If a new plan kept the cut, this conversation could not show that a fingerprint has changed.
        assert answer["body"]["boundary"] is None, (step, answer)
    return {"check": step["check"], "call": step["call"], "answer": answer}


if __name__ == "__main__":
    main()
