"""The `cutline` command."""

import argparse
import asyncio
import contextlib
import gc
import os
import socket
import sys
import tempfile
from importlib.metadata import version
from typing import Any

import uvicorn
from uvicorn.supervisors import Multiprocess

from app import logs
from app.api.origins import is_loopback
from app.metrics import SHARED_FOLDER
from app.settings import PREFIX, Settings, StartupError, load_settings

_FLAGS = {"upstream": "upstream_url"}
# Longer than the idle time of common clients and load balancers, so that they close a connection first.
_KEEP_ALIVE_SECONDS = 75
# A worker that is only slow, on a busy machine, must not be killed with all its streams.
_HUNG_WORKER_SECONDS = 60


def main() -> None:
    flags = vars(_parser().parse_args())
    del flags["command"]
    for name, value in flags.items():
        # An unset shell variable would otherwise select the default upstream or database.
        if not str(value).strip():
            sys.exit(f"cutline: --{name.replace('_', '-')} is empty")
    # Workers are new processes, which get their settings through the environment.
    os.environ.update({PREFIX + _FLAGS.get(name, name).upper(): str(value) for name, value in flags.items()})
    try:
        settings = load_settings()
        _check_address(settings)
        _prepare(settings)
    except StartupError as error:
        sys.exit(f"cutline: {error}")
    with contextlib.suppress(KeyboardInterrupt):
        _serve(settings)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="cutline", description="A context-managing proxy for LLM APIs.")
    parser.add_argument("--version", action="version", version=version("cutline"))
    serve = parser.add_subparsers(dest="command", required=True).add_parser(
        "serve",
        help="run the proxy, the REST API and the console",
        epilog="Other settings are CUTLINE_* variables, in the environment or in a .env file.",
        argument_default=argparse.SUPPRESS,
    )
    serve.add_argument("--host", help="the address to listen on (default: 127.0.0.1)")
    serve.add_argument("--port", help="default: 8700")
    serve.add_argument("--upstream", metavar="URL", help="the LLM API's base URL (default: OpenAI's)")
    serve.add_argument("--database-url", metavar="URL", help="default: a SQLite file in your data folder")
    serve.add_argument("--workers", metavar="N", help="processes to run (default: 1)")
    serve.add_argument(
        "--demo", action="store_true", help="use a built-in stand-in model, with no key or network"
    )
    serve.add_argument("--no-auth", action="store_true", help="serve beyond loopback without an admin key")
    return parser


def _check_address(settings: Settings) -> None:
    host, port = settings.host, settings.port
    if not (settings.admin_key or settings.no_auth or is_loopback(host)):
        raise StartupError(f"To listen on {host}, set CUTLINE_ADMIN_KEY, or pass --no-auth to let anyone in.")
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except (OSError, UnicodeError) as error:
        reason = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise StartupError(f"Cannot listen on {host} port {port}: {reason}") from None


def _prepare(settings: Settings) -> None:
    """The slow imports wait until the settings are known to be good."""
    # What they create lives as long as the process, so the collector is spared it, now and later.
    gc.disable()
    from app.store.db.opening import migrate

    asyncio.run(migrate(settings))
    if settings.workers == 1:
        import app.main  # noqa: F401
    gc.freeze()
    gc.enable()


def _serve(settings: Settings) -> None:
    logs.configure(settings.log_level)
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    logs.log.info("serving", extra={"fields": {"url": f"http://{host}:{settings.port}"}})
    options: dict[str, Any] = {
        "app": "app.main:from_environment",
        "factory": True,
        "host": settings.host,
        "port": settings.port,
        "workers": settings.workers,
        "ws": "none",
        "log_config": None,
        "access_log": False,
        "proxy_headers": False,
        "server_header": False,
        "timeout_keep_alive": _KEEP_ALIVE_SECONDS,
        "timeout_graceful_shutdown": settings.shutdown_timeout,
        "timeout_worker_healthcheck": _HUNG_WORKER_SECONDS,
    }
    if settings.workers == 1:
        uvicorn.run(**options)
        return
    config = uvicorn.Config(**options)
    with tempfile.TemporaryDirectory(prefix="cutline-metrics-") as folder:
        os.environ[SHARED_FOLDER] = folder
        _Supervisor(config, [config.bind_socket()]).run()


class _Supervisor(Multiprocess):
    def terminate_all(self) -> None:
        """While any copy of the socket is open, new connections would hang until the workers have drained."""
        for listener in self.sockets:
            listener.close()
        super().terminate_all()
