"""Removes signed thinking that Anthropic would refuse.

Its newer models bind each thinking block to everything before it, and refuse the block if that has changed.
Each exchange therefore stores a hash of the context that its reply was made in. A block goes upstream again
only while the context before it has the same hash.
"""

import re
from collections.abc import Callable, Iterable

import xxhash

from app import jsontext
from app.core.history.chain import MessageMeta
from app.core.planning.plan import Plan
from app.core.planning.state import ExchangeStats
from app.dialects.content import with_thinking
from app.jsontext import Encoded, Json

DEMANDED = re.compile(r"must start with a thinking block|Expected `thinking`")
"""Matches the error with which Anthropic's older models refuse an open tool loop that lacks its thinking."""
BOUND = re.compile(r"bound to a different conversation")
"""Matches the error with which its newer models refuse a block whose prefix has changed."""

_VERSION = re.compile(r"claude-(?:([a-z]+)-)?(\d+)(?:[-.](\d)(?!\d))?")
_FIRST_BINDING = {"fable": (5, 1), "mythos": (5, 1)}
_USUAL_FIRST_BINDING = (5, 5)

Exchanges = Callable[[int, int], Iterable[tuple[str, ExchangeStats]]]
"""Reads the exchanges in a range of positions, oldest first, each with the id of its reply."""


def binds_thinking(model: str, has_budget: bool) -> bool:
    """Tell whether a model refuses a thinking block whose prefix has changed.

    A model with an unknown name is taken to be an older one, which does not, if the request sets a thinking
    budget.
    """
    if not (found := _VERSION.search(model)):
        return not has_budget
    return (int(found[2]), int(found[3] or 0)) >= _FIRST_BINDING.get(found[1], _USUAL_FIRST_BINDING)


class ThinkingFilter:
    """Leaves out the thinking whose prefix has changed.

    The running digest covers which messages went before, in which form, and which kept their thinking.
    """

    def __init__(self, plan: Plan, exchanges: Exchanges | None, head: ExchangeStats | None = None) -> None:
        """Start a filter for one request. With no `exchanges`, all thinking is kept.

        With `head`, thinking is also removed if it was made under other instructions or tools than those.
        """
        self._plan = plan
        self._exchanges = exchanges
        self._head = head
        self._by_span: dict[int, dict[str, ExchangeStats]] = {}
        self._digest = xxhash.xxh3_128()
        self._as_the_client_has_it = True
        self._next_position = 0
        self.left_out: set[int] = set()
        """The positions of the messages that are sent without their thinking."""

    def prefix(self) -> str:
        """Return the hash of the context so far."""
        return self._digest.hexdigest()

    def changed(self, how: object) -> None:
        """Add to the hash something that Cutline added or altered."""
        self._as_the_client_has_it = False
        self._digest.update(ascii(how).encode())

    def admit(self, meta: MessageMeta, body: Encoded, change: object) -> Encoded:
        """Take the next message that is sent, and return it without its thinking if that is out of date."""
        if meta.position != self._next_position:
            self._as_the_client_has_it = False
        self._next_position = meta.position + 1
        stale = meta.role == "assistant" and b'thinking"' in bytes(body) and not self._is_valid(meta)
        if stale and (bare := _without_thinking(jsontext.loads(body))):
            body, change = jsontext.dumps(bare), (change, "bare")
            self.left_out.add(meta.position)
        self._digest.update(meta.id.encode())
        if change:
            self.changed(change)
        return body

    def _is_valid(self, meta: MessageMeta) -> bool:
        span = self._plan.span_at(meta.position)
        if not self._exchanges or not span:
            return True
        if span.start not in self._by_span:
            self._by_span[span.start] = dict(self._exchanges(span.start, span.stop))
        made_in = self._by_span[span.start].get(meta.id)
        if made_in and self._head and made_in.head_digests != self._head.head_digests:
            return False
        # A reply that did not come through Cutline was made over the history as the client has it.
        return made_in.prefix == self.prefix() if made_in and made_in.prefix else self._as_the_client_has_it


def _without_thinking(message: Json) -> Json | None:
    bare = with_thinking(message, lambda part: "")
    return None if bare == message else bare
