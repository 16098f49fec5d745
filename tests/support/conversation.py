"""A client that holds one conversation through Cutline, in any of the three APIs."""

import json
from dataclasses import dataclass

import httpx

from tests.support.checks import ok
from tests.support.environment import eventually, unique
from tests.support.model import Request
from tests.support.replies import Call, Say
from tests.support.sse import read_events
from tests.support.transcript import Transcript
from tests.support.wire import WIRES


@dataclass
class Exchange:
    response: httpx.Response
    reply: list[dict]  # the reply's messages, as the client would send them back
    sent: Request | None  # what the model last received

    @property
    def hidden_turns(self):
        return int(self.response.headers["x-context-hidden-turns"])


class Conversation:
    """`id=None` sends no id, and learns it from the replies. `body` holds more fields for each request."""

    def __init__(
        self,
        server,
        model,
        api="chat",
        *,
        workspace=None,
        agent=None,
        id="chat",
        history="full",
        stream=False,
        instructions=None,
        headers=None,
        body=None,
    ):
        self.server, self.model, self.api, self.wire = server, model, api, WIRES[api]
        self.workspace, self.agent = workspace or unique("workspace"), agent
        self.id, self.sends_id = id, id is not None
        self.history, self.stream, self.instructions = history, stream, instructions
        self.headers, self.body = headers or {}, body or {}
        self.transcript = []
        self.turn = 0
        self._turn_starts = []

    def say(self, text="Question", *, calls=0, rounds=1, output="Sunny", reply=None, image=None, marked=True):
        """Take a whole turn: the user's message, `rounds` of `calls` (a number or a list), and the answer."""
        for _ in range(rounds if calls else 0):
            self.model.script(Say(calls=[Call() for _ in range(calls)] if isinstance(calls, int) else calls))
        if reply is not None:
            self.model.script(reply)
        exchange = self.ask(text, image=image, marked=marked)
        while outputs := [(call.call_id, output) for call in self.read(exchange.reply).parts("call")]:
            exchange = self.send(self.wire.results(outputs))
        return exchange

    def talk(self, turns, text="Question", **options):
        """Take several turns, and return the last exchange."""
        return [self.say(text, **options) for _ in range(turns)][-1]

    def ask(self, text="Question", *, image=None, marked=True, after=()):
        """Start a turn with one request. `after` holds messages that go before the user's."""
        start = len(self.transcript) + len(after)
        exchange = self.send([*after, self.question(text, image) if marked else self.wire.user(text, image)])
        self._turn_starts.append(start)
        self.turn += 1
        return exchange

    def question(self, text="Question", image=None):
        return self.wire.user(f"[q{self.turn + 1}] {text}", image)

    def send(self, messages):
        """Send new messages, expect a reply, and add both to the client's transcript."""
        response = self.post(messages)
        assert response.status_code == 200, response.text
        if self.stream:
            events = read_events(response.content)
            assert not [event for event in events if event.get("error") or event.get("type") == "error"]
            reply = self.wire.streamed_messages(events)
        else:
            reply = self.wire.reply_messages(response.json())
        self.id = response.headers.get("x-conversation-id", self.id)
        self.transcript += [*messages, *reply]
        return Exchange(response, reply, self.model.last if self.model.requests else None)

    def post(self, messages=None, *, stream=False):
        """Send new messages (by default the next question) and expect nothing. `stream` leaves it unread."""
        return self.server.http.send(self.request(messages), stream=stream)

    def request(self, messages=None):
        messages = [self.question()] if messages is None else messages
        earlier = self.transcript if self.history == "full" else []
        body = {"model": self.model.name} | self.wire.request(self.instructions, [*earlier, *messages])
        body |= ({"stream": True} if self.stream else {}) | self.body
        headers = {
            "content-type": "application/json",
            "anthropic-version": "2023-06-01" if self.api == "messages" else None,
            "x-workspace": self.workspace,
            "x-agent": self.agent,
            "x-conversation-id": self.id if self.sends_id else None,
            "x-history": None if self.history == "full" else self.history,
        } | self.headers
        headers = {name: value for name, value in headers.items() if value is not None}
        path = f"/v1{self.wire.PATH}"
        return self.server.http.build_request("POST", path, content=json.dumps(body), headers=headers)

    def rewind(self, turns):
        """Forget all but the first `turns` turns, as a client does before an edit or a regeneration."""
        del self.transcript[self._turn_starts[turns] :], self._turn_starts[turns:]
        self.turn = turns

    def read(self, messages):
        return Transcript(self.wire.read({self.wire.FIELD: messages}))

    @property
    def workspace_path(self):
        return f"/api/v1/workspaces/{self.workspace}"

    @property
    def path(self):
        return f"{self.workspace_path}/conversations/{self.id}"

    def rest(self, method, route="", body=None, **params):
        """Call a route under this conversation, and expect nothing."""
        headers = {name: self.headers[name] for name in self.headers.keys() & {"authorization", "x-api-key"}}
        if body is not None:
            headers["content-type"] = "application/json"
        content = None if body is None else json.dumps(body)
        return self.server.http.request(
            method, self.path + route, content=content, params=params, headers=headers
        )

    def get(self, route="", **params):
        return ok(self.rest("GET", route, **params))

    def policy(self, **fields):
        """Set fields on the workspace, which works before the conversation exists."""
        return ok(self.server.http.patch(f"{self.workspace_path}/policy", json=fields))

    def summarize_with(self, summarizer, **fields):
        return self.policy(strategy="summarize", summarizer_model=summarizer.name, **fields)

    def compact(self, **body):
        return ok(self.rest("POST", "/compact", {"wait": True} | body))

    def undo(self, **body):
        return ok(self.rest("POST", "/undo", body))

    def usage(self):
        return self.get("/usage")

    def context(self):
        """What the next request would carry."""
        context = self.get("/context")
        instructions = {"messages": "system", "responses": "instructions"}.get(self.api, "")
        body = {self.wire.FIELD: context["messages"], instructions: context["instructions"]}
        return Transcript(self.wire.read(body))

    def boundary(self):
        return self.get("/context", include_messages=False)["boundary"]

    def messages(self, **params):
        return read_all(self.get, "/messages", **{"limit": 1000} | params)

    def stored(self):
        """The main branch, in the conversation's API."""
        return [row["message"] for row in self.messages()]

    def settle(self):
        """Wait until no summary is being written."""
        eventually(lambda: self.usage()["state"] != "summarizing", "the summary to end")


def read_all(get, route, **params):
    """Follow a list's cursors to its end."""
    page = get(route, **params)
    rows = page["data"]
    while page["next_cursor"]:
        page = get(route, **params, cursor=page["next_cursor"])
        rows += page["data"]
    return rows
