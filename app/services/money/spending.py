"""What the keys that have a budget have spent this month, as far as this process knows."""

import time


def month_of(moment: float) -> int:
    """Return the number of a moment's UTC month, counted from the year 0."""
    year, month, *_ = time.gmtime(moment)
    return 12 * year + month - 1


class Spending:
    """A cache of each key's monthly total, so that checking a budget needs no query.

    It is updated whenever the key is looked up or charged.
    """

    def __init__(self) -> None:
        self._totals: dict[str, tuple[int, float]] = {}

    def note(self, key_id: str, month: int, usd: float) -> None:
        # Totals may arrive out of order, and only grow within a month.
        if (month, usd) > self._totals.get(key_id, (0, 0)):
            self._totals[key_id] = month, usd

    def this_month(self, key_id: str) -> float:
        month, usd = self._totals.get(key_id, (0, 0))
        return usd if month >= month_of(time.time()) else 0
