"""Reading hidden turns and steps into the digest's entries."""

import re
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from app.core.client import Client
from app.core.history import steps, text_calls
from app.core.history.branch import History
from app.core.history.calls import Call, calls_in
from app.core.history.chain import MessageMeta, Position, Turn
from app.core.history.steps import Read
from app.core.quoting import quoted
from app.core.refs import ref_to
from app.core.tokens import estimate

WORTH_A_STUB = 250
"""An entry with more tokens than this gets a stub, which can replace it when room is short."""
HEADING_TOKENS = 9
"""The size of the heading over a run of the work log."""
_STUB_CHARACTERS, _TARGET_CHARACTERS, _PATH_CHARACTERS, _MOST_FILES = 100, 80, 300, 20
_LONGEST_ACKNOWLEDGEMENT = 10
_MARKUP = re.compile(r"</[^>]*>|<(?:parameter|function)=|[<>`]")


class Rank(IntEnum):
    """The order in which entries are evicted. Those up to `REMARK` are the work log."""

    READ = 0
    CALL = 1
    CHANGE = 2
    REMARK = 3
    """The model's own words in a step, or a subagent's report."""
    FILES = 4
    CLOSING = 5
    USER = 6


class Entry(NamedTuple):
    """One quotation or log line in the digest."""

    position: Position
    turn: Turn
    rank: Rank
    text: str
    tokens: int
    whole: bool = False
    """Whether it holds its message's words in full."""
    stub: str | None = None
    """A short replacement for when the entry is too long to keep: its start, and a ref to the message."""

    @property
    def in_log(self) -> bool:
        return self.rank <= Rank.REMARK


class EntryReader:
    """Makes the entries of one history."""

    def __init__(self, history: History, client: Client) -> None:
        self._history, self._client = history, client

    def of_turn(self, messages: Sequence[Read], reply_before: str) -> Iterator[Entry]:
        """Yield the entries for a whole turn. `reply_before` is the last reply of the turn before it."""
        lead, *rest = steps.grouped(messages)
        client, first = self._client, lead[0].message
        is_output = not client.coding_agent and text_calls.is_output(reply_before, first.text)
        said = [] if is_output else [entry for each in lead for entry in self._said_in(each)]
        yield from said
        if not rest or any(client.made_up(message) for _, message in lead):
            return
        calls = [calls_in(step, client, self._history) for step in rest]
        meta, ending = _reply_in(rest[-1])
        text_call = None if client.coding_agent or any(calls) else text_calls.call_in(ending)
        if text_call and (text_call.is_certain or is_output) and not text_call.is_to_the_user:
            yield from _remark(meta, text_call.words, whole=False)
            yield _line(
                meta, Rank.CALL, "call", _start_of(" ".join(_MARKUP.sub(" ", text_call.markup).split()))
            )
        elif client.coding_agent or is_output or any(calls):
            for step, its_calls in zip(rest, calls, strict=True):
                if step is not rest[-1] or its_calls:
                    yield from self._step_entries(step, its_calls)
                elif ending and (said or len(ending) > _LONGEST_ACKNOWLEDGEMENT):
                    yield _labelled(meta, Rank.CLOSING, "how the assistant ended it", ending)
            yield from _changed_files(messages[-1].meta, [call for each in calls for call in each])

    def of_steps(self, messages: Sequence[Read]) -> Iterator[Entry]:
        """Yield the entries for the hidden steps of a turn whose later steps are still sent."""
        for step in steps.grouped(messages):
            yield from self._step_entries(step, calls_in(step, self._client, self._history))

    def _step_entries(self, step: Sequence[Read], calls: Sequence[Call]) -> Iterator[Entry]:
        client, metas = self._client, {meta.position: meta for meta, _ in step}
        for meta, message in step:
            if meta.role == "assistant":
                yield from _remark(meta, message.text)
        for call in calls:
            meta = metas[call.position]
            yield _call_line(meta, call)
            yield from _remark(meta, client.words_to_user(call.part), whole=False)
            meta = metas.get(Position(call.result_position), meta)
            if answer := call.answer:
                asked = "\n".join(each for each in call.questions if each not in answer)
                label = (
                    f"the answer to: {_start_of(asked, _PATH_CHARACTERS)}" if asked else "the user's answer"
                )
                yield _labelled(meta, Rank.USER, label, answer, in_step=True)
            elif call.reason:
                label = f"why {call.name} {_start_of(call.target)}".strip() + " was refused"
                yield _labelled(meta, Rank.USER, label, call.reason, in_step=True)
            elif client.is_report(call.part, call.output):
                yield _report(meta, call.output)
            for notice in (call.result.text[at.start : at.stop] for at in call.notices if call.result):
                if words := client.words_in_notice(notice):
                    label = f"a message from the user, passed on at the end of {call.name}'s output"
                    yield _labelled(meta, Rank.USER, label, words, in_step=True)
                elif report := client.report_in(notice):
                    yield _report(meta, report)
        for each in step:
            if each.meta.role != "assistant":
                yield from self._said_in(each, in_step=True)

    def _said_in(self, read: Read, *, in_step: bool = False) -> Iterator[Entry]:
        """Yield the entries for a message's user words, subagent reports and client-written summary."""
        client, (meta, message) = self._client, read
        texts = [part.text for part in message.parts if part.kind in ("text", "other")]
        if client.begins_chapter(message) and len(summary := max(texts, key=len)) > _STUB_CHARACTERS:
            yield _labelled(meta, Rank.USER, "the client's own summary of earlier work", summary)._replace(
                whole=False
            )
        if message.json.get("type") == "agent_message":
            yield _report(meta, "\n".join(texts))
        elif client.name:
            yield from (_report(meta, report) for report in map(client.report_in, texts) if report)
        if (words := client.words(message)).strip() and not client.is_automatic(message):
            yield _labelled(meta, Rank.USER, "", words, in_step=in_step)


