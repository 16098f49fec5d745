"""Joins the pieces of a context so that its roles still alternate.

Many chat templates refuse two user messages in a row, or a user message after a tool result. Anthropic
refuses a `system` message that is not between a user message and a reply. Where a cut would cause one of
these, a short made-up message, called a bridge, is inserted.
"""

from collections.abc import Callable

from app import jsontext
from app.core.history.message import Role
from app.dialects.base import Dialect
from app.jsontext import Encoded

_UNDERSTOOD = "Understood."
_EXAMPLES = 6
_GO_ON = "[Cutline left out messages here.]"


class Joiner:
    """Collects the messages that are sent, and inserts bridges between them on request."""

    def __init__(self, dialect: Dialect, on_bridge: Callable[[str], None]) -> None:
        self._dialect = dialect
        self._on_bridge = on_bridge
        self._bodies: list[Encoded] = []
        self._replies: dict[int, str] = {}
        self._role: Role | None = None
        self._reply: str | None = None

    def __len__(self) -> int:
        return len(self._bodies)

    def bridge_to(self, role: Role) -> None:
        """Add what must come between the last message and one in this role."""
        if role == "system" and not self._dialect.places_system:
            return
        if (
            self._role in (("system",) if role == "system" else ("user", "tool", "system"))
            and role != "assistant"
        ):
            self._replies[len(self)] = self._reply or _UNDERSTOOD
            if not self._reply:
                self._on_bridge(_UNDERSTOOD)
            # This is a placeholder, which `bodies` fills in once the real messages are known.
            self.add([b""], "assistant")
        if self._role in (None, "assistant") and role in ("assistant", "system"):
            self._on_bridge(_GO_ON)
            self.add([jsontext.dumps(self._dialect.say("user", _GO_ON))], "user")

    def add(self, bodies: list[Encoded], last_role: Role, reply: str | None = None) -> None:
        """Add messages. `reply` is the made-up answer to the last, should it need one."""
        self._bodies += bodies
        self._reply = reply
        if last_role != "system" or self._dialect.places_system:
            self._role = last_role

    def bodies(self, last_reply: Callable[[], list[Encoded]]) -> list[Encoded]:
        """Return the messages, with the made-up replies filled in.

        A made-up reply copies the shape of the real ones. The context may hold none of those, so `last_reply`
        supplies the history's newest as an example.
        """
        real = [*last_reply(), *self._bodies[-_EXAMPLES:]] if self._replies else []
        for at, text in self._replies.items():
            self._bodies[at] = jsontext.dumps(self._dialect.say_among(text, real))
        return self._bodies
