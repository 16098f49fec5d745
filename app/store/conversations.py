"""The conversation row: its scope, the head of its main branch, and what the next request starts from."""

import time
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache
from itertools import cycle
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    CompoundSelect,
    Connection,
    Executable,
    Text,
    and_,
    bindparam,
    false,
    func,
    insert,
    literal,
    literal_column,
    or_,
    select,
    tuple_,
    update,
)

from app import jsontext
from app.core.history.branch import History
from app.core.history.chain import Anchor, MessageMeta, Position, Turn
from app.core.history.message import Api
from app.core.history.steps import LONGEST_REPLY
from app.names import digest, is_name, user_digest
from app.store import search
from app.store.db.database import upsert
from app.store.db.statements import fetch, run
from app.store.tables.history import (
    IN_TRANSCRIPT,
    NOT_DELETED,
    conversations,
    exchanges,
    former_users,
    instructions,
    messages,
)


@dataclass(frozen=True, slots=True)
class ConversationRecord:
    """A row of the `conversations` table. `pk` is its primary key, and `id` the id that clients see."""

    pk: int
    workspace: str
    id: str
    agent: str
    api: Api
    user_digest: str
    root_id: str
    head_id: str
    resume_key: str
    head_position: Position
    turns: Turn
    marked: bool
    """Whether it ever had a manual cut, a pin or a summary. Most have none, and skip those reads."""
    title: str
    policy: bytes
    latest: bytes
    """The encoded stats of the exchange that ends the main branch."""
    totals: bytes
    created_at: float
    updated_at: float
    client: str | None = None
    project: str | None = None
    parent_id: str | None = None
    title_terms: str = ""
    renamed: bool = False
    reworded: bool = False
    """Whether the client's current wording of its messages differs from the stored one."""
    closed_chapters: int = 0
    run: str | None = None
    """The last run that it was continued in."""
    folder: str | None = None
    user: str | None = None
    """The end user. It is also None where an earlier release stored only `user_digest`."""
    key_id: str = ""
    """The id of the Cutline key that began it."""
    redactions: bytes | None = None
    retention_days: float | None = None
    earlier_turns: int = 0
    """The turns of its closed chapters."""

    @property
    def head(self) -> Anchor:
        return Anchor(self.head_id, self.head_position, self.turns)

    def closed(self, chapter: int | None) -> int | None:
        """Return a chapter's number if that chapter is closed, or None for the current one."""
        return None if chapter == self.closed_chapters + 1 else chapter


