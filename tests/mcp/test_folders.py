"""Two folders of one name."""

from tests.mcp.tools import Tools
from tests.support.marks import on_both_databases


@on_both_databases
def test_a_folder_reaches_only_its_own_conversations(converse, server, workspace):
    def tools(query):
        return Tools(server, f"/mcp?project=backend{query}", {"x-workspace": workspace})

    chat = converse(headers={"x-project": "backend", "x-folder": "acme"})
    chat.say("The password is zebra4471")
    [found] = tools("&folder=acme").search("password")

    assert tools("&folder=globex").search("password") == []
    assert tools("&folder=globex").refuses(found.ref)
    assert tools("").search("password") == [found]

    chat.headers["x-folder"] = "globex"
    chat.say("Resumed elsewhere")
    assert tools("&folder=globex").search("password") == [found]
    assert tools("&folder=acme").search("password") == []
