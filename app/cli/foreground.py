"""Running a program on this terminal, as if the shell had started it."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence

import click

_KEYBOARD_SIGNALS = ("SIGINT", "SIGQUIT")
_FORWARDED_SIGNALS = [
    getattr(signal, name) for name in (*_KEYBOARD_SIGNALS, "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


def run_in_foreground(command: Sequence[str], variables: Mapping[str, str]) -> int:
    """Run a program until it exits, and return its exit status as a shell would report it.

    Meanwhile, signals that would end this process are forwarded to the program.
    """
    try:
        program = subprocess.Popen(command, env=variables)
    except OSError as error:
        raise click.ClickException(f"Cannot start {command[0]}: {error.strerror}") from None

    def relay(number: int, _: object) -> None:
        # The terminal sends a keyboard signal to both processes. Forwarding it would deliver it twice, and
        # agents quit on a second Ctrl-C.
        if not (signal.Signals(number).name in _KEYBOARD_SIGNALS and _is_in_foreground()):
            program.send_signal(number)

    previous_handlers = {number: signal.signal(number, relay) for number in _FORWARDED_SIGNALS}
    try:
        status = program.wait()
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
    return status if status >= 0 else 128 - status


def _is_in_foreground() -> bool:
    if os.name != "posix":
        return True
    try:
        with open(os.ctermid(), "rb", buffering=0) as terminal:  # noqa: PTH123
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
