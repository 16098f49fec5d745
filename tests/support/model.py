"""A model of the test upstream: its rules, its script and the requests that it received."""

import json
from collections import deque
from dataclasses import dataclass, field
from itertools import takewhile

from tests.support.environment import eventually, unique
from tests.support.replies import Error, Tokens
from tests.support.rules import Refusal, check_breakpoints, check_template, check_tool_pairs
from tests.support.transcript import Transcript, count_tokens
from tests.support.wire import WIRES, responses

ENTRY_TOKENS = 4


class Request(Transcript):
    """A request as the upstream received it."""

    def __init__(self, method, path, query, headers, body):
        super().__init__([])
        self.method, self.path, self.query, self.headers, self.body = method, path, query, headers, body
        self.api = None
        self.tokens = 0
        self.status = None
        self.error = None
        self.usage = None
        self.closed_early = False

    @property
    def messages(self):
        return self.body[WIRES[self.api].FIELD]

    @property
    def thinks(self):
        """With a budget for thinking, Anthropic turns it off in a turn that does not open with it."""
        replies = list(takewhile(lambda entry: entry.role != "user", reversed(self.entries)))
        first = next((entry for entry in reversed(replies) if entry.role == "assistant"), None)
        return not first or first.parts[0].kind == "reasoning"

    def read_as(self, api):
        self.api = api
        self.entries = WIRES[api].read(self.body)
        self.tokens = _size(self.entries) + count_tokens(json.dumps(self.body.get("tools") or "")[1:-1])


def _size(entries):
    return sum(ENTRY_TOKENS + sum(part.tokens for part in entry.parts) for entry in entries)


def answer(request):
    return f"Answer [a{request.turns[-1]}]" if request.turns else "Answer"


@dataclass(eq=False)
class Model:
    name: str = field(default_factory=lambda: unique("model"))
    default: object = answer  # the reply once the script has run out
    window: int | None = None
    counts_reply: bool = False  # whether the request's cap counts against the window too
    overflow: object = None  # a reply in place of the API's usual overflow error
    listing: dict = field(default_factory=dict)  # more fields for its entry in the model list
    usage: str = "reported"  # or "never", or "rejected": `stream_options` is refused
    template: bool = True  # whether roles must alternate, with instructions only at the start
    signed: bool = False  # whether thinking blocks are checked against their prefix
    exacting: bool = (
        False  # whether it takes a late `system` message, in its place, and binds items to reasoning
    )
    cache: object = None  # one of `tests.support.cache`, in place of a match with the request before
    breakpoints: bool = True  # whether it takes `prompt_cache_breakpoint`
    requests: list[Request] = field(default_factory=list, repr=False)
    queue: deque = field(default_factory=deque, repr=False)

    def script(self, *replies):
        """Use these for the next valid requests, one each."""
        self.queue.extend(replies)

    @property
    def last(self):
        return self.requests[-1]

    @property
    def refused(self):
        """Why each request that broke a rule or the window was refused."""
        return [request.error for request in self.requests if request.error]

    def wait(self, count=1):
        eventually(lambda: len(self.requests) >= count, f"request {count} to {self.name}")
        return self.requests[count - 1]

    def reply_to(self, request):
        self.requests.append(request)
        try:
            self.check(request)
        except Refusal as refusal:
            request.error = str(refusal)
            return Error(400, request.error)
        needed = request.tokens + (_cap(request.body) if self.counts_reply else 0)
        if self.window and needed > self.window:
            request.error = WIRES[request.api].overflow(needed, self.window)
            return self.overflow or Error(400, request.error, "context_length_exceeded")
        return self.queue.popleft() if self.queue else self.default

    def check(self, request):
        """Raise Refusal if the request breaks a rule."""
        if request.api == "responses" and responses.hides_history(request.body):
            return
        WIRES[request.api].check(request.body, self)
        check_breakpoints(request, self.breakpoints and request.api != "messages")
        check_tool_pairs(request.entries)
        if self.template:
            check_template(request.entries, late_system=self.exacting)

    def measure(self, request, say):
        """The usage to report. What the request shares with the one before it counts as cached."""
        if self.usage == "never":
            return None
        position = self.requests.index(request)
        before = self.requests[position - 1].entries if position else []
        shared = takewhile(lambda pair: pair[0] == pair[1], zip(before, request.entries, strict=False))
        written = " ".join([say.text, say.reasoning or "", *(json.dumps(c.arguments) for c in say.calls)])
        in_cache = [_size(a for a, _ in shared)]
        if self.cache:
            in_cache = [int(share * request.tokens) for share in self.cache.use(request)]
        return say.usage or Tokens(request.tokens, count_tokens(written), *in_cache)


def _cap(body):
    return body.get("max_tokens") or body.get("max_completion_tokens") or body.get("max_output_tokens") or 0
