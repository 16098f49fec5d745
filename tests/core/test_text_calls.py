"""An agent that calls tools in text keeps its task, and a plain chat is not taken for one."""

import pytest

from tests.core.memory import MemoryChat
from tests.support.transcript import filler

TASK = f"Move the routes. {filler(200)} Leave the tests."
SHAPES = {
    "function": ("<function=bash>\n<parameter=command>ls</parameter>\n</function>", ""),
    "named tag": ("<read_file><path>a.py</path></read_file>", "[read_file for 'a.py'] Result:\n"),
    "tool_call": ('<tool_call>{"name": "ls"}</tool_call>', "<tool_response>"),
    "unknown tag": ("<peek>a.py</peek>", "Observation: "),
    "fence": ("```bash\nls\n```", "<returncode>0</returncode>\n"),
    "react": ("Action: ls\nAction Input: src", "Observation: "),
    "json": ('{"tool": "ls"}', "Tool result: "),
}


def talk(chat, reply, opening):
    sent = [chat.say(TASK, reply)]
    return sent + [chat.exchange([chat.wire.user(f"{opening}OUT {filler(300)}")], reply) for _ in range(30)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("digest", [None, True])
def test_the_task_is_in_every_request(api, shape, digest):
    chat, (markup, opening) = MemoryChat(api, context_window=4000, digest=digest), SHAPES[shape]
    sent = talk(chat, f"I will look.\n\n{markup}", opening)
    assert chat.plan.hidden_turns
    assert all(request.text.count(TASK) == 1 for request in sent)
    assert ("I will look.\n[call] " in sent[-1].digest, "OUT" in sent[-1].digest) == (bool(digest), False)


@pytest.mark.parametrize(
    "reply",
    [
        "Try:\n```bash\nls\n```",
        "<answer>Yes</answer>",
        "<html><p>Hi</p></html>",
        '{"city": "Oslo"}',
        "<tool>gcc</tool>",
        "<xsl:call-template name='a'></xsl:call-template>",
        "<search_results><a/></search_results>",
    ],
)
def test_a_plain_chat_is_unchanged(reply):
    sent = talk(MemoryChat(context_window=4000), reply, "Thanks. ")
    assert TASK not in sent[-1].text


def test_a_later_task_stays_too_and_a_clear_takes_the_finished_one():
    chat, call = MemoryChat(context_window=4000), SHAPES["function"][0]
    talk(chat, call, "")
    chat.exchange([chat.wire.user("Done")], "All moved.")
    chat.say("Now the models.", call)
    sent = [chat.exchange([chat.wire.user(filler(300))], call) for _ in range(20)][-1]
    assert sent.turns == [1, 2]
    chat.compact()
    assert chat.context().turns == [2]


def test_the_task_stays_when_the_agent_asks_first_and_reminds_itself_later():
    chat, call = MemoryChat(context_window=4000), SHAPES["function"][0]
    chat.say(TASK, "Which format?")
    chat.say("JSON", call)
    chat.exchange([chat.wire.user("Done")], "Anything else?")
    chat.say("Now the models.", "Thinking.")
    for _ in range(20):
        chat.exchange([chat.wire.user("[ERROR] You did not use a tool.")], call)
        sent = chat.exchange([chat.wire.user(filler(400))], "Thinking.")
    assert sent.turns == [1, 2, 3]