_c = conversations.c
_SELECT = select(*[_c[field.name] for field in fields(ConversationRecord)])
_STORED = _SELECT.where(NOT_DELETED)
_BY_ID = _SELECT.filter_by(workspace=bindparam("workspace"), id=bindparam("id"))
_BY_PK = _STORED.filter_by(pk=bindparam("pk"))
_LOCK = _BY_PK.with_for_update()
_UPDATE = update(conversations).where(_c.pk == bindparam("conversation"))
_SAME_USER = _SELECT.filter_by(**{name: bindparam(name) for name in ("agent", "api", "user_digest")}).where(
    # The concatenation keeps the database off the workspace's indexes, which select far more rows.
    _c.workspace + "" == bindparam("workspace"),
    _c.key_id == func.coalesce(bindparam("key_id", type_=Text), _c.key_id),
)
_ANY_KEY = {"key_id": None}
_REDACTED = _SELECT.where(
    _c.redactions.is_not(None),
    _c.root_id == bindparam("root_id"),
    _c.workspace + "" == bindparam("workspace"),
)
_REDACTED = _REDACTED.order_by(_c.updated_at.desc()).limit(32)
_NEWEST_FEW = _SAME_USER.order_by(_c.updated_at.desc()).limit(64)
_ENDING_AT = _NEWEST_FEW.where(_c.head_id == bindparam("head_id"))
_RESUMED_BY = _STORED.where(_c.resume_key == bindparam("key")).order_by(_c.updated_at.desc()).limit(8)
# Resume keys are hexadecimal, so all those that start with a prefix sort below that prefix plus "g".
_NEARLY_RESUMED_BY = _STORED.where(
    _c.resume_key > bindparam("key"), _c.resume_key < bindparam("key", type_=Text) + "g"
).limit(32)
# This query takes a fixed number of prefixes, since building it each time would take longer than running it.
_START_NAMES = [f"start_{number}" for number in range(25)]
_STARTS = [bindparam(name, type_=Text) for name in _START_NAMES]
_KEYS_STARTING_WITH = (
    select(_c.resume_key)
    .where(or_(*[_c.resume_key.between(each, each + "g") for each in _STARTS]))
    .distinct()
)
# Many chats may start with the same messages, so only the newest that hold a message are considered.
_HOLDING_MESSAGE = select(messages.c.conversation).filter_by(id=bindparam("message_id"))
_HOLDING_MESSAGE = _HOLDING_MESSAGE.order_by(messages.c.conversation.desc()).limit(200)
_ANY_HOLDING_MESSAGE = _HOLDING_MESSAGE.limit(1)
_SHARING = (
    _SAME_USER.where(_c.pk.in_(_HOLDING_MESSAGE)).order_by(_c.marked.desc(), _c.updated_at.desc()).limit(1)
)
_REPLYING_TO = _SAME_USER.where(
    _c.pk.in_(_HOLDING_MESSAGE),
    _c.turns == bindparam("turn"),
    (_c.head_position - bindparam("position")).between(1, LONGEST_REPLY),
).order_by(_c.updated_at.desc())
_SHALLOWER_TRIES = 4
_ORIGINS_READ = 5000
_MOST_TITLE_TERMS, _SHORTEST_ID_PART = 32, 4


def _records(rows: Iterable[Sequence[Any]]) -> list[ConversationRecord]:
    return [ConversationRecord(*row) for row in rows]


def _first(rows: Sequence[Sequence[Any]]) -> ConversationRecord | None:
    return ConversationRecord(*rows[0]) if rows else None


def by_id(connection: Connection, workspace: str, conversation_id: str) -> ConversationRecord | None:
    return _first(fetch(connection, _BY_ID, workspace=workspace, id=conversation_id))


def by_pk(connection: Connection, pk: int) -> ConversationRecord | None:
    return _first(fetch(connection, _BY_PK, pk=pk))


def lock(connection: Connection, pk: int) -> ConversationRecord | None:
    """Lock and read a conversation's row. Every write to it starts here, so that writes are serialized."""
    return _first(fetch(connection, _LOCK, pk=pk))


def ending_at(connection: Connection, owner: dict[str, str], head_id: str) -> list[ConversationRecord]:
    """Find the owner's newest conversations whose main branch ends at a message."""
    return _records(fetch(connection, _ENDING_AT, **_ANY_KEY | owner, head_id=head_id))


def resumed_by(connection: Connection, key: str, *, whole: bool) -> list[ConversationRecord]:
    """Find a few conversations whose resume key equals `key`, or starts with it unless `whole`."""
    return _records(fetch(connection, _RESUMED_BY if whole else _NEARLY_RESUMED_BY, key=key))


def known_resume_keys(connection: Connection, keys: Sequence[str], prefix_length: int) -> set[str]:
    """Return those of `keys` that a conversation once had, or that share a prefix with a current key."""
    if not keys:
        return set()
    starts, present = [key[:prefix_length] for key in keys], set[str]()
    for at in range(0, len(starts), len(_START_NAMES)):
        some = dict(zip(_START_NAMES, cycle(starts[at : at + len(_START_NAMES)])))
        present.update(key[:prefix_length] for (key,) in fetch(connection, _KEYS_STARTING_WITH, **some))
    former = select(exchanges.c.resume_key).where(exchanges.c.resume_key.in_(keys)).distinct()
    return {*connection.scalars(former), *(key for key in keys if key[:prefix_length] in present)}


