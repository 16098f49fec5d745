"""Finding the standing items in a history: what the model could not get back after a cut."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

import xxhash
from msgspec.structs import replace

from app.core.client import State
from app.core.history import steps, text_calls
from app.core.history.calls import Call, calls_in
from app.core.history.chain import MessageMeta
from app.core.history.steps import Read
from app.core.planning import pieces
from app.core.planning.given import PlanInput
from app.core.planning.state import ItemKind, Piece, StandingItem, StandingScan
from app.core.tokens import MESSAGE_TOKENS, estimate
from app.jsontext import utf8

WORDS = "the user's words"
"""The item name for text that the user adds beside a tool's result."""
# Each exchange stores the items, so their number is bounded.
_MOST_ITEMS, _MOST_IN_SERIES = 400, 8
_ANSWERS, _REPORTS, _LATER_TASKS = "answers", "reports", "later tasks"
_LONGER_SERIES = {_ANSWERS: 32, _REPORTS: 32}
_SUPERSEDING: tuple[ItemKind, ...] = ("context", "working_state", "task")
# An agent may ask a question or two before its first call.
_TURNS_OF_A_TASK = 3
_TASK_NAME_CHARACTERS = 80


def scan(given: PlanInput) -> StandingScan:
    """Update the inherited scan with the standing items in the messages that it has not yet covered."""
    history, known, policy = given.history, given.state.standing, given.policy
    # A known client rewrites the messages that hold its standing context, so a rewording forces a new scan.
    reworded = [each.key for each in history.rewording.wordings] if given.client.name else []
    rules = name_for(given.client.name, *policy.keep_tools, None, *policy.keep_latest_tools, *reworded)
    rules += given.redactions
    if not known or known.rules != rules or known.scanned > len(history):
        known = StandingScan(rules)
    start = known.scanned
    items = [
        replace(item, late_result=()) if item.late_result and item.late_result[0].position >= start else item
        for item in known.items
        if item.position < start
    ]
    open_calls = {item.open_call: at for at, item in enumerate(items) if item.open_call}
    has_task = any(item.kind == "task" for item in items)
    before = None
    for group in steps.grouped(steps.read(history, given.parse, start, len(history))):
        start = group[0].meta.position
        for at in map(open_calls.get, _answered_in(group)) if open_calls else ():
            if at is not None:
                items[at] = replace(items[at], late_result=pieces.of_step(group, whole_reply=False))
        found = [*_task_items(given, before, group, has_task), *_message_items(given, group)]
        if group[0].meta.role == "assistant":
            found += _step_items(given, group)
        for item in found:
            has_task = has_task or item.kind == "task"
            if item.open_call:
                open_calls[item.open_call] = len(items)
            items.append(item)
        before = group
    return StandingScan(rules, start, _bounded(items, given.state.last_cut.horizon, len(history)))


def in_force(items: Sequence[StandingItem], horizon: int) -> list[StandingItem]:
    """Return the items that newer ones have not superseded or pushed out of their series.

    Only items before `horizon`, the history's length at the last cut, displace others. The context therefore
    stays the same until the next cut.
    """
    covered: set[str] = set()
    counts: Counter[str] = Counter()
    found = []
    for item in reversed(items):
        series = item.part_of
        is_stale = covered.issuperset(item.names) and item.kind in _SUPERSEDING
        if series and not is_stale:
            is_stale = series in covered or counts[series] >= _LONGER_SERIES.get(series, _MOST_IN_SERIES)
            counts[series] += item.position < horizon
        if not is_stale:
            found.append(item)
        if item.kind in _SUPERSEDING and item.position < horizon:
            covered.update(item.names)
    return found[::-1]


def name_for(*texts: str | None) -> str:
    """Return a short hash of some texts, for use as a name."""
    return xxhash.xxh32_hexdigest(utf8("\0".join([text or "" for text in texts])))


def _message_items(given: PlanInput, group: Sequence[Read]) -> Iterator[StandingItem]:
    """Find the directives, the client's own blocks and the user's mid-turn words in a lead or a step."""
    client, history = given.client, given.history
    in_step = group[0].meta.role == "assistant"
    for meta, message in (each for each in group if each.meta.tokens and each.meta.role != "assistant"):
        whole = Piece(meta.position, meta.tokens)
        if meta.role in ("system", "user") and message.directives:
            yield StandingItem("context", (*message.directives, *client.system_names(message)), (whole,))
        elif meta.role == "system":
            if names := client.system_names(message):
                yield StandingItem("context", names, (whole,))
            if client.words(message):
                yield StandingItem("user_words", (WORDS,), (whole,), WORDS)
        elif name := client.made_up(message):
            after = history[min(meta.position + 1, len(history) - 1)]
            reply = [Piece(after.position, after.tokens)] if after.role == "assistant" else []
            yield StandingItem("context", (name,), (whole, *reply))
        else:
            blocks = list(client.standing_blocks(message, meta.turn))
            if in_step and meta.role == "tool" and (words := client.words(message)):
                blocks.append(((WORDS,), words))
            for names, text in blocks:
                piece = Piece(meta.position, MESSAGE_TOKENS + estimate(text), "blocks", names[:1])
                if names == (WORDS,):
                    yield StandingItem("user_words", names, (piece,), WORDS)
                else:
                    yield StandingItem("context", names, (piece,))


