"""Retention: erasing the conversations that have been idle for longer than their policy allows."""

import asyncio
import contextlib
import time
from functools import partial
from typing import NoReturn

from app import lanes
from app.core.client import ANY_CLIENT
from app.logs import log
from app.services.background import report
from app.services.erasing import Eraser
from app.services.policies import Policies
from app.services.transactions import UnitOfWork
from app.store import retention
from app.store.charges import DAY_SECONDS
from app.store.conversations import ConversationRecord
from app.store.db.database import Connection
from app.store.retention import Rule

_BATCH = 500
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.2, 600
_CHECKS_PER_PERIOD = 10


class Retention:
    def __init__(self, transactions: UnitOfWork, policies: Policies, eraser: Eraser) -> None:
        self._transactions = transactions
        self._policies = policies
        self._eraser = eraser
        self._changed = asyncio.Event()

    def check_soon(self) -> None:
        """Wake the loop, so that a retention period which has just been set applies at once."""
        self._changed.set()

    async def run(self) -> NoReturn:
        pause: float = _LONGEST_PAUSE
        while True:
            self._changed.clear()
            try:
                pause = await self._expire()
            except Exception as error:
                report(error)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._changed.wait()

    async def _expire(self) -> float:
        """Erase all that is due, and return the seconds until the next check."""
        read = partial(self._transactions.read, lane=lanes.UPKEEP)
        rules = await read(retention.scope_rules)
        if days := self._policies.default_retention_days:
            rules.append(Rule(days))
        own = await read(retention.shortest_own)
        for rule in [*rules, None] if own else rules:
            find = partial(retention.idle, rule=rule, limit=_BATCH)
            while count := await self._eraser.erase(await read(find), self._is_due):
                log.info("idle conversations deleted", extra={"fields": {"count": count}})
        periods = [days * DAY_SECONDS for days in (own, *(rule.days for rule in rules)) if days]
        return max(min([_LONGEST_PAUSE, *(each / _CHECKS_PER_PERIOD for each in periods)]), _SHORTEST_PAUSE)

    def _is_due(self, connection: Connection, conversation: ConversationRecord) -> bool:
        """Check a locked conversation again, since it may have been continued, or its policy changed."""
        scope = conversation.workspace, conversation.agent
        days = self._policies.in_force(connection, *scope, conversation.policy, ANY_CLIENT).retention_days
        return days is not None and conversation.updated_at < time.time() - days * DAY_SECONDS
