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
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.request import getproxies

import click
import uvicorn
from pydantic import ValidationError
from uvicorn.supervisors import Multiprocess

from app import logs
from app.cli.environment import override
from app.cli.private import READY
from app.core.policy import PolicyPatch
from app.errors import Invalid
from app.metrics import SHARED_FOLDER
from app.names import is_loopback
from app.settings import PREFIX, Settings, StartupError, load_settings

if TYPE_CHECKING:
    from app.services.runtime import Role

_LOCAL_SINGLE_PROCESS = {"host": "127.0.0.1", "workers": 1, "no_auth": False}
# Longer than the idle time of common clients and load balancers, so that they close a connection first.
_KEEP_ALIVE_SECONDS = 75
# A worker that is only slow, on a busy machine, must not be killed with all its streams.
_HUNG_WORKER_SECONDS = 60


def start(policy: Mapping[str, Any]) -> None:
    """Serve until a signal stops the server. The fields of `policy` override those of `CUTLINE_POLICY`."""
    try:
        settings = _with_policy(load_settings(), policy)
        _check_address(settings)
        _prepare(settings)
    except StartupError as error:
        raise click.ClickException(str(error)) from None
    with contextlib.suppress(KeyboardInterrupt):
        _serve(settings)


def serve_console(announce: Callable[[str], None]) -> None:
    """Serve the configured database on loopback for `cutline console`. `announce` is called with the URL."""
    try:
        settings = load_settings(env_file=False).model_copy(update=_LOCAL_SINGLE_PROCESS)
        _check_address(settings)
    except StartupError as error:
        raise click.ClickException(str(error)) from None
    if "log_level" not in settings.model_fields_set:
        settings.log_level = "warning"
    listener = socket.create_server((settings.host, settings.port))
    server = _single_server(settings, "viewer", {})
    announce(f"http://{settings.host}:{settings.port}")
    with contextlib.suppress(KeyboardInterrupt):
        server.run([listener])


def _serve_privately(policy: Mapping[str, Any], listener: socket.socket) -> None:
    """Run as the child process of `private.py`: print `ready`, and serve until standard input closes."""
    try:
        settings = load_settings(env_file=False).model_copy(update=_LOCAL_SINGLE_PROCESS)
        _check_policy({**settings.policy.layer(), **policy})
        _prepare(settings)
    except StartupError as error:
        print(error)
        return
    server = _single_server(settings, "private", dict(policy))

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        server.should_exit = True

    threading.Thread(target=watch, daemon=True).start()
    print(READY, flush=True)
    server.run([listener])


def _single_server(settings: Settings, role: "Role", run_policy: dict[str, Any]) -> uvicorn.Server:
    from app.main import for_serving

    options = _options(settings)
    options["app"] = partial(for_serving, settings, role, run_policy)
    return uvicorn.Server(uvicorn.Config(**options))


def _with_policy(settings: Settings, fields: Mapping[str, Any]) -> Settings:
    """Merge fields into the default policy, and export the result, since workers read the environment."""
    if not fields:
        return settings
    merged = {**settings.policy.layer(), **fields}
    _check_policy(merged)
    override(os.environ, {f"{PREFIX}POLICY": json.dumps(merged)})
    return load_settings()


def _check_policy(fields: Mapping[str, Any]) -> None:
    try:
        PolicyPatch.model_validate_json(json.dumps(fields)).layer()
    except ValidationError as error:
        first = error.errors()[0]
        problem = "is not a policy field" if first["type"] == "extra_forbidden" else first["msg"]
        raise StartupError(f"--policy {'.'.join(map(str, first['loc']))}: {problem}") from None
    except Invalid as error:
        raise StartupError(f"--policy {error.message}") from None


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
    """Migrate the database and import the slow modules, now that the settings are known to be valid."""
    # The objects created here live as long as the process. The garbage collector is paused while they are
    # made, and `gc.freeze` keeps it from scanning them later.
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
        """Close the socket, then stop the workers. Otherwise new connections would hang while they drain."""
        for listener in self.sockets:
            listener.close()
        super().terminate_all()


if __name__ == "__main__":
    _serve_privately(json.loads(sys.argv[1]), socket.socket(fileno=int(sys.argv[2])))
