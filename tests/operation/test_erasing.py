"""What is deleted stays deleted: no request under way brings it back, and no later backup holds its words."""

import secrets
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from sqlalchemy import func, select

from app.store import erasures
from app.store.tables.history import conversations, messages
from tests.operation.rows import execute
from tests.support.checks import failure, ok
from tests.support.environment import eventually
from tests.support.marks import on_both_databases
from tests.support.replies import Error, Gate
from tests.support.transcript import summary_of
from tests.window.histories import QUESTION, preload


def deleted_during(chat, gate):
    """Delete a conversation while its next request is held at a gate, and give that request's response."""
    with ThreadPoolExecutor() as pool:
        call = pool.submit(chat.post)
        gate.wait()
        ok(chat.rest("DELETE"))
        gate.release()
    return call.result()


def test_a_request_that_is_retried_after_a_delete_is_refused(converse):
    chat = converse()
    chat.talk(3, QUESTION)
    chat.model.script(gate := Gate(Error(400, "The prompt is too long for the context window.")))

    failure(deleted_during(chat, gate), 409, "conversation_deleted")

    failure(chat.rest("GET"), 404)
    assert len(chat.model.requests) == 4


def test_a_request_that_waits_for_a_summary_does_not_bring_it_back(converse, summarizer):
    chat = converse()
    chat.talk(8, QUESTION)
    summarizer.default = gate = Gate(summary_of)
    chat.summarize_with(summarizer, context_window=1000)

    deleted_during(chat, gate)

    failure(chat.rest("GET"), 404)


def test_a_regeneration_with_no_id_leaves_no_copy(converse):
    chat = converse(id=None)
    chat.talk(3)
    chat.rewind(2)
    chat.model.script(gate := Gate())

    assert deleted_during(chat, gate).headers["x-context-managed"] == "false"

    assert ok(chat.server.http.get(f"{chat.workspace_path}/conversations"))["data"] == []


def pk_of(chat):
    own = select(conversations.c.pk).filter_by(workspace=chat.workspace, id=chat.id)
    return execute(chat.server, lambda connection: connection.scalar(own))


def rows_of(server, pk):
    counts = [
        select(func.count()).where(column == pk) for column in (conversations.c.pk, messages.c.conversation)
    ]
    return execute(server, lambda connection: sum(map(connection.scalar, counts)))


@on_both_databases
def test_a_long_conversation_goes_whole(converse):
    chat = converse()
    preload(chat, ["Short"] * 300)
    chat.say()
    pk = pk_of(chat)

    ok(chat.rest("DELETE"))

    assert rows_of(chat.server, pk) == 0


def test_a_reply_that_lands_between_two_slices_is_not_stored(converse):
    chat = converse()
    preload(chat, ["Short"] * 300)
    chat.say()
    pk = pk_of(chat)
    chat.model.script(gate := Gate())

    with ThreadPoolExecutor() as pool:
        call = pool.submit(chat.post)
        gate.wait()
        assert not execute(chat.server, lambda connection: erasures.begin(connection, pk))
        left = rows_of(chat.server, pk)
        gate.release()

    assert call.result().headers["x-context-managed"] == "false"
    assert rows_of(chat.server, pk) == left
    failure(chat.rest("GET"), 404)


def test_a_later_backup_holds_none_of_the_words(converse, server, tmp_path):
    kept, deleted = (converse(id=name) for name in ("kept", "deleted"))
    words = {chat: [f"w{secrets.token_hex(8)}q" for _ in range(5)] for chat in (kept, deleted)}
    for pair in zip(*words.values(), strict=True):
        for chat, word in zip(words, pair, strict=True):
            chat.say(word)

    ok(deleted.rest("DELETE"))

    with closing(sqlite3.connect(server.folder / "cutline.db")) as database:
        eventually(lambda: not database.execute("SELECT 1 FROM index_purges").fetchall(), "the purge to end")
        database.execute("VACUUM INTO ?", [str(tmp_path / "backup.db")])
    backup = (tmp_path / "backup.db").read_bytes()
    # The index leaves out the start that a term shares with the one before it.
    assert [word for word in words[deleted] if word[6:14].encode() in backup] == []
    assert [len(kept.messages(q=word)) for word in words[kept]] == [1] * 5


def test_the_file_shrinks_after_a_delete(start_server, converse, tmp_path):
    chat = converse(server=start_server())
    said = [{"role": ("user", "assistant")[n % 2], "content": secrets.token_hex(50_000)} for n in range(80)]
    ok(chat.rest("PUT", body={"messages": said}))

    def megabytes():
        return sum(path.stat().st_size for path in tmp_path.glob("*.db*")) / 1e6

    assert megabytes() > 8
    ok(chat.rest("DELETE"))
    eventually(lambda: megabytes() < 5, "the file to shrink")
