"""Recognising a last turn that the client sends back in another wording."""

from collections.abc import Mapping, Sequence

from app.core.history.branch import History
from app.core.history.chain import Anchor, Position
from app.core.history.identity import id_after, identify
from app.core.history.message import ParsedMessage

Reanchored = Mapping[str, Anchor]
"""By the id of a stored message, the message that stands for it in a reworded history."""


def resume_key(history: History, position: Position, reply: ParsedMessage) -> str:
    """Name a reply and all that came before its turn, but not the wording of that turn."""
    return id_after(history.turn_end(history[position].turn - 1).id, identify(reply))


def same_turn(stored: Sequence[ParsedMessage], resent: Sequence[ParsedMessage]) -> bool:
    """Tell whether two turns differ only by reasoning, or by text added to the stored user message."""

    def done(turn: Sequence[ParsedMessage]) -> list[bytes]:
        acts = [
            each for each in turn if each.role == "tool" or (each.role == "assistant" and each.transcript)
        ]
        return [identify(each).digest for each in acts]

    def media(turn: Sequence[ParsedMessage]) -> list[str]:
        return [part.source for each in turn for part in each.parts if part.kind == "media"]

    asked = "\n".join([each.text for each in stored if each.role == "user"])
    contained = all(each.text.strip() in asked for each in resent if each.role == "user")
    return contained and done(stored) == done(resent) and media(stored) == media(resent)


def anchor_in(history: History, reanchored: Reanchored, anchor: Anchor) -> Anchor | None:
    """Find a stored anchor in a history. None: what hangs on it belongs to another branch."""
    anchor = reanchored.get(anchor.id, anchor)
    return anchor if history.holds(anchor) else None
