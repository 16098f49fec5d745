"""With a retention period, conversations that have been idle for longer are erased."""

from sqlalchemy import func, select

from app.store import tables
from tests.operation.rows import DAY, execute, let_days_pass
from tests.support.checks import ok
from tests.support.environment import eventually
from tests.support.marks import on_both_databases


def owners_of_rows(server):
    """For each table that holds rows of conversations, how many conversations they belong to."""
    owners = [table.c.conversation for table in tables.metadata.sorted_tables if "conversation" in table.c]
    return execute(
        server,
        lambda connection: {
            owner.table.name: connection.scalar(select(func.count(owner.distinct()))) for owner in owners
        },
    )


@on_both_databases
def test_idle_conversations_go_with_all_their_rows_and_the_rest_stay(start_server, converse, summarizer):
    server = start_server()
    idle, continued = (
        converse(server=server, id=id, instructions="Be brief") for id in ["idle", "continued"]
    )
    idle.summarize_with(summarizer)
    for chat in (idle, continued):
        chat.talk(2)
        chat.compact()
        ok(chat.rest("PUT", f"/messages/{chat.messages()[0]['id']}/pin"))
    # More than one pass deletes at a time.
    for number in range(45):
        ok(converse(server=server, id=f"old-{number}").rest("PUT", body={"messages": idle.transcript}))
    let_days_pass(server, 2)
    continued.say()
    let_days_pass(server, 29)

    server.restart(retention_days=30)

    def listed():
        return [row["id"] for row in ok(server.http.get(f"{idle.workspace_path}/conversations"))["data"]]

    eventually(lambda: listed() == ["continued"], "the idle conversations to go")
    assert continued.stored() == continued.transcript
    assert continued.get("/policy")["strategy"]["value"] == "summarize"
    owners = owners_of_rows(server)
    used = ["instructions", "messages", "exchanges", "compactions", "summaries", "pins"]
    assert [owners.pop(table) for table in used] == [1] * len(used)
    assert max(owners.values()) <= 1


def test_a_running_service_keeps_erasing(start_server, converse):
    server = start_server(retention_days=1 / DAY)
    for id in ["first", "second"]:
        chat = converse(server=server, id=id)
        chat.say()
        eventually(lambda chat=chat: chat.rest("GET").status_code == 404, "the conversation to go")