def sharing(connection: Connection, owner: dict[str, str], ids: Sequence[str]) -> ConversationRecord | None:
    """Find the owner's conversation that shares the most with a history.

    `ids` are message ids from that history, latest first. The search starts at the latest one that any
    conversation holds, and tries a few earlier ones.
    """
    deepest = bisect_left(
        ids, True, key=lambda each: bool(fetch(connection, _ANY_HOLDING_MESSAGE, message_id=each))
    )
    found = (
        _first(fetch(connection, _SHARING, **_ANY_KEY | owner, message_id=each))
        for each in ids[deepest:][:_SHALLOWER_TRIES]
    )
    return next(filter(None, found), None)


def replying_to(
    connection: Connection, owner: dict[str, str], asked: MessageMeta
) -> list[ConversationRecord]:
    """Find the owner's conversations that hold a message, and end a few messages after it, in its turn."""
    place = {"message_id": asked.id, "position": asked.position, "turn": asked.turn}
    return _records(fetch(connection, _REPLYING_TO, **_ANY_KEY | owner, **place))


def redacted(connection: Connection, workspace: str, root_id: str) -> list[ConversationRecord]:
    """Find a few of the conversations that start with a message, and have had a text redacted."""
    return _records(fetch(connection, _REDACTED, workspace=workspace, root_id=root_id))


@cache
def _insert(dialect: str) -> Executable:
    statement: Executable = upsert(dialect, conversations).on_conflict_do_nothing().returning(_c.pk)
    return statement


def create(connection: Connection, history: History, **columns: Any) -> ConversationRecord | None:
    """Insert the row of a conversation whose main branch is the history. None if the id is taken."""
    now = time.time()
    record = ConversationRecord(
        0, marked=False, created_at=now, updated_at=now, **ends_of(history), **_with_retention(columns)
    )
    values = {field.name: getattr(record, field.name) for field in fields(record) if field.name != "pk"}
    rows = fetch(connection, _insert(connection.dialect.name), **values)
    return replace(record, pk=rows[0][0]) if rows else None


def ends_of(history: History, root_id: str | None = None) -> dict[str, Any]:
    """Return the columns that say how the main branch starts and ends. A known `root_id` saves a query."""
    head = history.last
    root, turns = (root_id or history[0].id, head.turn) if history else ("", 0)
    return {"root_id": root, "head_id": head.id, "head_position": head.position, "turns": turns}


def titled(title: str) -> dict[str, Any]:
    """Return the columns for a title."""
    return {"title": title, "title_terms": search.terms_of(title)}


def change(connection: Connection, pk: int, **values: Any) -> None:
    run(connection, _UPDATE, {"conversation": pk, **_with_retention(values)})


def _with_retention(columns: dict[str, Any]) -> dict[str, Any]:
    if "policy" not in columns:
        return columns
    return {**columns, "retention_days": jsontext.loads_object(columns["policy"]).get("retention_days")}


def add_former_user(connection: Connection, pk: int, former: str) -> None:
    statement = upsert(connection.dialect.name, former_users).on_conflict_do_nothing()
    connection.execute(statement, {"conversation": pk, "user_digest": former})


def copy_former_users(connection: Connection, source: int, target: int) -> None:
    chosen = select(literal(target), former_users.c.user_digest).filter_by(conversation=source)
    connection.execute(insert(former_users).from_select(list(former_users.c), chosen))


def of_user(user: str) -> CompoundSelect[Any]:
    """Select the primary keys of a user's conversations in any workspace, including as a former user."""
    # Earlier releases hashed a long name whole, without truncating it first.
    digests = [user_digest(user), digest(user)]
    # Spelling out the partial index's condition lets the database use it.
    present = select(_c.pk).where(_c.user_digest.in_(digests), _c.user_digest != literal_column("''"))
    return present.union(select(former_users.c.conversation).where(former_users.c.user_digest.in_(digests)))


