"""The conversations in the released database. Each function holds one, and returns its client."""

from tests.support.checks import ok
from tests.support.conversation import Conversation
from tests.support.replies import Call, Error, Say

WORKSPACE, AGENT, SUMMARIZER = "orchard", "pruner", "summarizer"
IMAGE = "data:image/png;base64,cGVhciB0cmVl"
SMALL_WINDOW = 2000
TREES = ["apple", "pear", "plum", "quince", "cherry", "medlar", "apricot", "walnut", "fig", "damson"]
ROUND = "The soil there is heavy and wet, the wind comes from the west, and the grass was cut last week."


class Stories:
    def __init__(self, server, upstream):
        self.server, self.upstream = server, upstream

    def tell_all(self):
        """Set the wider policies, hold every conversation, and return their clients by name."""
        workspace = f"/api/v1/workspaces/{WORKSPACE}"
        for scope, fields in {
            "/api/v1": {"context_window": 50_000, "summary_prompt": "Write short notes on this chat."},
            workspace: {"context_window": 40_000, "summarizer_model": SUMMARIZER, "summary_tokens": 100},
            f"{workspace}/agents/{AGENT}": {"strategy": "keep_opening", "keep_turns": 2, "step_turns": 2},
        }.items():
            ok(self.server.http.patch(f"{scope}/policy", json=fields))
        clients = [
            *(self.media_and_calls(api) for api in ("chat", "responses", "messages")),
            self.signed_thinking(),
            self.branch(),
            self.cleared(),
            self.compacted(),
            self.undone(),
            self.running_summary(),
            self.agent_policy(),
            self.recall(),
            self.without_an_id(),
            self.response_chain(),
            self.grown_past_the_window(),
            self.dropped_turns("chat"),
            self.dropped_turns("messages", strategy="keep_opening", compact_at=0.75, keep_tool_results=None),
            self.dropped_turns("responses", strategy="summarize", compact_to=0.5),
            self.cleared_outputs("chat"),
            self.cleared_outputs("messages"),
            self.refused_once(),
        ]
        return {client.model.name: client for client in clients}

    def media_and_calls(self, api):
        chat = self._open(f"media-{api}", api, instructions="You look after an orchard.")
        chat.say("Which tree is this, by the café?", image=IMAGE, reply="A pear, 100% sure. 梨の木です。")
        note = Call("write_note", {"text": "first row\nsecond row", "place": "Zürich 🍐"})
        chat.say("Write that down", calls=[note, Call()], output="Saved under harvest")
        chat.stream = True
        chat.say("When is pruning due?", reply=Say("In late winter.", reasoning="Pears rest until spring."))
        chat.stream = False
        chat.say("This was cut inside an emoji \ud83c")
        return chat

    def signed_thinking(self):
        """Some thinking was signed before a cut and must be left out, and some after it and must stay."""
        chat = self._open("signed-thinking", "messages", instructions="Think first.")
        chat.model.signed = True
        for turn, tree in enumerate(TREES[:5], 1):
            chat.say(f"Is the {tree} ripe?", reply=Say(f"Not yet [a{turn}]", reasoning=f"A {tree} is late."))
            if turn == 3:
                chat.compact(keep_turns=1)
        return chat

    def branch(self):
        chat = self._talk(self._open("branch"), 3)
        chat.rewind(1)
        chat.say("Ask about the mulberry instead")
        return self._talk(chat, 1)

    def cleared(self):
        chat = self._talk(self._open("cleared"), 4)
        self._pin(chat, turn=2)
        chat.compact(keep_turns=1)
        return self._talk(chat, 1)

    def compacted(self):
        chat = self._talk(self._open("compacted", "responses"), 4, strategy="summarize")
        chat.compact(keep_turns=1, focus="Keep the names of the trees")
        ok(chat.rest("PATCH", "/summary", {"text": "Apple, pear and plum were checked. [s1-3]"}))
        return chat

    def undone(self):
        chat = self._talk(self._open("undone", "messages"), 3, strategy="summarize")
        chat.compact()
        self._talk(chat, 1).undo()
        return chat

    def running_summary(self):
        return self._talk(self._open("running-summary"), 5, strategy="summarize", keep_turns=2)

    def agent_policy(self):
        chat = self._talk(self._open("agent-policy", agent=AGENT), 7)
        self._pin(chat, turn=3)
        return chat

    def recall(self):
        """It ends inside a tool loop, through which the quotation must stay the same."""
        chat = self._open("recall")
        chat.say("The code of the shed is 4471")
        self._talk(chat, 3, keep_turns=1, recall_tokens=300)
        chat.model.script(Say(calls=[Call()]))
        assert "4471" in chat.ask("What was the code of the shed?").sent.recalled
        return chat

    def without_an_id(self):
        return self._talk(self._open("without-an-id", id=None, body={"user": "gardener"}), 3)

    def response_chain(self):
        chat = self._open("response-chain", "responses", id=None)
        for tree in TREES[:3]:
            reply = chat.say(f"How tall is the {tree}?").response.json()
            chat.transcript, chat.body = [], {"previous_response_id": reply["id"]}
        return chat

    def grown_past_the_window(self):
        return self._talk(self._open("grown"), 20, ROUND * 2, context_window=SMALL_WINDOW)

    def dropped_turns(self, api, **policy):
        chat = self._open(f"dropped-turns-{api}", api)
        self._talk(chat, 11, ROUND * 2, context_window=SMALL_WINDOW, **policy)
        self._squeeze(chat)
        assert chat.boundary()["hidden_turns"]
        return chat

    def cleared_outputs(self, api):
        chat = self._open(f"cleared-outputs-{api}", api)
        self._talk(chat, 1, context_window=SMALL_WINDOW, keep_tool_results=1, keep_turns=50)
        for tree in TREES[:6]:
            chat.say(f"Look up the {tree}", calls=1, output=f"Report on the {tree}. {ROUND * 4}")
        self._squeeze(chat)
        assert chat.boundary()["shortened_messages"]
        return chat

    def refused_once(self):
        """An overflow that states no limit leaves a ceiling, which only the stored state knows."""
        chat = self._talk(self._open("refused-once"), 10, ROUND * 2)
        chat.model.script(Error(400, "Your input exceeds the context window of this model."))
        assert self._talk(chat, 2).boundary()["hidden_turns"]
        return chat

    def _squeeze(self, chat):
        """Force a token cut with one request's large tool definition, and go on without it.

        The whole history then fits again, so a plan made afresh would cut nothing.
        """
        chat.body = {"tools": [chat.wire.TOOL | {"description": ROUND * 36}]}
        self._talk(chat, 1)
        chat.body = {}
        self._talk(chat, 2)

    def _open(self, name, api="chat", **options):
        model = self.upstream.model(name=name)
        return Conversation(self.server, model, api, **{"workspace": WORKSPACE, "id": name} | options)

    def _talk(self, chat, turns, more="", **policy):
        """Take turns. The conversation's own `policy` is set after the first of them."""
        for turn in range(turns):
            chat.say(f"How is the {TREES[chat.turn % len(TREES)]} doing? {more}".strip())
            if policy and not turn:
                ok(chat.rest("PATCH", "/policy", policy))
            chat.settle()
        return chat

    def _pin(self, chat, turn):
        message = next(row for row in chat.messages() if row["turn"] == turn)
        assert chat.rest("PUT", f"/messages/{message['id']}/pin").is_success
