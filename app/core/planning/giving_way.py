"""Choosing what gives way when a request cannot fit with all that a cut would keep."""

from collections.abc import Iterator

from msgspec.structs import replace

from app.core.history import steps
from app.core.history.chain import Position, Turn
from app.core.planning.sizing import DIGEST, Sizer
from app.core.planning.state import Standing, TrimState

Claim = Turn | str
"""Something that claims room through every cut: an opening or pinned turn, or the key of anything else."""


def without(trim: TrimState, claims: list[Claim]) -> TrimState:
    released = tuple(sorted(claim for claim in claims if not isinstance(claim, str)))
    return replace(
        trim, released=released, yielded=tuple(sorted(each for each in claims if isinstance(each, str)))
    )


def claims(size: Sizer, least: TrimState) -> tuple[list[Claim], list[Claim]]:
    """List the standing context, and then the weaker claims. In each, the last to give way comes first."""
    layout, history = size.layout, size.layout.given.history
    whole = without(least, [])

    def tokens_of(item: Standing) -> int:
        return sum([piece.tokens for piece in item.pieces])

    def turn_tokens(turn: Turn) -> int:
        return history.turn_end(turn).total_tokens - history.turn_end(turn - 1).total_tokens

    def smallest_first(sizes: dict[Claim, int]) -> list[Claim]:
        return sorted(sizes, key=sizes.__getitem__)

    pins: dict[Claim, int] = {item.key: tokens_of(item) for item in layout.pinned_messages}
    pins |= {turn: turn_tokens(turn) for turn in layout.given.pinned}
    # A late result is refused without its call, so a call never gives way.
    items = [item for item in layout.standing(whole) if item.key not in pins and not item.open_call]
    standing: dict[Claim, int] = {item.key: tokens_of(item) for item in items}
    standing |= {key: insert.tokens for key, insert in layout.inserts(whole).items()}
    openings: dict[Claim, int] = {
        turn: turn_tokens(turn) for turn in layout.kept(size.boundary(whole), whole) if turn not in pins
    }
    digest = [DIGEST] if size.digest_tokens else []
    return smallest_first(standing), [*smallest_first(pins), *smallest_first(openings), *digest]


def granted(size: Sizer, least: TrimState, ranked: list[Claim], limit: float) -> list[Claim]:
    """Grant each claim in turn if it fits, and give those refused. So a large one takes no other along."""
    refused = list(ranked)
    for claim in ranked:
        trial = [each for each in refused if each != claim]
        if size(without(least, trial)) <= limit:
            refused = trial
    return refused


def oversized(size: Sizer, trim: TrimState, room: float) -> Iterator[Position]:
    """Find the older messages of plain text that could not be sent even alone, newest first.

    It looks only as far back as a context could reach.
    """
    given, scale = size.layout.given, size.calibration.scale
    history, start = given.history, size.boundary(trim)
    newest, reach = newest_question(size), room
    for position in range(newest - 1, start - 1, -1):
        meta = history[position]
        tokens = scale * (meta.tokens - meta.output_tokens - meta.argument_tokens)
        if tokens <= room:
            reach -= tokens
        elif position > start or meta.turn == given.current:
            [(_, message)] = steps.read(history, given.parse, position, position + 1)
            bound = meta.role == "assistant" and history[position - 1].role == "assistant"
            if meta.role != "tool" and not message.has("call") and not bound:
                yield Position(position)
        if reach <= 0:
            return


def newest_question(size: Sizer) -> Position:
    """Give the position of the current turn's last user message, which is never altered."""
    history, current = size.layout.given.history, size.layout.given.current
    start, position = history.turn_start(current), steps.lead_end(history, current) - 1
    while position > start and history[position].role != "user":
        position -= 1
    return Position(max(position, start))
