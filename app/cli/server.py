"""Starting the server, once the flags are in the environment."""

import asyncio
import contextlib
import gc
import json
import os
import socket
import sys
import tempfile
import threading
from collections.abc import Mapping
from typing import Any
from urllib.request import getproxies

import click
import uvicorn
from pydantic import ValidationError
from uvicorn.supervisors import Multiprocess

from app import logs
from app.core.policy import PolicyPatch
from app.errors import Invalid
from app.metrics import SHARED_FOLDER
from app.names import is_loopback
from app.settings import PREFIX, Settings, StartupError, load_settings

# Longer than the idle time of common clients and load balancers, so that they close a connection first.
_KEEP_ALIVE_SECONDS = 75
# A worker that is only slow, on a busy machine, must not be killed with all its streams.
_HUNG_WORKER_SECONDS = 60


def start(policy: Mapping[str, Any]) -> None:
    """Serve until a signal ends it. The policy's fields go over those of `CUTLINE_POLICY`."""
    try:
        settings = _with_policy(load_settings(), policy)
        _check_address(settings)
        _prepare(settings)
    except StartupError as error:
        raise click.ClickException(str(error)) from None
    with contextlib.suppress(KeyboardInterrupt):
        _serve(settings)


def _serve_privately(policy: Mapping[str, Any]) -> None:
    """Be the server that `private.py` starts: print the address, and serve until standard input closes."""
    try:
        settings = _with_policy(load_settings(), policy)
        _prepare(settings)
    except StartupError as error:
        print(error)
        return
    listener = socket.create_server((settings.host, 0))
    server = uvicorn.Server(uvicorn.Config(**_options(settings)))

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        server.should_exit = True

    threading.Thread(target=watch, daemon=True).start()
    print(f"http://{settings.host}:{listener.getsockname()[1]}", flush=True)
    server.run([listener])


def _with_policy(settings: Settings, fields: Mapping[str, Any]) -> Settings:
    """Merge fields into the default policy, in the environment too, where workers will look for it."""
    if not fields:
        return settings
    merged = json.dumps({**settings.policy.layer(), **fields})
    try:
        PolicyPatch.model_validate_json(merged).layer()
    except ValidationError as error:
        first = error.errors()[0]
        problem = "is not a policy field" if first["type"] == "extra_forbidden" else first["msg"]
        raise StartupError(f"--policy {'.'.join(map(str, first['loc']))}: {problem}") from None
    except Invalid as error:
        raise StartupError(f"--policy {error.message}") from None
    os.environ[f"{PREFIX}POLICY"] = merged
    return load_settings()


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
    """Migrate the database and make the slow imports, now that the settings are known to be good."""
    # What they create lives as long as the process, so the collector is spared it, now and later.
    gc.disable()
    logs.configure(settings.log_level)
    from app.store.db.opening import migrate
    from app.upstream.transports import transport_to

    if getproxies():
        # A malformed proxy variable should stop the start here, and not in each worker.
        transport_to(settings.upstream_url)
    asyncio.run(migrate(settings))
    if settings.workers == 1:
        import app.main  # noqa: F401
    gc.freeze()
    gc.enable()


def _serve(settings: Settings) -> None:
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    logs.log.info("serving", extra={"fields": {"url": f"http://{host}:{settings.port}"}})
    options = _options(settings)
    if settings.workers == 1:
        uvicorn.run(**options)
        return
    config = uvicorn.Config(**options)
    with tempfile.TemporaryDirectory(prefix="cutline-metrics-") as folder:
        os.environ[SHARED_FOLDER] = folder
        _Supervisor(config, [config.bind_socket()]).run()


def _options(settings: Settings) -> dict[str, Any]:
    return {
        "app": "app.main:from_environment",
        "factory": True,
        "host": settings.host,
        "port": settings.port,
        "workers": settings.workers,
        "http": "app.api.protocol:BoundedProtocol",
        "ws": "none",
        "log_config": None,
        "access_log": False,
        "proxy_headers": False,
        "server_header": False,
        "timeout_keep_alive": _KEEP_ALIVE_SECONDS,
        "timeout_graceful_shutdown": settings.shutdown_timeout,
        "timeout_worker_healthcheck": _HUNG_WORKER_SECONDS,
    }


class _Supervisor(Multiprocess):
    def terminate_all(self) -> None:
        """Close the socket first, or new connections would hang until the workers have drained."""
        for listener in self.sockets:
            listener.close()
        super().terminate_all()


if __name__ == "__main__":
    _serve_privately(json.loads(sys.argv[1]))
