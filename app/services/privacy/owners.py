"""Erasing all that belongs to a user, or to a workspace."""

from functools import partial

from app import lanes
from app.names import is_generated_id
from app.services.access import Caller
from app.services.runtime import Runtime
from app.store import erasures, forks, recent_erasures
from app.store.conversations import ConversationRecord
from app.store.db.database import Connection


async def erase_user(runtime: Runtime, caller: Caller, workspace: str, user: str) -> int:
    """Erase those of a user's conversations that the caller may access, and return how many there were."""

    def find(connection: Connection) -> tuple[list[int], list[int]]:
        """Find the user's own conversations, and their copies."""
        own = erasures.in_workspace(connection, workspace, user)
        copies = {copy for pk in own for copy in forks.copies_of(connection, workspace, pk)}
        return own, list(copies.difference(own))

    def is_in_reach(_: Connection, conversation: ConversationRecord) -> bool:
        return caller.agent in (None, conversation.agent)

    def is_nameless_copy(connection: Connection, copy: ConversationRecord) -> bool:
        """Tell whether a copy is accessible, and was made by a request with no conversation id or user."""
        return is_generated_id(copy.id) and not copy.user_digest and is_in_reach(connection, copy)

    await runtime.transactions.write(
        partial(recent_erasures.add, workspace=workspace, user=user), lanes.UPKEEP
    )
    own, copies = await runtime.transactions.read(find, lanes.SCAN)
    # The copies are erased first, because a retry could find them only through the user's own conversations.
    count = await runtime.eraser.erase(copies, is_nameless_copy)
    count += await runtime.eraser.erase(own, is_in_reach)
    await runtime.eraser.purge()
    return count


async def erase_workspace(runtime: Runtime, workspace: str) -> int:
    """Erase a workspace with its keys, policies and charges, and return the number of its conversations."""
    transactions, eraser = runtime.transactions, runtime.eraser
    remove_settings = partial(erasures.remove_settings, workspace=workspace)
    # The keys are removed first, so that no request is admitted after the erasure's time is recorded.
    await transactions.write(remove_settings, lanes.UPKEEP)
    runtime.keys.forget()
    await transactions.write(partial(recent_erasures.add, workspace=workspace, user=None), lanes.UPKEEP)
    # A reply that was stored between those two writes may have created the workspace again.
    await transactions.write(remove_settings, lanes.UPKEEP)
    found = await transactions.read(
        partial(erasures.in_workspace, workspace=workspace, user=None), lanes.SCAN
    )
    count = await eraser.erase(found, lambda *_: True)
    await eraser.repeat(partial(erasures.remove_some_charges, workspace=workspace))
    await eraser.purge()
    return count