def _reply_in(step: Sequence[Read]) -> tuple[MessageMeta, str]:
    """Return a step's text, with the last message that holds any of it."""
    said = [(meta, text) for meta, message in step if meta.role == "assistant" and (text := message.text)]
    return said[-1][0] if said else step[0].meta, "\n\n".join([text for _, text in said])


def _labelled(meta: MessageMeta, rank: Rank, label: str, words: str, *, in_step: bool = False) -> Entry:
    """Make an entry that quotes words under a label such as `[turn 3, the user's answer]`."""
    if in_step and not label:
        label = "the user, while the work went on"
    name = f"turn {meta.turn}, {quoted(label).replace(']', ')')}" if label else f"turn {meta.turn}"
    text, stub = f"[{name}]\n{quoted(words)}", None
    tokens = estimate(text) + 1
    if tokens > WORTH_A_STUB:
        stub = f"[{name}, the start of {len(words)} characters, {ref_to(meta.id)}]\n{_stub(words)}"
    # An entry inside a step interrupts the work log, so it also pays for the log's next heading.
    return Entry(meta.position, meta.turn, rank, text, tokens + HEADING_TOKENS * in_step, True, stub)


def _remark(meta: MessageMeta, words: str, *, whole: bool = True) -> Iterator[Entry]:
    if words:
        text = quoted(words)
        tokens = estimate(text) + 1
        stub = f"{_stub(words)} [{ref_to(meta.id)}]" if tokens > WORTH_A_STUB else None
        yield Entry(meta.position, meta.turn, Rank.REMARK, text, tokens, whole, stub)


def _report(meta: MessageMeta, report: str) -> Entry:
    return next(_remark(meta, f"[another agent's report]\n{report}\n[end of the report]", whole=False))


def _call_line(meta: MessageMeta, call: Call) -> Entry:
    succeeded, changes = call.outcome == "succeeded", call.changed_files
    rank = (
        Rank.CHANGE if changes or call.outcome == "refused" else Rank.READ if call.only_reads else Rank.CALL
    )
    target = _start_of(
        call.target, _PATH_CHARACTERS if changes or " " not in call.target else _TARGET_CHARACTERS
    )
    return _line(meta, rank, call.name if succeeded else f"{call.name}, {call.outcome}", target)


def _line(meta: MessageMeta, rank: Rank, tool: str, target: str) -> Entry:
    text = quoted(f"[{_start_of(tool)}] {target}".rstrip())
    return Entry(meta.position, meta.turn, rank, text, estimate(text) + 1)


def _changed_files(meta: MessageMeta, calls: Sequence[Call]) -> Iterator[Entry]:
    if files := list(dict.fromkeys(path for call in calls for path in call.changed_files)):
        more = f", and {len(files) - _MOST_FILES} more" if len(files) > _MOST_FILES else ""
        text = f"[turn {meta.turn}, files changed]\n{quoted(', '.join(files[:_MOST_FILES]))}{more}"
        yield Entry(meta.position, meta.turn, Rank.FILES, text, estimate(text) + 1)


def _start_of(text: str, characters: int = _TARGET_CHARACTERS) -> str:
    """Return the start of a text's first line, with a mark if there is more."""
    text = text.strip()
    start = text[:characters].partition("\n")[0]
    return start if start == text else f"{start}…"


def _stub(words: str) -> str:
    return f"{quoted(words[:_STUB_CHARACTERS])}…"
