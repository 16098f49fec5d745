"""Standing context outlives every cut."""

import json

import pytest

from tests.core.memory import MemoryChat
from tests.support.replies import Call, Say
from tests.support.transcript import filler


def reminder(text):
    return f"<system-reminder>\n{text}\n</system-reminder>"


def after_a_cut(chat):
    chat.preload(2)
    chat.compact()
    return json.dumps(chat.say().messages)


def tool_change(kind):
    return {
        "role": "system",
        "content": [{"type": kind, "tool": {"type": "tool_reference", "name": "refund"}}],
    }


@pytest.mark.parametrize(
    ("api", "directive"),
    [
        ("messages", tool_change("tool_addition")),
        ("messages", {"role": "system", "content": [], "output_config": {"effort": "high"}}),
        ("responses", {"type": "additional_tools", "role": "developer", "tools": [{"name": "refund"}]}),
        ("responses", {"type": "configuration_update", "reasoning": {"effort": "high"}}),
    ],
)
def test_a_directive_holds_and_stands_in_a_valid_place(api, directive):
    chat = MemoryChat(api)
    chat.exchange([chat.question(), directive], Say("Answer"))
    assert json.dumps(directive) in after_a_cut(chat)


def test_a_newer_directive_replaces_the_hidden_one_of_its_name():
    chat = MemoryChat("messages")
    for kind in ("tool_addition", "tool_removal"):
        chat.exchange([chat.question(), tool_change(kind)], Say("Answer"))
    sent = after_a_cut(chat)
    assert ("tool_addition" in sent, "tool_removal" in sent) == (False, True)


def test_a_hidden_item_keeps_its_place_until_the_next_cut():
    chat = MemoryChat("messages")
    chat.exchange([chat.question(), tool_change("tool_addition")], Say("Answer"))
    chat.compact()
    before = chat.say()
    assert chat.exchange([chat.question(), tool_change("tool_removal")], Say("Answer")).extends(before)


def test_skills_accumulate_by_name_without_the_outputs_beside_them(api):
    chat = MemoryChat(api)
    for name, version in (("deploy", "old"), ("review", "only"), ("deploy", "new")):
        calls = [Call("Skill", {"name": name}), Call()]
        chat.exchange([chat.question()], Say(calls=calls))
        outputs = [(calls[0].id, f"{name} {version} {filler(50)}"), (calls[1].id, f"bulk {filler(50)}")]
        chat.exchange(chat.wire.results(outputs), Say("Answer"))
    sent = after_a_cut(chat)
    assert [text in sent for text in ("deploy old", "review only", "deploy new", "bulk")] == [
        False,
        True,
        True,
        False,
    ]


def test_keep_tools_takes_globs_and_spares_a_result_from_clearing(api):
    chat = MemoryChat(api, context_window=4000, keep_tools=["read_*"], keep_tool_results=1)
    call = Call("read_plan")
    chat.exchange([chat.question()], Say(calls=[call]))
    sent = [request for request, _ in chat.work(80, filler(200), chat.wire.results([(call.id, filler(90))]))]
    assert all(request.parts("result")[0].text == filler(90) for request in sent)
    assert chat.plan.hidden_steps


@pytest.mark.parametrize("api", ["messages", "responses"])
def test_a_call_is_kept_until_its_late_result_is_hidden_too(api):
    chat = MemoryChat(api, keep_turns=1)
    chat.model.template = False
    call = Call(extra={"async": True} if api == "responses" else {})
    chat.exchange([chat.question()], Say(calls=[call]))
    if api == "messages":
        [running] = chat.wire.results([(call.id, "Started")])
        running["content"][0]["status"] = "running"
        chat.exchange([running], Say("Started"))
    chat.preload(3)
    assert chat.say().parts("call")
    assert chat.exchange(chat.wire.results([(call.id, "Built")]), Say("Answer")).parts("call")
    chat.preload(2)
    assert not chat.say().parts("call")


def test_a_pinned_message_is_sent_without_the_rest_of_its_turn(api):
    chat = MemoryChat(api)
    list(chat.work(3, filler(40)))
    results = [meta.position for meta in chat.history.metas if meta.role == "tool"]
    chat.pinned_messages.add(results[1])
    chat.compact()
    sent = chat.say()
    assert (sent.turns, [part.text.endswith(filler(40)) for part in sent.parts("result")]) == ([2], [True])


def test_pins_give_way_before_standing_context():
    chat = MemoryChat(context_window=4000, client="claude-code")
    chat.exchange([chat.dialect.say_blocks([reminder(f"Rules {filler(900)}"), "Hello"])], Say("Answer"))
    chat.turn += 1
    chat.say(filler(900))
    chat.pinned.add(2)
    sent = chat.say(filler(1500))
    assert ("Rules" in sent.text, sent.turns) == (True, [3])
    assert "Rules" not in chat.say(filler(2500)).text
    assert "Rules" in chat.say().text


def test_claude_code_keeps_its_rules_and_environment_but_no_notice():
    chat = MemoryChat("messages", client="claude-code")
    turns = [
        (
            [reminder("Contents of /repo/CLAUDE.md (project):\n\nUse tabs."), reminder("Sign commits.")],
            "# Environment\nin /old",
        ),
        ([reminder("Note: a.py was modified, either by the user or by a linter.")], "# Environment\nin /new"),
        (
            [reminder("Contents of /repo/CLAUDE.md (project):\n\nUse spaces.")],
            "The following skills are available: deploy",
        ),
    ]
    for blocks, system in turns:
        question = chat.dialect.say_blocks([*blocks, chat.question()["content"]])
        chat.exchange([question, {"role": "system", "content": system}], Say("Answer"))
    sent = after_a_cut(chat)
    assert all(text in sent for text in ("Use spaces", "Sign commits", "/new", "deploy"))
    assert not any(text in sent for text in ("Use tabs", "/old", "a.py", "[q1]"))


def test_codex_keeps_each_field_of_its_environment_and_its_newest_permissions():
    chat = MemoryChat("responses", client="codex")
    chat.model.template = False
    user, rules = (
        chat.wire.user,
        "# AGENTS.md instructions for /repo\n\n<INSTRUCTIONS>\nUse tabs.\n</INSTRUCTIONS>",
    )
    first = "<environment_context>\n  <cwd>/repo</cwd>\n  <sandbox>open</sandbox>\n</environment_context>"
    chat.exchange([chat.dialect.say_blocks([rules, first]), chat.question()], Say("Answer"))
    for mode in ("narrow", "closed"):
        permissions = {
            "role": "developer",
            "content": f"<permissions instructions>{mode}</permissions instructions>",
        }
        update = user(f"<environment_context>\n  <sandbox>{mode}</sandbox>\n</environment_context>")
        chat.exchange(
            [permissions, update, user("<turn_aborted>Stopped</turn_aborted>"), chat.question()],
            Say("Answer"),
        )
    sent = after_a_cut(chat)
    assert all(text in sent for text in ("Use tabs", "<cwd>/repo", "instructions>closed", "<sandbox>closed"))
    assert not any(text in sent for text in ("narrow", "Stopped"))


def test_aider_keeps_its_files_and_any_other_client_does_not():
    files = "I have *added these files to the chat* so you can go ahead and edit them.\na.py"
    for client in ("aider", None):
        chat = MemoryChat(client=client)
        chat.add(chat.wire.user(files), {"role": "assistant", "content": "Ok."})
        assert ("a.py" in after_a_cut(chat)) == bool(client)
