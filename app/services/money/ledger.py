"""Charging for the calls that are not stored with a turn, and pricing stored calls that had no price."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from msgspec import json

from app import jsontext, lanes, metrics
from app.dialects.bills import Bill
from app.errors import DatabaseUnavailable
from app.services.background import Background
from app.services.money.charges import Call, Prices, against_budget, for_call, price, tariff_for
from app.services.money.spending import Spending, month_of
from app.services.transactions import UnitOfWork, after_commit
from app.store import charges, conversations, keys
from app.store.charges import Charge, Payer
from app.store.db.database import Connection
from app.store.tables.money import TOKENS

_LONGEST_BACKLOG = 100_000
# How long a response, and a shutdown, wait for charges to be written.
_RESPONSE_SECONDS, _CLOSE_SECONDS = 1, 3
_CALL = json.Decoder(Call)


class _Entry(NamedTuple):
    payer: Payer
    conversation_id: str | None
    bills: Sequence[Bill]


class Ledger:
    """Writes charges in transactions of their own. During an outage they wait in memory."""

    def __init__(self, transactions: UnitOfWork, prices: Prices, spending: Spending) -> None:
        self._spending = spending
        self._transactions = transactions
        self._prices = prices
        self._writes = Background()
        self._backlog: deque[_Entry] = deque(maxlen=_LONGEST_BACKLOG)

    async def charge(self, payer: Payer, conversation_id: str | None, bills: Sequence[Bill]) -> None:
        """Charge a payer for some calls, and their conversation too if it is stored.

        The write runs in the background, so cancelling the caller loses no charge.
        """
        if bills:
            write = self._writes.start(self._write_or_queue(_Entry(payer, conversation_id, [*bills])))
            await asyncio.wait([write], timeout=_RESPONSE_SECONDS)

    def add(self, connection: Connection, payer: Payer, bill: Bill, charge: Charge) -> None:
        """Store a charge in the current write, and count it in the metrics and against its key's budget."""
        if not charges.add(connection, payer, bill.moment, charge):
            return
        tokens = [getattr(charge, name) for name in TOKENS]
        after_commit(
            connection, partial(metrics.count_charge, payer.workspace, charge.model, charge.usd, tokens)
        )
        if bill.estimate:
            month, usd = month_of(bill.moment), against_budget(self._prices, bill, charge.usd)
            if total := keys.add_spending(connection, payer.key_id, month, usd):
                after_commit(connection, partial(self._spending.note, payer.key_id, month, total))

    async def write_backlog(self) -> None:
        """Write the charges that an outage has held up, until one fails again."""
        while waiting := len(self._backlog):
            await self._write_or_queue(self._backlog.popleft())
            if len(self._backlog) >= waiting:
                return

    async def price_stored_calls(self) -> None:
        """Price the stored calls whose models had no price and now have one."""
        model, read = "", partial(self._transactions.read, lane=lanes.UPKEEP)
        while found := await read(partial(self._next_unpriced, after=model)):
            model, has_price = found
            last: int | None = 0 if has_price else None
            while last is not None:
                last = await self._transactions.write(partial(self._price_batch, model, last), lanes.UPKEEP)
                await asyncio.sleep(lanes.PAUSE_BETWEEN_WRITES)

    async def close(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_CLOSE_SECONDS):
                await self._writes.wait()
                await self.write_backlog()
        await self._writes.close()

    async def _write_or_queue(self, entry: _Entry) -> None:
        try:
            await self._transactions.write(partial(self._write, entry), lanes.LOOP)
        except DatabaseUnavailable:
            self._backlog.append(entry)

    def _write(self, entry: _Entry, connection: Connection) -> None:
        (payer, conversation_id, bills), turn = entry, 0
        found = conversation_id and conversations.by_id(connection, payer.workspace, conversation_id)
        if found and found.agent == payer.agent and (locked := conversations.lock(connection, found.pk)):
            payer, turn = payer.within(locked), locked.turns
        for bill in bills:
            self.add(connection, payer, bill, for_call(self._prices, bill, turn))

    def _next_unpriced(self, connection: Connection, after: str) -> tuple[str, bool] | None:
        """Find the next model that has unpriced calls, and tell whether it has a price now."""
        if not (model := charges.next_unpriced_model(connection, after)):
            return None
        upstream, asked, served_by = jsontext.loads(model.encode())
        return model, bool(tariff_for(self._prices, Bill("other", upstream, asked, served_by=served_by)))

    def _price_batch(self, model: str, after: int, connection: Connection) -> int | None:
        """Price a batch of one model's calls, and return the last one's key, or None if none were left."""
        rows = charges.unpriced(connection, model, after)
        for pk, encoded in rows:
            call = _CALL.decode(encoded)
            if dollars := price(self._prices, call, call.bill.rounds()):
                charges.set_price(connection, pk, **dollars._asdict())
        return rows[-1][0] if rows else None
