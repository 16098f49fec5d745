"""Behind PgBouncer in transaction mode, each transaction may meet another server process."""

import os
import shutil
import socket
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.checks import ok
from tests.support.environment import LOOPBACK, eventually, free_port, require

CONFIGURATION = """
[databases]
* = host={host} port={target}
[pgbouncer]
listen_addr = {host}
listen_port = {port}
unix_socket_dir =
auth_type = trust
auth_file = users
pool_mode = transaction
default_pool_size = 2
"""


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


@pytest.fixture
def pooled_url(postgres):
    program = require(shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin"), "PgBouncer")
    # PgBouncer refuses to run as root, and its user cannot enter pytest's folders.
    with tempfile.TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        folder.chmod(0o755)
        (folder / "users").write_text('"cutline" ""\n')
        (folder / "ini").write_text(CONFIGURATION.format(host=LOOPBACK, target=postgres.port, port=port))
        user = "postgres" if os.geteuid() == 0 else None
        with subprocess.Popen([program, "--quiet", "ini"], cwd=folder, user=user) as pooler:
            try:
                eventually(lambda: is_listening(port), "PgBouncer to listen")
                yield postgres.new_database().replace(f":{postgres.port}/", f":{port}/")
            finally:
                pooler.kill()


def test_chats_summaries_search_and_deletes_work_with_no_setting(
    start_server, pooled_url, converse, summarizer
):
    server = start_server(database_url=pooled_url)
    chats = [converse(server=server, id=f"chat-{number}", history="append") for number in range(8)]
    chats[0].summarize_with(summarizer, recall_tokens=100)

    def use(chat):
        chat.talk(3, "About pears")
        assert chat.compact(keep_turns=1)["status"] == "done"
        assert chat.say("About pears").sent.summarized == [1, 2]
        assert len(chat.messages(q="pears")) == 4
        ok(chat.rest("DELETE"))

    with ThreadPoolExecutor(len(chats)) as pool:
        list(pool.map(use, chats))

    assert '"level":"error"' not in server.logs
