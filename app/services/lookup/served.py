"""Deciding which stored messages the MCP tools may serve to a model, and resolving a ref to its messages."""

from collections.abc import Callable
from typing import NamedTuple

from app.core.clearing import cleared_by
from app.core.cuts import ManualCut
from app.core.history.chain import MessageMeta
from app.core.refs import read_ref
from app.core.search_scope import SearchScope
from app.errors import NotFound
from app.services.snapshots import main_history
from app.store import conversations, cuts, lookup, messages, pins
from app.store.conversations import ConversationRecord
from app.store.db.database import Connection

Served = Callable[[MessageMeta], bool]


class RefTarget(NamedTuple):
    """The messages that a ref names: `length` consecutive ones, ending at `last`."""

    conversation: ConversationRecord
    last: MessageMeta
    length: int
    served: Served


def served_in(connection: Connection, conversation: ConversationRecord, chapter: int | None) -> Served:
    """Return a predicate that tells whether a message may be served: *Clear context* has not hidden it.

    `chapter` is the number of the messages' closed chapter, 0 for any other branch, and None for the main
    branch. A message with 0 may belong to several branches, so the cuts of every branch apply to it.
    """
    if not conversation.marked:
        return lambda meta: True
    in_force = cuts.of(connection, conversation.pk, in_force=True)
    if chapter is not None:
        rows = [(cut, messages.by_id(connection, conversation.pk, cut.anchor.id)) for cut in in_force]
        clears = [
            cut for cut, row in rows if cut.clears and (not chapter or (row and row.chapter == chapter))
        ]
        return lambda meta: not any(cut.opening < meta.turn and _reaches(cut, meta) for cut in clears)
    main = main_history(connection, conversation)
    cleared = cleared_by([cut for cut in in_force if main.holds(cut.anchor)], main)
    held = [pin for pin in pins.of(connection, conversation.pk) if main.holds(pin.anchor)]
    turns, ids = {pin.anchor.turn for pin in held if pin.scope == "turn"}, {pin.anchor.id for pin in held}
    return lambda meta: not cleared.covers(meta) or meta.turn in turns or meta.id in ids


def _reaches(cut: ManualCut, meta: MessageMeta) -> bool:
    return meta.position <= cut.anchor.position if cut.hidden_steps else meta.turn <= cut.anchor.turn


def resolve(connection: Connection, scope: SearchScope, text: str) -> RefTarget:
    """Find the messages that a ref names, in the first conversation that may serve them.

    Every failure raises the same error, so that it does not reveal whether the text exists.
    """
    if ref := read_ref(text):
        for pk, message_id in lookup.holders(connection, scope, ref.id_prefix):
            conversation = conversations.by_pk(connection, pk)
            row = messages.by_id(connection, pk, message_id)
            if conversation and row and ref.messages <= row.meta.position + 1:
                served = served_in(connection, conversation, None if row.on_main else row.chapter)
                if served(row.meta):
                    return RefTarget(conversation, row.meta, ref.messages, served)
    raise NotFound(
        "Nothing can be read under this ref or id. It may be mistyped, or its text may have been cleared or "
        "erased, or lie outside this scope. Try search_history with only a query."
    )
