"""Telling how far the upgrade of a stored database has come."""

import time

from app.logs import log

_SECONDS_BETWEEN_LINES = 2


class Progress:
    """Logs one long step of a migration, at its start and then every few seconds."""

    def __init__(self, step: str, total: int) -> None:
        self._step, self._total, self._due = step, total, 0.0

    def reached(self, done: int) -> None:
        if self._total and time.monotonic() >= self._due:
            self._due = time.monotonic() + _SECONDS_BETWEEN_LINES
            percent = min(100 * done // self._total, 100)
            log.info("upgrading the database", extra={"fields": {"step": self._step, "percent": percent}})
