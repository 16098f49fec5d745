"""Finding which provider a saved Codex session belongs to. Codex resumes a session only under that one."""

import json
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from app.cli.agents.base import Settings, merged


def resumed_provider(home: Path, arguments: Sequence[str], cwd: Path, among: Sequence[str]) -> str | None:
    """Return the provider of the session that the arguments resume or fork, if any.

    With `--last`, that is the most recent session whose provider is one of `among`.
    """
    command = next((at for at, word in enumerate(arguments) if word in ("resume", "fork")), None)
    if command is None:
        return None
    before, after = set(arguments[:command]), arguments[command + 1 :]
    if "--last" not in after:
        named = next(filter(_is_id, after), None)
        sessions = _sessions(home, f"*{named}.jsonl") if named else iter(())
        return next((it.get("model_provider") for it in sessions), None)
    any_source = before & {"exec", "e"} or "--include-non-interactive" in after
    for session in _sessions(home, "*.jsonl"):
        provider, source = session.get("model_provider"), session.get("source")
        # `--last` skips the sessions of subagents, whose `source` is an object.
        is_listed = isinstance(source, str) and (any_source or source != "exec")
        if is_listed and provider in among and ("--all" in after or session.get("cwd") == str(cwd)):
            return str(provider)
    return None


def _sessions(home: Path, pattern: str) -> Iterator[Settings]:
    """Yield the metadata from the first line of each session's file, the most recently used first."""
    for file in sorted(home.glob(f"sessions/*/*/*/{pattern}"), key=lambda it: -it.stat().st_mtime):
        with suppress(OSError, ValueError), file.open("rb") as lines:
            yield merged(merged(json.loads(lines.readline())).get("payload"))


def _is_id(word: str) -> bool:
    try:
        return str(uuid.UUID(word)) == word
    except ValueError:
        return False