class Narrowing(NamedTuple):
    """The filters for a list of conversations. Most fields must equal the column of the same name."""

    query: str | None = None
    agent: str | None = None
    client: str | None = None
    project: str | None = None
    parent_id: str | None = None
    run: str | None = None
    id_prefix: str | None = None
    user: str | None = None


def newest(
    connection: Connection, workspace: str, by: Narrowing, before: tuple[float, int] | None, limit: int
) -> list[ConversationRecord]:
    """List conversations, most recently updated first, except those that have had only side requests."""
    columns = {
        name: value for name, value in by._replace(user=None)._asdict().items() if value and name in _c
    }
    chosen = _SELECT.filter_by(workspace=workspace, **columns).where(_c.head_position >= 0)
    if by.user:
        chosen = chosen.where(_c.pk.in_(of_user(by.user)))
    if by.id_prefix:
        # SQLite's LIKE would ignore case.
        chosen = chosen.where(func.substr(_c.id, 1, len(by.id_prefix)) == by.id_prefix)
    if before:
        chosen = chosen.where(tuple_(_c.updated_at, _c.pk) < before)
    chosen = chosen.order_by(_c.updated_at.desc(), _c.pk.desc()).limit(limit)
    if not by.query:
        return _records(connection.execute(chosen))
    for condition in search.conditions(connection, by.query) or [false()]:
        holders = select(messages.c.conversation).where(IN_TRANSCRIPT, condition)
        if found := _records(
            connection.execute(chosen.where(_c.pk.in_(holders) | _matches_title_or_id(by.query)))
        ):
            return found
    return []


def origins(connection: Connection, workspace: str, agent: str | None) -> Sequence[Any]:
    """List the distinct combinations of `client`, `project` and `has_user` in recent conversations."""
    chosen = select(_c.client, _c.project, (_c.user_digest != "").label("has_user")).filter_by(
        workspace=workspace, **({"agent": agent} if agent else {})
    )
    recent = chosen.order_by(_c.updated_at.desc()).limit(_ORIGINS_READ).subquery()
    return connection.execute(select(recent).distinct()).all()


def _matches_title_or_id(query: str) -> ColumnElement[bool]:
    """Build the condition that a title contains all of a query's words, or an id contains the query."""
    terms, text = search.terms_of(query).split()[:_MOST_TITLE_TERMS], query.strip().lower()
    in_title = [(" " + _c.title_terms + " ").contains(f" {term} ", autoescape=True) for term in terms]
    in_id = (
        func.lower(_c.id).contains(text, autoescape=True)
        if len(text) >= _SHORTEST_ID_PART
        else func.lower(_c.id) == text
    )
    return or_(and_(*in_title) if in_title else false(), in_id if is_name(text) else false())


_INSTRUCTIONS = select(instructions.c.body).filter_by(conversation=bindparam("conversation"))


def instructions_of(connection: Connection, pk: int) -> bytes:
    rows = fetch(connection, _INSTRUCTIONS, conversation=pk)
    return rows[0][0] if rows else b"[null]"


@cache
def _set_instructions(dialect: str) -> Executable:
    adding = upsert(dialect, instructions)
    statement: Executable = adding.on_conflict_do_update(
        index_elements=["conversation"], set_={"body": adding.excluded.body}
    )
    return statement


def set_instructions(connection: Connection, pk: int, body: bytes) -> None:
    run(connection, _set_instructions(connection.dialect.name), {"conversation": pk, "body": body})


class RequestScope(NamedTuple):
    """The conversations that a request may refer to. An agent or key of None matches any."""

    workspace: str
    agent: str | None
    key_id: str | None

    def includes(self, held_in: "RequestScope") -> bool:
        return all(own in (None, other) for own, other in zip(self, held_in, strict=True))

    def conditions(self) -> list[ColumnElement[bool]]:
        narrower = zip((_c.agent, _c.key_id), self[1:], strict=True)
        return [_c.workspace + "" == self.workspace, *(column == it for column, it in narrower if it)]
