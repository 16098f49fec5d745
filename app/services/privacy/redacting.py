"""Redacting a text in a conversation and its copies.

A first write stores the text's fingerprints, after which no request stores it again. The messages are then
rewritten in short writes. If that is interrupted, asking again finishes it.
"""

import asyncio
from collections.abc import Iterator, Sequence
from functools import partial

from app import jsontext, lanes
from app.core import redaction
from app.core.history.naming import TITLE_CHARACTERS
from app.core.redaction import MARK, Redactor
from app.dialects import DIALECTS
from app.dialects.redacting import MessageRedactor
from app.errors import Conflict
from app.names import is_generated_id
from app.services.access import ConversationRef, Requester
from app.services.privacy.responses import redacted_response
from app.services.runtime import Runtime
from app.store import conversations, erasures, forks, jobs, listings, redactions
from app.store.conversations import ConversationRecord
from app.store.db.database import Connection
from app.store.listings import Link
from app.store.messages import SLICE_BYTES, SLICE_ROWS
from app.views.privacy import Redaction

# Every new message is searched for each of them.
_MOST_FINGERPRINTS = 200


async def redact(runtime: Runtime, ref: ConversationRef, text: str, requester: Requester) -> Redaction:
    first = await runtime.transactions.read(ref.find)
    found, waiting, count = {first.pk: first}, [first], 0
    while waiting:
        conversation = waiting.pop(0)
        count += await _redact_one(runtime, conversation, text, requester)
        # Copies are looked for afterwards, so that one which is made meanwhile is found too.
        for copy in await runtime.transactions.read(partial(_copies, conversation, set(found)), lanes.SCAN):
            if ref.caller.agent in (None, copy.agent) and forks.may_be_copies(
                first.user_digest, copy.user_digest
            ):
                found[copy.pk] = copy
                waiting.append(copy)
    await runtime.eraser.purge()
    return Redaction(count, [each.id for each in found.values()])


def _copies(
    original: ConversationRecord, known: set[int], connection: Connection
) -> list[ConversationRecord]:
    """Find the conversations that repeat two turns of one, or with no id a message that was redacted."""

    def read(keys: list[int]) -> list[ConversationRecord]:
        return list(filter(None, [conversations.by_pk(connection, pk) for pk in keys if pk not in known]))

    whole = read(forks.holders(connection, original.workspace, forks.second_replies([original.pk])))
    known |= {each.pk for each in whole}
    marked = redactions.opening_ids(connection, original.pk, MARK.encode())
    alike = read(forks.holders(connection, original.workspace, marked))
    return whole + [each for each in alike if is_generated_id(each.id) or is_generated_id(original.id)]


async def _redact_one(
    runtime: Runtime, conversation: ConversationRecord, text: str, requester: Requester
) -> int:
    transactions, pk = runtime.transactions, conversation.pk
    if not (begun := await transactions.write(partial(_begin, pk, text), lanes.UPKEEP)):
        return 0
    wanted, count = begun
    runtime.caches.forget(conversation.workspace, conversation.id)
    for keys in _slices(await transactions.read(partial(listings.tree, conversation=pk), lanes.SCAN)):
        if holding := await transactions.read(partial(_holding, pk, keys, wanted), lanes.SCAN):
            count += await transactions.write(partial(_redact_messages, pk, holding, wanted), lanes.UPKEEP)
            await asyncio.sleep(lanes.PAUSE_BETWEEN_WRITES)
    for key in await transactions.read(partial(redactions.kept_keys, conversation=pk), lanes.SCAN):
        count += await transactions.write(partial(_redact_kept, pk, key, wanted), lanes.UPKEEP)
    await transactions.write(partial(runtime.summaries.start_due, pk=pk, requester=requester), lanes.UPKEEP)
    return count


def _begin(pk: int, text: str, connection: Connection) -> tuple[bytes, int] | None:
    """Store the fingerprints, and redact all but messages and responses. Returns them, and the count."""
    if not (conversation := conversations.lock(connection, pk)):
        return None
    known = Redactor(conversation.redactions)
    fingerprints = redaction.fingerprints_of(text, known)
    stored = known.fingerprints + ([] if known.text(text) == MARK else fingerprints)
    if len(stored) > _MOST_FINGERPRINTS:
        problem = f"The conversation {conversation.id} has too many redacted texts. Delete it instead."
        raise Conflict(problem, code="too_many_redactions")
    redactor = MessageRedactor(wanted := redaction.encode(fingerprints))
    redactions.rewrite_texts(connection, pk, redactor.text)
    redactions.rewrite_bodies(connection, pk, redactor.body)
    policy = jsontext.loads(conversation.policy)
    if prompt := policy.get("summary_prompt"):
        policy["summary_prompt"] = redactor.text(prompt)
    title = redactor.text(conversation.title)
    columns = conversations.titled(_without_remnant(title, text, len(conversation.title) == TITLE_CHARACTERS))
    conversations.change(
        connection, pk, **columns, policy=jsontext.dumps(policy), redactions=redaction.encode(stored)
    )
    # A summary that is being written was asked for with the text. Without its job, it is discarded.
    jobs.remove(connection, pk)
    return wanted, redactor.count


def _without_remnant(title: str, text: str, is_cut_short: bool) -> str:
    """Redact a text in a title, which has even spacing, and may end in the middle of it."""
    spaced = " ".join(text.split())
    title = title.replace(spaced, MARK)
    starts = range(len(title) - 2) if is_cut_short else ()
    return next((title[:at] + MARK for at in starts if spaced.startswith(title[at:])), title)


def _slices(rows: Sequence[Link]) -> Iterator[list[int]]:
    keys, size = list[int](), 0
    for row in rows:
        keys.append(row.pk)
        size += row.size
        if size >= SLICE_BYTES or len(keys) == SLICE_ROWS or row is rows[-1]:
            yield keys
            keys, size = [], 0


def _holding(pk: int, keys: list[int], wanted: bytes, connection: Connection) -> list[int]:
    redactor, bodies = MessageRedactor(wanted), listings.bodies_by_key(connection, pk, keys)
    return [key for key, body in bodies.items() if redactor.body(body) != body]


def _redact_messages(pk: int, keys: list[int], wanted: bytes, connection: Connection) -> int:
    if not (conversation := conversations.lock(connection, pk)):
        return 0
    redactor, dialect = MessageRedactor(wanted), DIALECTS[conversation.api]
    # They are read again under the lock, since another redaction may have changed them.
    for key, body in listings.bodies_by_key(connection, pk, keys).items():
        redacted = redactor.body(body)
        redactions.replace_message(connection, pk, key, redacted, dialect.parse_encoded(redacted).transcript)
    erasures.request_purge(connection)
    return redactor.count


def _redact_kept(pk: int, key: str, wanted: bytes, connection: Connection) -> int:
    redactor = MessageRedactor(wanted)
    if conversations.lock(connection, pk):
        redactions.rewrite_kept(connection, key, partial(redacted_response, redactor))
    return redactor.count
