"""The client's current wording of a conversation's main branch, where it differs from the stored one."""

from collections.abc import Callable

import xxhash
from sqlalchemy import Connection, bindparam, delete, insert, select

from app import jsontext
from app.core.history.chain import Position
from app.core.history.rewording import REMOVED, Insert, Rewording, Sizes, Wording
from app.jsontext import Encoded
from app.store.db.statements import fetch, run
from app.store.tables.history import wordings

_w = wordings.c
_INSERTED, _DROPPED = "inserted ", "dropped"
_OWN = _w.conversation == bindparam("conversation")
_ALL = select(
    _w.message_id,
    _w.position,
    _w.key,
    _w.tokens,
    _w.output_tokens,
    _w.argument_tokens,
    _w.body,
    _w.words_differ,
)
_ALL = _ALL.where(_OWN).order_by(_w.position, _w.message_id)
_KEYS = select(_w.message_id, _w.position, _w.key).where(_OWN)
_REMOVE = delete(wordings).where(_OWN, _w.message_id == bindparam("message_id"))
_ADD = insert(wordings).inline()


def of(connection: Connection, conversation: int) -> Rewording:
    rows = fetch(connection, _ALL, conversation=conversation)
    found = [
        Wording(id, at, key, Sizes(*sizes), body, bool(differ)) for id, at, key, *sizes, body, differ in rows
    ]
    inserts = [_insert_from(each) for each in found if each.message_id.startswith(_INSERTED)]
    dropped = [range(each.position, int(each.key)) for each in found if each.message_id == _DROPPED]
    reworded = [each for each in found if not each.message_id.startswith((_INSERTED, _DROPPED))]
    return Rewording(reworded, inserts, *dropped)


def put(
    connection: Connection, conversation: int, rewording: Rewording, redacted: Callable[[Encoded], bytes]
) -> None:
    """Replace a conversation's rewording. Rows that have not changed are left alone."""
    others = [_row_for(number, each, redacted) for number, each in enumerate(rewording.inserts)]
    if dropped := rewording.dropped:
        # One row represents the dropped range. Its `key` holds the range's end, so that the row is replaced
        # when the client drops more messages.
        others.append(Wording(_DROPPED, Position(dropped.start), str(dropped.stop), Sizes(0, 0, 0), REMOVED))
    stored = {tuple(row) for row in fetch(connection, _KEYS, conversation=conversation)}
    reworded = (it if it[:3] in stored else it._replace(body=redacted(it.body)) for it in rewording.wordings)
    wanted = {each[:3]: each for each in (*reworded, *others)}
    gone, new = stored - wanted.keys(), [wanted[key] for key in wanted.keys() - stored]
    if gone:
        run(connection, _REMOVE, *[{"conversation": conversation, "message_id": key[0]} for key in gone])
    if new:
        rows = [{**each._asdict(), **each.growth._asdict(), "conversation": conversation} for each in new]
        run(connection, _ADD, *[{column.name: row[column.name] for column in _w} for row in rows])


def _row_for(number: int, inserted: Insert, redacted: Callable[[Encoded], bytes]) -> Wording:
    body = jsontext.join_array([jsontext.dumps(inserted.roles), *map(redacted, inserted.bodies)])
    growth = Sizes(inserted.tokens, 0, 0)
    return Wording(f"{_INSERTED}{number:06}", inserted.before, xxhash.xxh3_64_hexdigest(body), growth, body)


def _insert_from(row: Wording) -> Insert:
    roles, *bodies = jsontext.split_array(row.body) or []
    return Insert(Position(row.position), bodies, jsontext.loads(roles), row.growth.tokens)
