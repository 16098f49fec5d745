"""`search_history`."""

import re

from tests.mcp.tools import quotes, store
from tests.support.marks import on_both_databases
from tests.support.replies import Call, Say

pytestmark = on_both_databases


def test_a_question_finds_its_answer_first_and_the_ref_reads_it(converse, tools, api):
    chat = converse(api)
    chat.say("The bicycle is in the shed")
    chat.say("Look it up", calls=1, output="The locker code is 4471")
    chat.say("Review my code")

    best, other = tools.search("What was the code of my locker, please?")

    assert (best.turn, best.role, best.conversation) == (2, "tool", "chat")
    assert (best.text, other.text) == ("The locker code is 4471", "[q3] Review my code")
    assert [(quote.turn, quote.role, quote.text) for quote in tools.read(best.ref)] == [
        (2, "tool", best.text)
    ]


def test_a_call_is_found_by_words_behind_escapes(converse, tools, api):
    chat = converse(api)
    chat.say(calls=[Call("write", {"text": "first\nsecond", "place": "Zürich 梨の木"})])

    for query in ("second", "zurich", "梨の木"):
        [found] = tools.search(query)
        assert found.text == '[call write] {"text": "first\nsecond", "place": "Zürich 梨の木"}'
        assert [row["role"] for row in chat.messages(q=query)] == ["assistant"]
    assert not chat.messages(q="nsecond")


def test_an_id_or_a_ref_narrows_it_to_one_conversation(server, workspace, tools):
    store(server, workspace, "north", ["Plant a quince"])
    store(server, workspace, "south", ["Prune the quince"])
    refs = {quote.conversation: quote.ref for quote in tools.search("quince")}

    assert refs.keys() == {"north", "south"}
    for name in ("north", refs["north"]):
        assert [quote.text for quote in tools.search("quince", conversation=name)] == ["Plant a quince"]
    for name in ("west", "not \0 a name"):
        unknown = tools.error("search_history", query="quince", conversation=name)
        assert unknown == tools.error("read_history", ref=name)


def test_many_conversations_are_all_searched_and_their_shared_messages_come_once(server, workspace, tools):
    for number in range(40):
        store(server, workspace, f"c{number}", ["Count the medlars", f"There are {number}"])
    store(server, f"{workspace}-other", "c0", ["Sell the medlars"])

    assert [quote.conversation for quote in tools.search("medlars")] == ["c39"]
    assert [quote.conversation for quote in tools.search("0")] == ["c0"]


def test_an_old_message_is_found_by_common_words_that_only_it_holds_together(server, workspace, tools):
    store(server, workspace, "long", ["A red door", *["It is red", "It is a door"] * 450])

    found = tools.search("the red door")

    assert found[0].text == "A red door"
    assert len(found) == 8


def test_a_long_message_gives_its_best_passage_and_where_that_lies(server, workspace, tools):
    filler = "Nothing happened on that day. " * 3000
    store(server, workspace, "log", [f"{filler}The boiler failed at noon. {filler}"])

    [found] = tools.search("When did the boiler fail?")
    start = int(re.search(r"characters (\d+)", found.label)[1])

    assert "The boiler failed at noon." in found.text
    assert len(found.text) <= 1200
    assert quotes(tools.text("read_history", ref=found.ref, offset=start))[0].text.startswith(found.text)


def test_nothing_in_a_query_is_syntax(server, workspace, tools):
    store(server, workspace, "chat", ["We saw The Who", "A fine walnut"])

    assert [quote.turn for quote in tools.search("""walnut" OR * NEAR(') | !:\\ \0 §1""")] == [1]
    assert [quote.text for quote in tools.search("the who")] == ["We saw The Who"]
    assert tools.text("search_history", query="%*§").startswith("No passage matches")


def test_earlier_searches_and_their_results_are_not_found(converse, tools):
    chat = converse()
    chat.say("The locker code is 4471")
    result = tools.text("search_history", query="locker code")
    chat.say(calls=[Call("mcp__cutline__search_history", {"query": "locker code"})], output=result)

    assert [quote.turn for quote in tools.search("locker code")] == [1]


def test_a_search_is_not_found_beside_words_or_other_calls_either(converse, tools, api):
    chat, own = converse(api), Call("mcp__cutline__search_history", {"query": "locker code"})
    chat.say("The locker code is 4471")
    chat.model.script(Say("Let me look.", calls=[own, Call("grep", {"for": "quince"})]))
    chat.say()

    assert [quote.turn for quote in tools.search("locker code")] == [1]
    [other] = tools.search("quince")
    assert "[call grep]" in other.text
    assert "search_history" not in other.text
