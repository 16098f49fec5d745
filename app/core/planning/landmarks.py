"""Finding the standing context in a history: what has to outlive every cut."""

from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase

import xxhash
from msgspec.structs import replace

from app.core.history import steps
from app.core.history.chain import Position
from app.core.history.steps import Read
from app.core.planning import cut_points
from app.core.planning.plan import PlanInput
from app.core.planning.state import Landmarks, Piece, Standing
from app.core.shortening import CLEARED_TOKENS, REF_TOKENS
from app.core.tokens import MESSAGE_TOKENS, estimate
from app.jsontext import utf8

WORDS = "the user's words"
"""The name for what a user says in mid-turn, beside a tool's result. It stands while that turn is sent."""
# Each exchange stores the items, so they are bounded.
_FEW_ITEMS, _MOST_ITEMS, _MOST_WORDS = 48, 400, 8


def scan(given: PlanInput) -> Landmarks:
    """Bring the carried landmarks up to the end of the history."""
    history, known = given.history, given.state.landmarks
    # A known client's standing context lies in the very messages that it rewrites.
    reworded = [each.key for each in history.rewording.wordings] if given.client.name else []
    rules = name_for(given.client.name, *given.policy.keep_tools, *reworded)
    if not known or known.rules != rules or known.scanned > len(history):
        known = Landmarks(rules)
    start = known.scanned
    items = [
        replace(item, answered=None) if item.answered and item.answered >= start else item
        for item in known.items
        if item.pieces[0].position < start
    ]
    history.spend_on(start, len(history))
    for group in steps.grouped(steps.read(history, given.parse, start, len(history))):
        start = group[0].meta.position
        if any(item.open_call for item in items):
            items = _answering(items, group)
        items += _items_in(given, group)
    return Landmarks(rules, start, _bounded(items))


def pinned(given: PlanInput, position: Position) -> Standing:
    """Make one message standing context. A call or a result brings its step along, as the APIs demand."""
    history, name = given.history, (f"pin {position}",)
    meta = history[position]
    if meta.role != "tool" and (meta.role != "assistant" or meta.speaker is None):
        return Standing(name, (Piece(position, meta.tokens),))
    start = max(cut_points.at_or_before(given, position), steps.lead_end(history, meta.turn))
    stop = position + 1
    while (
        stop < len(history)
        and history[stop].role in ("assistant", "tool")
        and history[stop - 1].role != "user"
    ):
        if history[stop].role == "assistant" and history[stop - 1].role == "tool":
            break
        stop += 1
    groups = steps.grouped(steps.read(history, given.parse, start, stop))
    step = next(group for group in groups if group[-1].meta.position >= position)
    pieces = [
        Piece(position, meta.tokens) if each.position == position else each for each in _pieces(step, ())
    ]
    return Standing(name, tuple(pieces))


def in_force(items: Sequence[Standing], horizon: int) -> list[Standing]:
    """Leave out the items that newer ones, before the horizon, have superseded."""
    covered: set[str] = set()
    found = []
    for item in reversed(items):
        if not covered.issuperset(item.names):
            found.append(item)
        if item.pieces[0].position < horizon and item.names != (WORDS,):
            covered.update(item.names)
    return found[::-1]


def name_for(*texts: str | None) -> str:
    """Make a short name for some text."""
    return xxhash.xxh32_hexdigest(utf8("\0".join([text or "" for text in texts])))


