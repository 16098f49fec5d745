"""Which messages a model is served, and which one a ref names."""

from collections.abc import Callable
from typing import NamedTuple

from app.core.clearing import cleared_by
from app.core.history.chain import MessageMeta
from app.core.reach import Reach
from app.core.refs import read_ref
from app.errors import NotFound
from app.services.snapshots import main_history
from app.store import conversations, cuts, lookup, messages, pins
from app.store.conversations import ConversationRecord
from app.store.db.database import Connection

Served = Callable[[MessageMeta], bool]


class Run(NamedTuple):
    """The messages that a ref names: so many, which end at `last`."""

    conversation: ConversationRecord
    last: MessageMeta
    length: int
    served: Served


def served_in(connection: Connection, conversation: ConversationRecord, *, on_main: bool = True) -> Served:
    """Give the test of whether a message may be served: *Clear context* has not hidden it.

    A message off the main branch may lie on many branches, so there the cuts of them all count.
    """
    if not conversation.marked:
        return lambda meta: True
    main, in_force = (
        main_history(connection, conversation),
        cuts.of(connection, conversation.pk, in_force=True),
    )
    if not on_main:
        clears = [cut for cut in in_force if cut.strategy != "summarize"]
        return lambda meta: not any(cut.opening < meta.turn <= cut.anchor.turn for cut in clears)
    cleared = cleared_by([cut for cut in in_force if main.holds(cut.anchor)], main)
    held = [pin for pin in pins.of(connection, conversation.pk) if main.holds(pin.anchor)]
    turns, ids = {pin.anchor.turn for pin in held if pin.scope == "turn"}, {pin.anchor.id for pin in held}
    return lambda meta: not cleared.covers(meta) or meta.turn in turns or meta.id in ids


def resolve(connection: Connection, reach: Reach, text: str) -> Run:
    """Find what a ref names, in the first conversation that serves it. Every failure reads the same."""
    if ref := read_ref(text):
        for pk, message_id in lookup.holders(connection, reach, ref.id_prefix):
            conversation = conversations.by_pk(connection, pk)
            row = messages.by_id(connection, pk, message_id)
            if conversation and row and ref.messages <= row.meta.position + 1:
                served = served_in(connection, conversation, on_main=row.on_main)
                if served(row.meta):
                    return Run(conversation, row.meta, ref.messages, served)
    raise NotFound(
        "Nothing can be read under this ref or id. It may be mistyped, or its text may have been cleared or "
        "erased, or lie outside this scope. Try search_history with only a query."
    )
