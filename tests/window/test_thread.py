"""What an early cut keeps of an agent's work, and how the service shows it, on both databases."""

import json

from tests.support.checks import failure
from tests.support.marks import full_or_append, on_both_databases
from tests.support.replies import Call, Say
from tests.support.transcript import filler

LIST = "1. Rounding\n2. Time zones"
TODOS = {"todos": [{"content": f"Item {n} {filler(10)}"} for n in range(8)]}


@on_both_databases
@full_or_append
def test_an_early_cut_keeps_the_thread_and_is_shown_as_it_was_sent(converse, upstream, api, history):
    model = upstream.model(signed=api == "messages", exacting=True)
    chat = converse(api, model=model, history=history, headers={"x-opencode-session-id": "s"})
    chat.policy(context_window=1_000_000, compact_at_tokens=8000)
    chat.say("Use tabs.", reply="Tabs it is, from now on.")
    chat.say("Review it", reply=LIST)
    reads = (Say(f"Finding {n}.", [Call("read", {"path": f"{n}.py"})], "Hmm") for n in range(40))
    model.script(Say(calls=[Call("todowrite", TODOS)]), *reads)
    sent = chat.say("Fix 1 and 2", output=filler(500)).sent

    assert model.refused == []
    assert max(request.tokens for request in model.requests) < 8400
    assert all(LIST in request.texts("assistant") for request in model.requests[2:])
    assert json.loads(sent.parts("call")[0].text) == TODOS
    assert all(f"Finding {n}." in sent.text for n in range(40))
    assert all(text in sent.digest for text in ("Use tabs.", "Tabs it is"))

    boundary, rows, usage = chat.boundary(), chat.messages(), chat.usage()
    assert chat.context().extends(sent)
    assert (boundary["digest"], boundary["previous_reply_kept"]) == (sent.digest, True)
    assert boundary["work_log"] in sent.text
    assert "Finding 0.\n[read] 0.py" in boundary["work_log"]
    assert [row["kept_as"] for row in rows[:4]] == [[], [], ["previous_reply"], ["previous_reply"]]
    assert [row["in_digest"] for row in rows[:4]] == [True, True, False, False]
    assert [row["kept_as"] for row in rows[5:7]] == [["working_state"]] * 2
    for row in rows:
        for part in (part for part in row["parts"] if part["text"].startswith("Finding")):
            assert row["in_context"] == (part["text"] in sent.texts("assistant")) != row["in_work_log"]
    assert (usage["context_window"], usage["compact_at_tokens"]) == (1_000_000, 8000)
    assert chat.stored() == chat.transcript


def test_usage_tells_when_the_next_cut_comes(converse):
    agent, plain = converse(headers={"x-opencode-session-id": "s"}), converse(id="plain")
    for chat in (agent, plain):
        chat.say()
    assert [chat.usage()["compact_at_tokens"] for chat in (agent, plain)] == [100_000, None]
    assert agent.get("/policy")["compact_at_tokens"]["value"] == 100_000
    plain.policy(context_window=11_024)
    assert plain.usage()["compact_at_tokens"] == 8000
    plain.policy(auto_compact=False)
    assert plain.usage()["compact_at_tokens"] is None
    failure(plain.rest("PATCH", "/policy", {"compact_at_tokens": 0}), 422)


def test_the_digest_tells_what_happened_after_the_client_blanks_an_output(converse):
    chat = converse(headers={"x-opencode-session-id": "s"})
    chat.model.script(Say(calls=[Call("edit", {"filePath": "a.py"})]))
    chat.say(output=f"Could not find oldString. {filler(50)}")
    chat.talk(2)
    chat.transcript[2] = {**chat.transcript[2], "content": "[Old tool result content cleared]"}
    chat.policy(keep_turns=1, digest=True)
    digest = chat.say().sent.digest
    assert ("[edit, failed] a.py" in digest, "files changed" in digest) == (True, False)
