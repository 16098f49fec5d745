"""Lists, their pages, and search."""

import pytest

from tests.support.checks import ok
from tests.support.conversation import read_all
from tests.support.marks import on_both_databases
from tests.support.replies import Call, Say

pytestmark = on_both_databases


@pytest.fixture
def listed(server):
    """Read one field from every page of a list."""

    def get(path, **params):
        return ok(server.http.get(path, params=params))

    return lambda path, field, **params: [row[field] for row in read_all(get, path, **params)]


def test_workspaces_and_agents_are_created_by_a_request_or_a_policy(converse, listed, server, workspace):
    chat = converse(agent="by-request")
    ok(server.http.get(f"{chat.workspace_path}/policy"))
    assert workspace not in listed("/api/v1/workspaces", "name", limit=1000)

    chat.say()
    converse(id="other").say()
    ok(server.http.patch(f"{chat.workspace_path}/agents/by-policy/policy", json={"keep_turns": 1}))

    assert listed("/api/v1/workspaces", "name", limit=50).count(workspace) == 1
    agents = listed(f"{chat.workspace_path}/agents", "name", limit=1)
    assert sorted(agents) == ["by-policy", "by-request", "default"]


def test_with_no_scope_headers_the_scope_is_default(converse):
    chat = converse(id=None, headers={"x-workspace": None})
    chat.say()
    chat.workspace = "default"

    assert (chat.get()["workspace"], chat.get()["agent"]) == ("default", "default")


def test_conversations_are_listed_most_recently_updated_first(converse, listed):
    chats = [converse(id=f"c{number}", agent=["even", "odd"][number % 2]) for number in range(5)]
    for chat in [*chats, chats[1]]:
        chat.say()
    path = f"{chats[0].workspace_path}/conversations"

    assert listed(path, "id", limit=2) == ["c1", "c4", "c3", "c2", "c0"]
    assert listed(path, "id", limit=1, agent="odd") == ["c1", "c3"]
    assert listed(path, "id", agent="nobody") == []


def test_messages_page_in_either_order_and_from_any_position(converse):
    chat = converse()
    chat.policy(keep_turns=1)
    chat.talk(4)
    chat.rewind(3)
    chat.say("Edited")
    rows = chat.messages()

    assert [(row["position"], row["in_context"]) for row in rows] == [(n, n >= 6) for n in range(8)]
    assert chat.messages(limit=3) == rows
    assert chat.messages(limit=3, order="desc") == rows[::-1]
    assert chat.get("/messages", limit=8)["next_cursor"] is None
    assert chat.get("/messages", start=3, limit=2)["data"] == rows[3:5]
    assert chat.get("/messages", start=3, limit=2, order="desc")["data"] == [rows[3], rows[2]]
    assert chat.get("/messages", start=99)["data"] == []


def test_a_cursor_keeps_its_place_while_turns_land(converse):
    chat = converse()
    chat.talk(3)
    cursor = chat.get("/messages", order="desc", limit=2)["next_cursor"]
    chat.say()

    page = chat.get("/messages", order="desc", limit=2, cursor=cursor)

    assert [row["position"] for row in page["data"]] == [3, 2]


def test_messages_show_the_same_parts_in_every_api(converse, api):
    chat = converse(api)
    image = "data:image/png;base64,iVBORw0KGgo="
    chat.say(image=image, calls=[Call("weather", {}, "call_0")], reply=Say("Warm", reasoning="Sun"))

    parts = [(row["role"], part) for row in chat.messages() for part in row["parts"]]

    assert [(role, part["kind"], part["name"], part["call_id"]) for role, part in parts] == [
        ("user", "text", None, None),
        ("user", "media", None, None),
        ("assistant", "call", "weather", "call_0"),
        ("tool", "result", None, "call_0"),
        ("assistant", "reasoning", None, None),
        ("assistant", "text", None, None),
    ]
    assert [part["text"] for _, part in parts[2:]] == ["{}", "Sunny", "Sun", "Warm"]


def test_search_finds_words_in_hidden_messages_of_the_main_branch(converse, api):
    chat = converse(api)
    chat.policy(keep_turns=0)
    chat.say("The Zeppelin leaves at noon", calls=1, output="zeppelin hangar closed")
    chat.say("Anything else?", reply="The zeppelin is late")
    chat.say("A zeppelin on an old branch")
    chat.rewind(2)
    chat.say("Thanks")

    def found(q, **params):
        return [row["position"] for row in chat.messages(q=q, **params)]

    assert found("ZEPPELIN", limit=2) == [0, 2, 5]
    assert found("zeppelin", limit=2, order="desc") == [5, 2, 0]
    assert found("noon zeppelin") == [0]
    assert found("branch") == found("submarine") == []


def test_search_finds_conversations_within_one_workspace(converse, listed, workspace):
    for id, agent, text in [("a", "one", "zeppelin"), ("b", "one", "balloon"), ("c", "two", "zeppelin")]:
        chat = converse(id=id, agent=agent)
        chat.talk(2, text)
    converse(id="elsewhere", workspace=f"{workspace}-2").say("zeppelin")
    path = f"{chat.workspace_path}/conversations"

    assert listed(path, "id", q="zeppelin", limit=1) == ["c", "a"]
    assert listed(path, "id", q="zeppelin", agent="one") == ["a"]


def test_punctuation_in_a_query_is_plain_text(converse, listed):
    chat = converse()
    chat.say('It\'s 100% "done": see snake_case in <script>', reply="Understood")
    chat.say("Nothing here", reply="Understood")

    for q in ["100%", "snake_case", '"done', "<script>", "done:", "(done)", "done*", "-done", "done\x00"]:
        assert [row["position"] for row in chat.messages(q=q)] == [0], q
        assert listed(f"{chat.workspace_path}/conversations", "id", q=q) == ["chat"], q
    for q in ["d_ne", "d%e", "zebra OR giraffe", "zebra | done", "NEAR(", "'; DROP TABLE x; --", "\\", "&!"]:
        assert chat.messages(q=q) == [], q


def test_a_message_with_one_enormous_word_is_stored_and_searchable(converse):
    chat = converse()

    chat.say("zeppelin " + "x" * 50_000)

    assert [row["position"] for row in chat.messages(q="zeppelin")] == [0]
