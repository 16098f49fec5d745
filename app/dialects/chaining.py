"""Computing the ids of a whole history. Clients resend it with every request, so it is cached in batches."""

from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import NamedTuple

import xxhash

from app.core.history.chain import START, Facts, MessageMeta, chain, facts_of
from app.core.storage import Cache
from app.dialects.base import Dialect
from app.dialects.requests import SEED, parse_messages
from app.jsontext import Encoded

_BATCH_MESSAGES = 32


class Batch(NamedTuple):
    """Consecutive messages. Their facts are valid at any position, but their metas only after `parent`."""

    facts: list[Facts]
    parent: MessageMeta
    metas: list[MessageMeta]


def chain_history(
    dialect: Dialect, bodies: Sequence[Encoded], first_index: int, recent: Cache[Hashable, Batch]
) -> Batch:
    """Compute a history's facts and metas, parsing only the messages that are not cached in `recent`.

    An error reports a message's index counting from `first_index`.
    """

    def key(start: int, stop: int) -> Hashable:
        return dialect.api, start, stop, xxhash.xxh3_128_digest(b",".join(bodies[start:stop]), SEED)

    def parse(start: int, stop: int) -> list[Facts]:
        facts: list[Facts] = []
        while start < stop - 1 and (single := recent.get(key(start, start + 1))):
            facts += single.facts
            start += 1
        return [*facts, *map(facts_of, parse_messages(dialect, bodies[start:stop], first_index + start))]

    # The last few messages are cached one by one, since that is where the history grows.
    batched = len(bodies) - len(bodies) % _BATCH_MESSAGES
    whole, parent = Batch([], START, []), START
    for span in pairwise([*range(0, batched, _BATCH_MESSAGES), *range(batched, len(bodies) + 1)]):
        batch = recent.get(its_key := key(*span))
        if not batch or (batch.parent is not parent and batch.parent != parent):
            facts = batch.facts if batch else parse(*span)
            batch = recent[its_key] = Batch(facts, parent, chain(parent, facts))
        whole.facts.extend(batch.facts)
        whole.metas.extend(batch.metas)
        parent = batch.metas[-1]
    return whole
