"""Fill in the ids of known_ids.json. Run it against the release (commit 143b298), never later code:

    python -m tests.released.write_ids /path/to/release/.venv/bin/cutline

To cover another kind of message, add a row without an `id` first.
"""

import json
import tempfile
from pathlib import Path

from tests.released.known_ids import TABLE, imported_id, rows
from tests.released.program import released_program
from tests.support.server import Server
from tests.support.upstream import Upstream


def main():
    program = released_program(__doc__)
    with (
        Upstream() as upstream,
        tempfile.TemporaryDirectory() as scratch,
        Server(Path(scratch), upstream.url, **program) as server,
    ):
        filled = [row | {"id": imported_id(server, row)} for row in rows()]
    TABLE.write_text("[\n" + ",\n".join(json.dumps(row) for row in filled) + "\n]\n")


if __name__ == "__main__":
    main()
