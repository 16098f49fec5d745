"""Storing what each answered call cost, and summing those charges for reports."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

import msgspec
from sqlalchemy import Connection, Executable, bindparam, func, select, update

from app.core.savings import Footprint, Reason
from app.store.conversations import ConversationRecord
from app.store.db.database import upsert
from app.store.db.statements import fetch
from app.store.tables.money import GROUPS, TOKENS, charges

Kind = Literal["chat", "side", "summary", "other"]
"""`other` is a call that has no stored exchange, such as an embedding or a reply that broke off."""
DAY_SECONDS = 24 * 3600

_c = charges.c
_LATEST = (
    select(_c.footprint, _c.key_id, _c.run)
    .filter_by(conversation=bindparam("conversation"), kind="chat")
    .order_by(_c.pk.desc())
    .limit(1)
)
_UNPRICED_BATCH = 200
_SUMS = [
    func.count(),
    func.count(_c.usd),
    *(func.sum(_c[name]) for name in (*TOKENS, "usd", "usd_without_cutline")),
]
_FOOTPRINT = msgspec.json.Decoder(Footprint)


class Payer(NamedTuple):
    """Whom a call is charged to. The key and the run are empty where there is none."""

    conversation: int | None
    workspace: str
    agent: str
    key_id: str
    run: str
    project: str | None = None

    def within(self, conversation: ConversationRecord) -> "Payer":
        """Add a stored conversation, and its project unless the request named one."""
        return self._replace(conversation=conversation.pk, project=self.project or conversation.project)


class Charge(NamedTuple):
    kind: Kind
    model: str
    turn: int
    prompt_tokens: int
    cached_tokens: int
    cache_write_tokens: int
    completion_tokens: int
    usd: float | None
    usd_without_cutline: float | None
    break_reason: Reason | None = None
    lost_tokens: int | None = None
    lost_usd: float | None = None
    footprint: bytes | None = None
    unpriced_model: str | None = None
    unpriced_call: bytes | None = None
    call_id: int | None = None


class Latest(NamedTuple):
    """The cache footprint, key and run of a conversation's last chat request."""

    footprint: Footprint | None = None
    key_id: str = ""
    run: str = ""


class Sums(NamedTuple):
    requests: int = 0
    priced: int = 0
    prompt_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    completion_tokens: int = 0
    usd: float = 0
    usd_without_cutline: float = 0


class Period(NamedTuple):
    since: float | None = None
    until: float | None = None


class BreakRecord(NamedTuple):
    reason: Reason
    turn: int
    lost_tokens: int
    lost_usd: float | None
    created_at: float


@cache
def _insert(dialect: str) -> Executable:
    statement: Executable = (
        upsert(dialect, charges).on_conflict_do_nothing(index_elements=["call_id"]).returning(_c.pk)
    )
    return statement


def add(connection: Connection, payer: Payer, moment: float, charge: Charge) -> bool:
    """Store a charge. Returns False if its call is already charged, as after an unacknowledged commit."""
    common = {**payer._asdict(), "created_at": moment, "day": int(moment // DAY_SECONDS)}
    return bool(fetch(connection, _insert(connection.dialect.name), **common, **charge._asdict()))


def next_unpriced_model(connection: Connection, after: str) -> str | None:
    """Return the next `unpriced_model` value after `after`, or None if there is no more."""
    found: str | None = connection.scalar(
        select(func.min(_c.unpriced_model)).where(_c.unpriced_model > after)
    )
    return found


def unpriced(connection: Connection, model: str, after: int) -> list[tuple[int, bytes]]:
    """Read a batch of one model's unpriced calls, each with its primary key."""
    chosen = select(_c.pk, _c.unpriced_call).where(_c.unpriced_model == model, _c.pk > after)
    return [(pk, call) for pk, call in connection.execute(chosen.order_by(_c.pk).limit(_UNPRICED_BATCH))]


def set_price(connection: Connection, pk: int, **dollars: float | None) -> None:
    chosen = update(charges).where(_c.pk == pk, _c.usd.is_(None))
    connection.execute(chosen.values(**dollars, unpriced_model=None, unpriced_call=None))


def latest(connection: Connection, conversation: int) -> Latest:
    for footprint, key_id, its_run in fetch(connection, _LATEST, conversation=conversation):
        return Latest(footprint and _FOOTPRINT.decode(footprint), key_id, its_run)
    return Latest()


def total(rows: Iterable[Sequence[Any]]) -> Sums:
    """Add up rows of sums. PostgreSQL returns token sums as decimals, and an empty sum as null."""
    sums = [sum(filter(None, column)) for column in zip(Sums(), *rows, strict=True)]
    return Sums._make([*map(int, sums[:-2]), *map(float, sums[-2:])])


def by_kind(connection: Connection, conversation: int) -> dict[Kind, Sums]:
    chosen = select(_c.kind, *_SUMS).where(_c.conversation == conversation).group_by(_c.kind)
    return {kind: total([sums]) for kind, *sums in connection.execute(chosen)}


def by_conversation(connection: Connection, conversations: Sequence[int]) -> dict[int, Sums]:
    chosen = select(_c.conversation, *_SUMS).where(_c.conversation.in_(conversations))
    return {pk: total([sums]) for pk, *sums in connection.execute(chosen.group_by(_c.conversation))}


def runs(
    connection: Connection, workspace: str, agent: str | None, prefix: str, offset: int, limit: int
) -> list[tuple[str, float]]:
    """List a workspace's runs, each with the time of its last call, the latest first."""
    last = func.max(_c.created_at)
    chosen = select(_c.run, last).where(
        _c.workspace == workspace, _c.run != "", func.substr(_c.run, 1, len(prefix)) == prefix
    )
    chosen = chosen.filter_by(**({"agent": agent} if agent else {})).group_by(_c.run)
    rows = connection.execute(chosen.order_by(last.desc()).offset(offset).limit(limit))
    return [(run_id, at) for run_id, at in rows]


def breaks(connection: Connection, conversation: int) -> list[BreakRecord]:
    """List a conversation's cache breaks, oldest first."""
    chosen = select(_c.break_reason, _c.turn, _c.lost_tokens, _c.lost_usd, _c.created_at)
    chosen = chosen.where(_c.conversation == conversation, _c.break_reason.is_not(None)).order_by(_c.pk)
    return [BreakRecord(*row) for row in connection.execute(chosen)]


def grouped(
    connection: Connection, workspace: str, column: str, period: Period, **equal: str | None
) -> dict[Any, Sums]:
    """Sum a workspace's charges by a column. Each non-empty value in `equal` filters on its column."""
    chosen = select(_c[column], *_SUMS).where(_c.workspace == workspace)
    chosen = chosen.where(*(_c[name] == value for name, value in equal.items() if value))
    if period.since is not None:
        chosen = chosen.where(_c.day >= int(period.since // DAY_SECONDS), _c.created_at >= period.since)
    if period.until is not None:
        chosen = chosen.where(_c.day <= int(period.until // DAY_SECONDS), _c.created_at < period.until)
    # SQLite would sort every row to group them, so it first groups by a prefix of its index and then sums
    # those groups. PostgreSQL groups by hashing, and needs no such step.
    by_index = connection.dialect.name == "sqlite" and column in GROUPS
    names = GROUPS[: GROUPS.index(column) + 1] if by_index else (column,)
    group, *parts = chosen.group_by(*[_c[name] for name in names]).subquery().c
    rows = connection.execute(select(group, *map(func.sum, parts)).group_by(group))
    return {value: total([sums]) for value, *sums in rows}