def _items_in(given: PlanInput, group: Sequence[Read]) -> Iterator[Standing]:
    client, history = given.client, given.history
    for meta, message in (each for each in group if each.meta.tokens):
        whole = Piece(meta.position, meta.tokens)
        if meta.role in ("system", "user") and message.directives:
            yield Standing((*message.directives, *client.system_names(message)), (whole,))
        elif meta.role == "system":
            if names := client.system_names(message):
                yield Standing(names, (whole,))
        elif name := client.made_up(message):
            after = history[min(meta.position + 1, len(history) - 1)]
            reply = [Piece(after.position, after.tokens)] if after.role == "assistant" else []
            yield Standing((name,), (whole, *reply))
        elif meta.role != "assistant":
            blocks = list(client.standing_blocks(message, meta.turn))
            if group[0].meta.role == "assistant" and meta.role == "tool" and (words := client.words(message)):
                blocks.append(((WORDS,), words))
            for names, text in blocks:
                yield Standing(
                    names, (Piece(meta.position, MESSAGE_TOKENS + estimate(text), blocks=names[:1]),)
                )
    if group[0].meta.role == "assistant":
        yield from _step_items(group, given.policy.keep_tools, is_newest=group[-1].meta == history.last)


def _step_items(step: Sequence[Read], keep_tools: Collection[str], is_newest: bool) -> Iterator[Standing]:
    """Find the reasons to keep a step: it loads tools or a skill, or one of its calls is still open."""
    parts = [part for _, message in step for part in message.parts]
    results = {part.call_id: part for part in parts if part.kind == "result"}
    if names := [
        name for meta, message in step if meta.role in ("assistant", "tool") for name in message.directives
    ]:
        yield Standing(tuple(names), _pieces(step, ()))
    for call in (part for part in parts if part.kind == "call" and part.call_id):
        assert call.call_id
        result = results.get(call.call_id)
        if result and result.loads:
            yield Standing(tuple(f"loaded {tool}" for tool in result.loads), _pieces(step, [call.call_id]))
        elif any(fnmatchcase((call.name or "").lower(), glob.lower()) for glob in keep_tools):
            yield Standing((f"result {name_for(call.name, call.text)}",), _pieces(step, [call.call_id]))
        if result.running if result else not is_newest and not _answered_opaquely(step, call.call_id):
            yield Standing((f"call {call.call_id}",), _pieces(step, [call.call_id]), call.call_id)


def _answered_opaquely(group: Sequence[Read], call_id: str) -> bool:
    """Tell whether a built-in tool's output, which has no result part, answers a call."""
    return any(meta.role == "tool" and message.json.get("call_id") == call_id for meta, message in group)


def _answering(items: Sequence[Standing], group: Sequence[Read]) -> list[Standing]:
    """Note the late results that a group holds."""
    late = {
        part.call_id or message.json.get("call_id"): meta.position
        for meta, message in group
        if meta.role == "tool"
        for part in message.parts
        if not part.running
    }
    return [
        replace(item, answered=late[item.open_call]) if item.open_call and item.open_call in late else item
        for item in items
    ]


def _pieces(step: Sequence[Read], call_ids: Collection[str]) -> tuple[Piece, ...]:
    """Give a step with only the results of these calls."""
    pieces = []
    for meta, message in step:
        if meta.role == "assistant":
            pieces.append(Piece(meta.position, meta.tokens))
        elif meta.role == "tool":
            outputs = [part for part in message.parts if part.kind in ("result", "media")]
            others = [
                part.tokens - CLEARED_TOKENS - REF_TOKENS for part in outputs if part.call_id not in call_ids
            ]
            saved = sum([tokens for tokens in others if tokens > 0])
            # By number, since a client may rename its calls.
            results = [part for part in outputs if part.kind == "result"]
            kept = tuple(number for number, part in enumerate(results) if part.call_id in call_ids)
            pieces.append(Piece(meta.position, meta.tokens - saved, kept))
    return tuple(pieces)


def _bounded(items: list[Standing]) -> tuple[Standing, ...]:
    stale = [item for item in items if item.names == (WORDS,)][:-_MOST_WORDS]
    if stale:
        items = [item for item in items if item not in stale]
    if len(items) > _FEW_ITEMS:
        # Superseded items linger a while, since one may be part of the context until the next cut.
        items = in_force(items, items[-_FEW_ITEMS // 2].pieces[0].position)
    return tuple(
        items if len(items) <= _MOST_ITEMS else items[: _MOST_ITEMS // 2] + items[-_MOST_ITEMS // 2 :]
    )