def _step_items(given: PlanInput, step: Sequence[Read]) -> Iterator[StandingItem]:
    """Yield the standing items in a step's replies and calls: directives, working state and open calls."""
    replies = [each for each in step if each.meta.role in ("assistant", "tool")]
    if names := [name for _, message in replies for name in message.directives]:
        yield StandingItem("context", tuple(names), pieces.of_step(step))
    for meta, message in replies:
        if meta.role == "assistant" and (state := given.client.state_in_reply(message.text)):
            yield StandingItem("working_state", state.names, pieces.of_step(step), state.part_of)
    is_newest = step[-1].meta == given.history.last
    for call in calls_in(step, given.client, given.history):
        yield from _call_items(given, step, call)
        is_open = call.result.running if call.result else call.outcome == "unanswered" and not is_newest
        if is_open and (call_id := call.part.call_id):
            yield StandingItem("context", (f"call {call_id}",), pieces.of_call(step, call), None, call_id)


def _call_items(given: PlanInput, step: Sequence[Read], call: Call) -> Iterator[StandingItem]:
    """Yield the standing items that keep a call with its result, or a notice appended to the result."""
    if not call.result:
        return
    client, own_name = given.client, (f"result {call.result_position} {call.result_number}",)
    if call.result.loads:
        names = tuple(f"loaded {tool}" for tool in call.result.loads)
        yield StandingItem("context", names, pieces.of_call(step, call))
    elif _matches(call.name, given.policy.keep_tools):
        names = (f"result {name_for(call.name, call.part.text)}",)
        yield StandingItem("context", names, pieces.of_call(step, call))
    elif call.outcome == "succeeded" and (state := _state_set_by(given, call)):
        yield StandingItem("working_state", state.names, pieces.of_call(step, call), state.part_of)
    elif call.answer or call.reason:
        needed = pieces.of_call(step, call, whole_call=bool(call.answer))
        yield StandingItem("user_words", own_name, needed, _ANSWERS)
    elif client.is_report(call.part, call.output):
        yield StandingItem("report", own_name, pieces.of_call(step, call, whole_call=False), _REPORTS)
    for place in call.notices:
        notice, name = call.result.text[place.start : place.stop], (f"{own_name[0]} {place.start}",)
        if client.words_in_notice(notice):
            yield StandingItem("user_words", name, pieces.of_notice(step, call, place), _ANSWERS)
        elif client.report_in(notice):
            yield StandingItem("report", name, pieces.of_notice(step, call, place), _REPORTS)
        elif names := client.names(notice):
            yield StandingItem("context", names, pieces.of_notice(step, call, place))


def _state_set_by(given: PlanInput, call: Call) -> State | None:
    state = given.client.state_set_by(call.part, call.output)
    if not _matches(call.name, given.policy.keep_latest_tools):
        return state
    return State((f"latest {call.name.lower()}", *(state.names if state else ())))


def _matches(tool: str, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(tool.lower(), glob.lower()) for glob in globs)


def _task_items(
    given: PlanInput, before: Sequence[Read] | None, lead: Sequence[Read], has_task: bool
) -> Iterator[StandingItem]:
    """Find what the user has asked of an agent that calls tools in text.

    The first tool output shows that the turns just before it held the task. From then on, each user message
    that is not a tool output is a task too.
    """
    history, first = given.history, lead[0].meta
    if first.role != "user" or first.last_reply < 0 or first.turn == 1 or given.client.coding_agent:
        return
    before = before or list(steps.read(history, given.parse, first.last_reply, first.last_reply + 1))
    is_output = text_calls.is_output(before[-1].message.text, lead[0].message.text)
    if is_output and not has_task:
        turns = range(max(first.turn - _TURNS_OF_A_TASK, 1), first.turn)
        leads = [history.read(history.turn_start(turn), steps.lead_end(history, turn))[0] for turn in turns]
        if asked := _user_pieces(meta for metas in leads for meta in metas):
            yield StandingItem("task", ("first task",), asked)
    elif has_task and not is_output:
        # An agent's repeated reminders start with the same text, so they share a name and the newest wins.
        name = f"task {name_for(lead[0].message.text[:_TASK_NAME_CHARACTERS])}"
        yield StandingItem("task", (name,), _user_pieces(each.meta for each in lead), _LATER_TASKS)


def _user_pieces(metas: Iterable[MessageMeta]) -> tuple[Piece, ...]:
    return tuple(Piece(meta.position, meta.tokens) for meta in metas if meta.role == "user")


def _answered_in(group: Sequence[Read]) -> list[str]:
    """List the calls whose final results a lead or a step holds."""
    return [
        part.call_id or str(message.json.get("call_id"))
        for meta, message in group
        if meta.role == "tool"
        for part in message.parts
        if not part.running
    ]


def _bounded(items: list[StandingItem], horizon: int, end: int) -> tuple[StandingItem, ...]:
    """Drop the items that are no longer in force, and the middle ones if there are still too many."""
    items = in_force(items, horizon)
    if len(items) > _MOST_ITEMS:
        items = in_force(items, end)
    half = _MOST_ITEMS // 2
    return tuple(items if len(items) <= _MOST_ITEMS else items[:half] + items[-half:])
