"""Redacting a text in a conversation and its copies.

A first write stores the text's fingerprints, after which no request can store the text again. The messages
are then rewritten in short writes. If that is interrupted, repeating the redaction finishes it.
"""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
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

# The number is limited because every new message is searched for each fingerprint.
_MOST_FINGERPRINTS = 200
# Copies are found by the ids of redacted messages. A copy that holds a later message also holds those before
# it, so the first few ids are enough to find every copy.
_MOST_MARKED = 100


async def redact(runtime: Runtime, ref: ConversationRef, text: str, requester: Requester) -> Redaction:
    first = await runtime.transactions.read(ref.find)
    found, waiting, count = {first.pk: first}, [first], 0
    while waiting:
        conversation = waiting.pop(0)
        replaced, marked = await _redact_one(runtime, conversation, text, requester)
        count += replaced
        # Copies are looked for after the redaction, so that one which was made during it is found too.
        find = partial(_copies, conversation, marked, set(found))
        for copy in await runtime.transactions.read(find, lanes.SCAN):
            if ref.caller.agent in (None, copy.agent) and forks.may_be_one_person(first.user, copy.user):
                found[copy.pk] = copy
                waiting.append(copy)
    await runtime.eraser.purge()
    return Redaction(count, [each.id for each in found.values()])


def _copies(
    original: ConversationRecord, marked: list[str], known: set[int], connection: Connection
) -> list[ConversationRecord]:
    """Find the copies of a conversation, except those whose keys are in `known`.

    A conversation is certainly a copy if the two share a *later reply*, as `store/forks.py` defines it. It
    also counts as one if it holds one of the redacted messages in `marked`, either of the two has a generated
    id, and they may belong to the same user.
    """

    def read(keys: Iterable[int]) -> list[ConversationRecord]:
        return list(filter(None, [conversations.by_pk(connection, pk) for pk in sorted(set(keys) - known)]))

    def is_fork(other: ConversationRecord) -> bool:
        has_no_id = is_generated_id(other.id) or is_generated_id(original.id)
        return has_no_id and forks.may_be_one_person(original.user_digest, other.user_digest)

    place = connection, original.workspace
    sure = read([*forks.copies_of(*place, original.pk), *forks.originals_of(*place, original.pk)])
    known |= {each.pk for each in sure}
    return [*sure, *filter(is_fork, read(forks.holders(*place, marked)))]


async def _redact_one(
    runtime: Runtime, conversation: ConversationRecord, text: str, requester: Requester
) -> tuple[int, list[str]]:
    """Redact one conversation.

    Returns the number of replacements, and the ids of the first messages that now hold `[redacted]`.
    """
    transactions, pk = runtime.transactions, conversation.pk
    if not (begun := await transactions.write(partial(_begin, pk, text), lanes.UPKEEP)):
        return 0, []
    (fingerprints, count), marked = begun, list[str]()
    runtime.caches.forget(conversation.workspace, conversation.id)
    for rows in _slices(await transactions.read(partial(listings.tree, conversation=pk), lanes.SCAN)):
        holding, ids = await transactions.read(partial(_scan, pk, rows, fingerprints), lanes.SCAN)
        marked += ids[: _MOST_MARKED - len(marked)]
        if holding:
            count += await transactions.write(
                partial(_redact_messages, pk, holding, fingerprints), lanes.UPKEEP
            )
            await asyncio.sleep(lanes.PAUSE_BETWEEN_WRITES)
    for key in await transactions.read(partial(redactions.kept_keys, conversation=pk), lanes.SCAN):
        count += await transactions.write(partial(_redact_kept_response, pk, key, fingerprints), lanes.UPKEEP)
    await transactions.write(partial(runtime.summaries.start_due, pk=pk, requester=requester), lanes.UPKEEP)
    return count, marked


def _begin(pk: int, text: str, connection: Connection) -> tuple[bytes, int] | None:
    """Store the text's fingerprints, and redact everything except messages and kept responses.

    Returns the encoded fingerprints and the number of replacements, or None if the conversation is gone.
    """
    if not (conversation := conversations.lock(connection, pk)):
        return None
    known = Redactor(conversation.redactions)
    fingerprints = redaction.fingerprints_of(text, known)
    stored = known.fingerprints + ([] if known.text(text) == MARK else fingerprints)
    if len(stored) > _MOST_FINGERPRINTS:
        problem = f"The conversation {conversation.id} has too many redacted texts. Delete it instead."
        raise Conflict(problem, code="too_many_redactions")
    redactor = MessageRedactor(encoded := redaction.encode(fingerprints))
    redactions.rewrite_texts(connection, pk, redactor.text)
    redactions.rewrite_bodies(connection, pk, redactor.body)
    policy = jsontext.loads(conversation.policy)
    if prompt := policy.get("summary_prompt"):
        policy["summary_prompt"] = redactor.text(prompt)
    title = redactor.text(conversation.title)
    columns = conversations.titled(_redact_title(title, text, len(conversation.title) == TITLE_CHARACTERS))
    conversations.change(
        connection, pk, **columns, policy=jsontext.dumps(policy), redactions=redaction.encode(stored)
    )
    # A summary in progress was requested with the unredacted text. Removing its job discards its result.
    jobs.remove(connection, pk)
    return encoded, redactor.count


def _redact_title(title: str, text: str, is_cut_short: bool) -> str:
    """Redact a text in a title, which has its white space collapsed and may end partway through the text."""
    spaced = " ".join(text.split())
    title = title.replace(spaced, MARK)
    starts = range(len(title) - 2) if is_cut_short else ()
    return next((title[:at] + MARK for at in starts if spaced.startswith(title[at:])), title)


def _slices(rows: Sequence[Link]) -> Iterator[list[Link]]:
    batch, size = list[Link](), 0
    for row in rows:
        batch.append(row)
        size += row.size
        if size >= SLICE_BYTES or len(batch) == SLICE_ROWS or row is rows[-1]:
            yield batch
            batch, size = [], 0


def _scan(
    pk: int, rows: list[Link], fingerprints: bytes, connection: Connection
) -> tuple[list[int], list[str]]:
    """Return the keys of the messages that hold the text, and the ids of all that will hold `[redacted]`."""
    redactor, bodies = (
        MessageRedactor(fingerprints),
        listings.bodies_by_key(connection, pk, [it.pk for it in rows]),
    )
    redacted = {key: redactor.body(body) for key, body in bodies.items()}
    marked = [row.id for row in rows if MARK.encode() in redacted.get(row.pk, b"")]
    return [key for key in bodies if redacted[key] != bodies[key]], marked


def _redact_messages(pk: int, keys: list[int], fingerprints: bytes, connection: Connection) -> int:
    if not (conversation := conversations.lock(connection, pk)):
        return 0
    redactor, dialect = MessageRedactor(fingerprints), DIALECTS[conversation.api]
    # They are read again under the lock, since another redaction may have changed them.
    for key, body in listings.bodies_by_key(connection, pk, keys).items():
        redacted = redactor.body(body)
        redactions.replace_message(connection, pk, key, redacted, dialect.parse_encoded(redacted).transcript)
    erasures.request_purge(connection)
    return redactor.count


def _redact_kept_response(pk: int, key: str, fingerprints: bytes, connection: Connection) -> int:
    redactor = MessageRedactor(fingerprints)
    if conversations.lock(connection, pk):
        redactions.rewrite_kept(connection, key, partial(redacted_response, redactor))
    return redactor.count
