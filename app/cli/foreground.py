"""Running a program on this terminal, as if the shell had started it."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence

import click

_FROM_KEYS = ("SIGINT", "SIGQUIT")
_RELAYED = [getattr(signal, name) for name in (*_FROM_KEYS, "SIGTERM", "SIGHUP") if hasattr(signal, name)]


def run_in_foreground(command: Sequence[str], variables: Mapping[str, str]) -> int:
    """Wait for a program, and return its exit status as a shell would. The program handles signals."""
    try:
        program = subprocess.Popen(command, env=variables)
    except OSError as error:
        raise click.ClickException(f"Cannot start {command[0]}: {error.strerror}") from None

    def relay(number: int, _: object) -> None:
        # The terminal has already sent it to both, and an agent takes a second Ctrl-C as an order to quit.
        if not (signal.Signals(number).name in _FROM_KEYS and _holds_the_terminal()):
            program.send_signal(number)

    before = {number: signal.signal(number, relay) for number in _RELAYED}
    try:
        status = program.wait()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    return status if status >= 0 else 128 - status


def _holds_the_terminal() -> bool:
    if os.name != "posix":
        return True
    try:
        with open(os.ctermid(), "rb", buffering=0) as terminal:  # noqa: PTH123
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
