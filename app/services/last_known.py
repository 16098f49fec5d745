"""The in-memory copy of recent data from which `CUTLINE_ON_OUTAGE=relay` serves during an outage."""

import asyncio
import collections
import time
from typing import NoReturn

from cachetools import LRUCache

from app.core.planning.state import ExchangeStats
from app.services.access import Authenticator
from app.services.background import report
from app.services.transactions import UnitOfWork
from app.store.copies import Copy

_RECENT_CONVERSATIONS = 1000
REFRESH_SECONDS = 1
# Copying takes at most about a twentieth of the time, however much there is to copy.
_PAUSE_FACTOR = 20


class LastKnown:
    def __init__(self, transactions: UnitOfWork, keys: Authenticator) -> None:
        self._transactions = transactions
        self._keys = keys
        self._recent: LRUCache[int, None] = LRUCache(_RECENT_CONVERSATIONS)
        self._refreshing = asyncio.Lock()
        self.copy: Copy | None = None
        """The latest copy, or None if it may lack a change that this process has acknowledged."""
        self.unstored: LRUCache[tuple[str, ...], ExchangeStats] = LRUCache(_RECENT_CONVERSATIONS)
        """The stats of requests that were not stored, by owner and last message, so that their cuts hold."""

    def note(self, conversation: int) -> None:
        """Include a conversation in future copies."""
        self._recent[conversation] = None

    async def follow(self) -> NoReturn:
        """Refresh the copy periodically, so that it includes the changes of other replicas."""
        seconds = collections.deque([0.0], maxlen=2)
        while True:
            started = time.monotonic()
            try:
                await self._refresh()
                seconds.append(time.monotonic() - started)
            except Exception as error:
                report(error)
            # The shorter of the last two times counts, since one slow copy may only have met a busy database.
            await asyncio.sleep(max(_PAUSE_FACTOR * min(seconds), REFRESH_SECONDS))

    async def catch_up(self) -> None:
        """Refresh the copy and the verified keys before a change is acknowledged.

        If that fails, both are discarded, because they may be out of date.
        """
        try:
            await self._keys.verify_again()
            await self._refresh()
        except Exception as error:
            report(error)
            self.copy = None
            self._keys.forget_verified()

    async def _refresh(self) -> None:
        async with self._refreshing:
            recent = list(self._recent)
            self.copy = await self._transactions.read(lambda connection: Copy(connection, recent))
