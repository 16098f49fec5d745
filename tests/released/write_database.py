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
    program = released_program(__doc__)
    with Upstream() as upstream, tempfile.TemporaryDirectory() as scratch:
        upstream.summarizer(name=SUMMARIZER)
        writing, reading = Path(scratch, "writing"), Path(scratch, "reading")
        writing.mkdir()
        reading.mkdir()
        with server_with_keys(writing, upstream, **program) as server:
            clients = Stories(server, upstream).tell_all()
            keys = [issue_key(server, WORKSPACE, agent)["key"] for agent in (None, AGENT)]
            steps = list(visit.steps(clients, keys))
            server.stop()
        _compact(writing / "cutline.db")
        shutil.copy(DATABASE, reading / "cutline.db")
        with server_with_keys(reading, upstream, **program) as server:
            recorded = [_record(step, server, upstream) for step in steps]
    ANSWERS.write_text("[\n" + ",\n".join(json.dumps(step) for step in recorded) + "\n]\n")


def _compact(source):
    """Copy the database as one small file, with no write-ahead log."""
    DATABASE.unlink(missing_ok=True)
    with closing(sqlite3.connect(source)) as connection:
        connection.execute("VACUUM INTO ?", [str(DATABASE)])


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
