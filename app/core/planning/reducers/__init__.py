"""The ways to make a context smaller, in the order in which they are used.

A reducer takes a trim and a goal, and returns a trim that goes just far enough to meet the goal, or as far as
it may. One that changes a message has a `Shortening` in the same file, which measures and renders the change.

An agent can read a file again. It cannot recover what it was told, decided or did, so those are removed last.
"""

from app.core.planning.reducers import (
    arguments,
    attachments,
    boundary,
    evictions,
    long_replies,
    omitted_messages,
    outputs,
    reasoning,
    unread_results,
)
from app.core.planning.reducers.base import Reducer, Shortening

ROUTINE: tuple[Reducer, ...] = (
    unread_results.shrink_once_read,
    outputs.clear_old,
    reasoning.remove_old,
    arguments.shorten_old,
    boundary.hide_old_turns,
    boundary.hide_old_steps,
    long_replies.truncate,
)
"""Used once a context passes the high level, until it is down to the low one."""

FORCED: tuple[Reducer, ...] = (
    unread_results.shrink_once_read,
    outputs.clear_recent,
    reasoning.remove_recent,
    arguments.shorten_recent,
    boundary.hide_recent_turns,
    outputs.clear_all_read,
    boundary.hide_recent_steps,
    long_replies.truncate,
)
"""Used instead of `ROUTINE` when that is not enough for an overflow. These also remove protected content."""

LAST_RESORT: tuple[Reducer, ...] = (
    arguments.shorten_newest,
    evictions.limit_digest,
    evictions.evict_openings,
    unread_results.truncate,
    evictions.evict_previous_reply,
    evictions.evict_pins,
    omitted_messages.omit_earlier_questions,
    evictions.evict_standing,
    boundary.hide_newest_step,
)
"""Used only for a request that would not fit after all of the above, and only until it does."""

NOT_IN_VAIN: tuple[Reducer, ...] = (evictions.evict_standing, boundary.hide_newest_step)
"""The last resorts that are skipped if the request would not fit even with all of them.

The estimate may be wrong, and the model needs most what these two remove.
"""

SHORTENINGS: tuple[type[Shortening], ...] = (
    outputs.ClearedOutputs,
    unread_results.TruncatedResults,
    attachments.StrippedAttachments,
    reasoning.RemovedReasoning,
    arguments.ShortenedArguments,
    long_replies.TruncatedTexts,
)
"""The ways to change a message. Those with one target must be adjacent; the first that applies is used."""
