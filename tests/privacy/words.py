"""Looking for words wherever a server could still show or hold them."""

import re
import secrets
import sqlite3
from contextlib import closing

from tests.support.checks import ok
from tests.support.environment import unique

READ_ROUTES = (
    *("", "/export", "/context", "/messages?chapters=all&limit=1000", "/side_requests", "/compactions"),
    *("/instructions", "/policy", "/exchanges", "/status", "/cost"),
)


def secret():
    """Make a word that the search index holds as it is."""
    return f"zq{secrets.token_hex(10)}7"


def backup(server, postgres=None):
    """Return a backup's bytes. PostgreSQL's hexadecimal values are decoded."""
    url = server.settings["database_url"]
    if url.startswith("postgres"):
        dump = postgres.dump(url)
        dump = dump if isinstance(dump, bytes) else dump.encode()
        return re.sub(rb"\\\\x((?:[0-9a-f]{2})+)", lambda found: bytes.fromhex(found[1].decode()), dump)
    copy = server.folder / unique("backup")
    with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
        connection.execute("VACUUM INTO ?", [str(copy)])
    return copy.read_bytes()


def listed(chat, **filters):
    return ok(chat.server.http.get(f"{chat.workspace_path}/conversations", params={"limit": 1000} | filters))[
        "data"
    ]


def shown(chat):
    """Return all that REST shows of a workspace's conversations."""
    rows = listed(chat)
    paths = [
        f"{chat.workspace_path}/conversations/{row['id']}{route}" for row in rows for route in READ_ROUTES
    ]
    return repr([rows, *(ok(chat.server.http.get(path)) for path in paths)])
