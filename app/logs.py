"""Logs: one JSON object to a line, on standard error."""

import logging
import traceback
from collections.abc import Mapping
from contextvars import ContextVar
from datetime import UTC, datetime

from app import jsontext

log = logging.getLogger("cutline")
_context: ContextVar[dict[str, object] | None] = ContextVar("log_context", default=None)


def begin(**fields: object) -> None:
    """Set the fields of every line that this task logs, and the tasks that it starts."""
    _context.set({name: value for name, value in fields.items() if value is not None})


def note(**fields: object) -> None:
    """Add fields to those that `begin` set.

    Do not call this inside a database write, because writes run in a task that requests share.
    """
    if (context := _context.get()) is not None:
        context.update({name: value for name, value in fields.items() if value is not None})


def noted() -> Mapping[str, object]:
    return _context.get() or {}


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "event": record.getMessage(),
            "request_id": None,
            **noted(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's own text may quote a message or a key, so only its type and place are logged.
            frames = traceback.extract_tb(error.__traceback__)
            line["error"] = type(error).__name__
            line["stack"] = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
        return jsontext.dumps(line).decode()


def configure(level: str) -> None:
    # No line names its source file, thread or process, and finding those out costs time on every request.
    logging._srcfile = None
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    # Libraries stay at warnings, since their debug lines hold URLs, headers and query parameters.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    log.setLevel(level.upper())
