"""Paging through lists. A cursor is the last row's sort key, so it stays valid while rows are added."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TypeVar

from app.errors import Invalid
from app.names import NAME_PATTERN

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Page:
    limit: int
    cursor: str | None

    def cut(self, rows: list[T], key: Callable[[T], object]) -> tuple[list[T], str | None]:
        """Return the page and the next page's cursor. `rows` holds one extra row if there is a next page."""
        return rows[: self.limit], str(key(rows[self.limit - 1])) if len(rows) > self.limit else None

    def name(self) -> str:
        return self._matching(NAME_PATTERN) or ""

    def number(self) -> int | None:
        cursor = self._matching(r"[0-9]{1,9}")
        return int(cursor) if cursor else None

    def next_position(self, newest_first: bool) -> int | None:
        position = self.number()
        return None if position is None else position + (-1 if newest_first else 1)

    def next_place(self, newest_first: bool) -> tuple[int | None, int] | None:
        """Return the chapter, if the cursor names one, and the position at which the next page starts."""
        chapter, _, position = (self._matching(r"([0-9]{1,9}-)?[0-9]{1,9}") or "").rpartition("-")
        return (
            (int(chapter) if chapter else None, int(position) + (-1 if newest_first else 1))
            if position
            else None
        )

    def time_and_number(self) -> tuple[float, int] | None:
        time, _, number = (self._matching(r"[0-9]{1,12}\.[0-9]{1,20}-[0-9]{1,18}") or "").partition("-")
        return (float(time), int(number)) if time else None

    def _matching(self, pattern: str) -> str | None:
        if self.cursor and not re.fullmatch(pattern, self.cursor):
            raise Invalid("cursor", "must be the `next_cursor` of this list")
        return self.cursor


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
