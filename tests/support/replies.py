"""What the upstream can be told to do. A plain string stands for `Say(string)`."""

import threading
from dataclasses import dataclass, field

from tests.support.environment import eventually, unique


@dataclass
class Call:
    name: str = "lookup"
    arguments: dict = field(default_factory=lambda: {"query": "weather"})
    id: str = field(default_factory=lambda: unique("call"))
    extra: dict = field(default_factory=dict)  # vendor fields on the call


@dataclass
class Say:
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    reasoning: str | None = None
    cut_off: bool = False
    extra: dict = field(default_factory=dict)  # vendor fields on the message, or on its text block
    body: dict = field(default_factory=dict)  # vendor fields on the response
    headers: dict = field(default_factory=dict)
    usage: "Tokens | None" = None  # reported in place of the real count


@dataclass
class Tokens:
    prompt: int
    completion: int
    cached: int = 0
    written: int | None = None


@dataclass
class Error:
    """An error in the envelope of the request's API."""

    status: int = 500
    message: str = "The upstream had an error"
    code: str | None = None
    headers: dict = field(default_factory=dict)


@dataclass
class Raw:
    """Exact bytes. Each piece is written on its own, and a `Gate` among them pauses the reply."""

    pieces: list
    status: int = 200
    content_type: str = "text/event-stream"
    headers: dict = field(default_factory=dict)


@dataclass
class Reset:
    """Drop the connection: before the headers, or after so many events of a stream."""

    after: int | None = None
    reply: object = None


class Gate:
    """Hold requests until `release()`: before the headers, or after so many events of a stream."""

    def __init__(self, reply=None, after=None):
        self.reply = reply
        self.after = after
        self.held = []
        self.released = threading.Event()

    def wait(self, count=1):
        """Block until `count` requests have reached the gate, and return the last of them."""
        eventually(lambda: len(self.held) >= count, "a request to reach the gate")
        return self.held[count - 1]

    def release(self):
        self.released.set()
