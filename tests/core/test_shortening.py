"""The first rank: old outputs, old reasoning and bulky arguments."""

import json
import re

import pytest

from app.core.shortening import shortened_arguments
from tests.core.memory import MemoryChat
from tests.support.replies import Call, Say
from tests.support.transcript import filler

NOTE = re.compile(r"\[Cutline left out [^\]]*ref:1\]")


def shortened(**fields):
    return json.loads(shortened_arguments(json.dumps(fields), "ref:1"))


def test_a_long_string_becomes_only_a_note_and_short_values_stay():
    fields = shortened(path="a.py", content=filler(200), line=3, force=True, mode=None)
    assert NOTE.fullmatch(fields.pop("content"))
    assert fields == {"path": "a.py", "line": 3, "force": True, "mode": None}


def test_a_long_list_keeps_the_type_of_its_items_and_none_of_their_text():
    fields = shortened(edits=[{"old": f"a{n}", "new": f"b{n}"} for n in range(40)], names=["name"] * 90)
    [edit], [name] = fields.values()
    assert (list(edit), all(map(NOTE.fullmatch, [*edit.values(), name]))) == (["old", "new"], True)


def test_nested_values_are_shortened_in_place_and_numbers_stay_whole():
    fields = shortened(file={"name": "a.py", "parts": [filler(200)]}, numbers=list(range(300)))
    assert (fields["file"]["name"], fields["numbers"]) == ("a.py", list(range(300)))
    assert NOTE.fullmatch(fields["file"]["parts"][0])


def test_input_that_is_not_json_becomes_only_a_note():
    assert NOTE.fullmatch(shortened_arguments(f"*** Begin Patch\n{filler(200)}", "ref:1"))


@pytest.mark.parametrize("arguments", [json.dumps([filler(200)]), f'{{"n": 1e999, "text": "{filler(200)}"}}'])
def test_any_json_stays_json(arguments):
    assert "lorem" not in str(json.loads(shortened_arguments(arguments, "ref:1")))


def test_bulky_arguments_go_before_old_turns(api):
    chat = MemoryChat(api, context_window=4000, keep_tool_results=1)
    sent = [chat.run([(Call("write", {"text": filler(400)}), "Saved", "")])[-1] for _ in range(7)][-1]
    assert sent.turns == [1, 2, 3, 4, 5, 6, 7]
    assert [filler(400) in call.text for call in sent.parts("call")][::6] == [False, True]


@pytest.mark.parametrize("api", ["chat", "messages"])
def test_old_reasoning_goes_before_old_turns(api):
    chat = MemoryChat(api, context_window=4000)
    sent = [chat.exchange([chat.question()], Say("Answer", reasoning=filler(400))) for _ in range(8)][-1]
    assert sent.turns == [1, 2, 3, 4, 5, 6, 7, 8]
    assert 0 < sent.text.count(filler(400)) < 5
    if api == "chat":
        assert all("reasoning_content" in each for each in sent.messages if each["role"] == "assistant")


def test_reasoning_that_is_signed_or_encrypted_is_never_altered_in_an_open_turn():
    for api in ("messages", "responses"):
        for request, _ in MemoryChat(api, context_window=4000).work(30, reasoning=filler(300)):
            assert [part.text for part in request.parts("reasoning")] == [filler(300)] * len(
                request.parts("call")
            )


def test_a_responses_reasoning_item_with_plain_text_stays_as_an_empty_item():
    chat = MemoryChat("responses", context_window=4000)
    for _ in range(8):
        thought = {
            "type": "reasoning",
            "summary": [],
            "content": [{"type": "reasoning_text", "text": filler(400)}],
        }
        chat.add(chat.question(), thought, *chat.reply(Say("Answer")))
    sent = chat.say()
    assert sent.messages[1] == {
        "type": "reasoning",
        "summary": [],
        "content": [{"type": "reasoning_text", "text": ""}],
    }


@pytest.mark.parametrize(
    ("arguments", "about"),
    [
        (json.dumps({"command": f"cat > a.py <<E\n{filler(200)}"}), "a command that began `cat > a.py <<E`"),
        (f"*** Begin Patch\n*** Update File: src/a.py\n{filler(200)}", "a patch to src/a.py"),
        (f'tools.exec_command({{cmd: "tee a.py\\n{filler(200)}"}})', "a command that began `tee a.py`"),
    ],
)
def test_the_note_for_a_command_or_a_patch_tells_what_it_did(arguments, about):
    text = shortened_arguments(arguments, "ref:1")
    assert (about in NOTE.search(text)[0], "lorem" in text) == (True, False)
