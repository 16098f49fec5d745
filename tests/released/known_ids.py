"""The table of known message ids, and how a server is asked for one.

A row has a `name`, an `api`, a `message`, and the `id` that the release gives that message when it follows
the messages in `after`. `after` holds one message or none.
"""

import json
from pathlib import Path

from tests.support.checks import ok
from tests.support.environment import unique

TABLE = Path(__file__).with_name("known_ids.json")


def rows():
    return json.loads(TABLE.read_text())


def imported_id(server, row):
    path = f"/api/v1/workspaces/{unique('workspace')}/conversations/known"
    body = json.dumps({"api": row["api"], "messages": [*row["after"], row["message"]]})
    return ok(server.http.put(path, content=body))["last_message_id"]
