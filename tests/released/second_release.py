"""What format-0007.db holds, and the calls whose answers are recorded beside it."""

from pathlib import Path
from urllib.parse import urlencode

from tests.operation.keys import bearer, issue_key
from tests.released.stories import AGENT, ROUND, SMALL_WINDOW, SUMMARIZER, TREES, WORKSPACE, Stories
from tests.released.visit import W, next_request, step
from tests.support.checks import ok
from tests.support.conversation import Conversation
from tests.support.replies import Call, Say, Tokens

DATABASE = Path(__file__).with_name("format-0007.db")
ANSWERS = Path(__file__).with_name("answers-0007.json")
PRICES = {"*": {"input": 2, "cached": 0.5, "cache_write": 2.5, "output": 8}}
READ = (
    *("", "/messages?chapters=all", "/context", "/usage", "/compactions", "/exchanges", "/policy"),
    *("/export", "/side_requests", "/cost"),
)
QUERIES = ("pear", "CAFE", "Zürich", "梨の木", "first row", "4471", "mulberry", "grafts", "hedge")
RUN = "spring-run"
CONTINUED = "This session is being continued from a previous conversation. Summary: the grafts took."


class SecondStories(Stories):
    def tell_all(self):
        """Hold every conversation, and return their clients by name. `keys` then holds the issued keys."""
        policy = {"context_window": 40_000, "summarizer_model": SUMMARIZER, "summary_tokens": 100}
        ok(self.server.http.patch(f"{W}/policy", json=policy))
        self.keys = [issue_key(self.server, WORKSPACE, agent, name=f"{agent}'s") for agent in (AGENT, "lent")]
        clients = [
            *(self.media_and_calls(api) for api in ("chat", "responses", "messages")),
            self.branch(),
            self.compacted(),
            self.recall(),
            self.response_chain(),
            self.digest_and_pinned_message(),
            self.cut_inside_a_turn(),
            self.rewritten(),
            self.chapters(),
            self.subagent(),
            self.paid_by_a_key(),
        ]
        self.deleted()
        return {client.model.name: client for client in clients}

    def digest_and_pinned_message(self):
        chat = self._talk(self._open("digest"), 5, keep_turns=2, digest=True)
        ok(chat.rest("PUT", f"/messages/{chat.messages()[3]['id']}/pin", {"scope": "message"}))
        ok(chat.rest("PATCH", "", {"title": "Along the hedge"}))
        assert self._talk(chat, 1).boundary()["digest"]
        return chat

    def cut_inside_a_turn(self):
        chat = self._open("steps", "responses")
        chat.say("Count the trees", calls=1, rounds=4, output="Nine in this row")
        chat.compact(keep_steps=2)
        assert chat.boundary()["hidden_steps"]
        return chat

    def rewritten(self):
        """The client has pruned an output, so a second wording is stored. A title request came first."""
        chat, call = self._open("rewritten"), Call()
        ok(chat.post([chat.wire.user("Generate a short title for this conversation: the ladder")]))
        chat.say("Where is the ladder?", calls=[call], output=f"Behind the shed. {ROUND}")
        [chat.transcript[2]] = chat.wire.results([(call.id, "[Old output pruned]")])
        return self._talk(chat, 2)

    def chapters(self):
        chat = self._open("chapters", "messages", id=None, headers={"x-claude-code-session-id": "chapters"})
        chat.instructions = "You are Claude Code.\nWorking directory: /srv/nursery"
        self._talk(chat, 2, "Check the grafts.")
        aside = "<system-reminder>This is a side question from the user.</system-reminder> Why graft?"
        ok(chat.post([chat.wire.user(aside)]))
        chat.transcript = []
        chat.send([chat.wire.user(CONTINUED)])
        assert self._talk(chat, 1).get()["chapters"] == 2
        return chat

    def subagent(self):
        headers = {"x-claude-code-session-id": "chapters", "x-claude-code-agent-id": "scout"}
        chat = self._talk(self._open("subagent", "messages", id=None, headers=headers), 1)
        assert chat.get()["parent_id"] == "chapters"
        return chat

    def paid_by_a_key(self):
        """Its charges have a key, a run, cache writes and a cache break, and one response is kept."""
        headers = bearer(self.keys[0]) | {"x-run-id": RUN, "x-project": "caf%C3%A9"}
        chat = self._open("paid", "messages", agent=AGENT, headers=headers)
        for tree, cached in zip(TREES, (0, 3000, 0), strict=False):
            chat.instructions = "Be brief." if chat.turn < 2 else "Be thorough."
            usage = Tokens(3000 + 100 * chat.turn, 20, cached, written=3000 - cached)
            chat.say(f"What does the {tree} cost?", reply=Say("A little.", usage=usage))
        chat.headers = headers | {"idempotency-key": "once"}
        self._talk(chat, 1).headers = headers
        assert chat.get("/cost")["cache_breaks"]
        return chat

    def deleted(self):
        """It leaves charges with no conversation, a revoked key and a learned window."""
        model, key = self.upstream.model(name="deleted", window=SMALL_WINDOW), self.keys[1]
        chat = Conversation(self.server, model, workspace=WORKSPACE, agent="lent", headers=bearer(key))
        self._talk(chat, 5, ROUND * 20)
        assert model.refused
        ok(self.server.http.delete(chat.path))
        ok(self.server.http.delete(f"{W}/keys/{key['id']}"))


def steps(clients, keys):
    """Like `visit.steps`. Kept responses and learned windows expire, so no recorded answer rests on them."""
    for path in ("/api/v1/workspaces", f"{W}/agents", f"{W}/origins", f"{W}/conversations"):
        yield step("lists", "GET", path)
    for query in ("client=claude-code", "project=caf%C3%A9", "parent_id=chapters"):
        yield step("lists", "GET", f"{W}/conversations?{query}")
    for query in ("by=day", "by=agent", "by=model", "by=key", f"run={RUN}"):
        yield step("reports", "GET", f"{W}/report?since=2020-01-01&until=2099-01-01&{query}")
    for query in QUERIES:
        for route in ("conversations", "matches"):
            yield step("search", "GET", f"{W}/{route}?{urlencode({'q': query})}")
    yield step("keys", "GET", f"{W}/keys")
    for key in keys:
        for path in ("/api/v1/access", clients["paid"].path, clients["branch"].path):
            made = step("keys", "GET", path)
            made["call"]["headers"] = bearer(key)
            yield made
    for name, chat in clients.items():
        for route in READ:
            yield step(f"stored:{name}", "GET", chat.path + route)
    for name, chat in clients.items():
        check = f"next-request:{name}"
        yield {"check": check, "call": next_request(chat)}
        yield step(check, "GET", f"{chat.path}/export", only=["message_ids", "branches"])
        yield step(check, "GET", f"{chat.path}/cost", only=["requests", "usd"])
    for name in ("compacted", "steps"):
        yield step("undo", "POST", f"{clients[name].path}/undo", {}, only=[])
        yield step("undo", "GET", f"{clients[name].path}/context", only=["boundary"])
