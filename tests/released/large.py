"""Large databases in a released format."""

import json
import shutil
import sqlite3
from contextlib import closing
from itertools import cycle

from tests.released.calls import server_with_keys
from tests.released.program import options_to_run
from tests.released.second_release import PRICES
from tests.released.stories import ROUND, SUMMARIZER, TREES, WORKSPACE
from tests.support.checks import ok
from tests.support.conversation import Conversation
from tests.support.replies import Call
from tests.support.upstream import Upstream
from tests.support.wire import WIRES

_KEYS_APART = 1000
_LONG_HISTORY = 5000


def multiply(released, path, messages):
    """Copy a released SQLite file, and repeat its conversations until it holds this many messages."""
    shutil.copy(released, path)
    with closing(sqlite3.connect(path)) as database, database:
        tables = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        columns = {it: [row[1] for row in database.execute(f"PRAGMA table_info({it})")] for it in tables}
        owned = [it for it in tables if "conversation" in columns[it] and it != "kept_responses"]
        for table in ("conversations", *owned):
            database.execute(f"CREATE TEMP TABLE first_{table} AS SELECT * FROM {table}")
        [(each,)] = database.execute("SELECT count(*) FROM messages")
        for copy in range(1, -(-messages // each)):
            for table in ("conversations", *owned):
                values = ", ".join(_copied(table, column, copy) for column in columns[table])
                database.execute(f"INSERT INTO {table} SELECT {values} FROM first_{table}")
        if "backlog" in tables:
            _leave_unindexed(database)
        database.execute("INSERT INTO message_search (message_search) VALUES ('rebuild')")


def _copied(table, column, copy):
    shift = copy * _KEYS_APART
    if column in ("pk", "conversation", "compaction"):
        return f"{column} + {shift}"
    if column == "terms":
        return f"'§' || (conversation + {shift}) || substr(terms, instr(terms, ' '))"
    return f"id || '-{copy}'" if (table, column) == ("conversations", "id") else f'"{column}"'


def _leave_unindexed(database):
    """Put every other copy in the state in which format 0007 stored a long history."""
    waiting = f"conversation / {_KEYS_APART} % 2"
    database.execute(f"UPDATE messages SET terms = '§' || conversation || ' ' WHERE {waiting}")
    database.execute(
        f"INSERT INTO backlog SELECT conversation, 0, max(position) + 1 FROM messages WHERE {waiting} "
        "GROUP BY conversation"
    )


def write_with(program, folder, url, messages):
    """Have a release store this many messages: short chats in each API, and at last one long history."""
    options = options_to_run(program) | {"database_url": url, "prices": PRICES}
    with Upstream() as upstream, server_with_keys(folder, upstream, **options) as server:
        upstream.summarizer(name=SUMMARIZER)
        policy = {"strategy": "summarize", "summarizer_model": SUMMARIZER}
        ok(server.http.patch(f"/api/v1/workspaces/{WORKSPACE}/policy", json=policy))
        stored = 0
        for number, api in enumerate(cycle(WIRES)):
            model = upstream.model(name=f"model-{api}")
            chat = Conversation(server, model, api, workspace=WORKSPACE, id=f"chat-{number}")
            is_last = stored >= messages - _LONG_HISTORY
            _resume(chat, _LONG_HISTORY if is_last else 30)
            if is_last:
                # The server is now killed, so what it indexes after a reply is left undone.
                return
            chat.talk(8, f"How is the {TREES[number % len(TREES)]} doing? {ROUND}")
            if number % 10 == 0:
                chat.compact(keep_turns=2)
            stored += len(chat.transcript)
            upstream.requests.clear()


def _resume(chat, messages):
    """Send a history that the server has not seen. It opens with a call whose arguments hold escapes."""
    note = Call("write_note", {"text": "first row\nsecond row", "place": "Zürich"})
    chat.say("Write that down", calls=[note])
    for turn in range(messages // 2):
        chat.transcript += [
            chat.wire.user(f"What is in row {turn} of {chat.id}? {ROUND}"),
            {"role": "assistant", "content": json.dumps({"row": turn, "tree": TREES[turn % len(TREES)]})},
        ]
    chat.say()
