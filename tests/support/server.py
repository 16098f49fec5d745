"""Cutline as a user runs it: a process of its own, configured through its environment."""

import contextlib
import json
import os
import signal
import subprocess
import sys

import httpx

from tests.support.environment import LOOPBACK, ROOT, eventually, free_port
from tests.support.forking import Forked

FROM_SOURCE = (sys.executable, "-m", "app")
SHORT_WAITS = {"summary_wait": 1, "summary_retry": 0.05, "compact_wait": 2}


class Server:
    """`settings` are `CUTLINE_*` variables in lower case; `None` leaves one at its default."""

    def __init__(self, folder, upstream_url, *, flags=(), env=None, program=FROM_SOURCE, **settings):
        if not upstream_url:
            raise ValueError("Without an upstream of its own, Cutline would call a public one")
        self.folder = folder
        self.port = settings.pop("port", None) or free_port()
        self.url = f"http://{LOOPBACK}:{self.port}"
        self.program = program
        self.flags = list(flags)
        self.env = env or {}
        defaults = {"upstream_url": upstream_url, "database_url": f"sqlite:///{folder}/cutline.db"}
        self.settings = defaults | SHORT_WAITS | settings
        self.process = None
        self.http = self.client(settings.get("admin_key"))

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        self.http.close()

    def client(self, key=None):
        headers = {"authorization": f"Bearer {key}"} if key else {}
        # Idle connections expire well before the server closes them, so a request never races that close.
        limits = httpx.Limits(max_connections=None, keepalive_expiry=1)
        return httpx.Client(
            base_url=self.url, headers=headers, timeout=60, limits=limits, trust_env=False, verify=False
        )

    def spawn(self):
        """Start the process without waiting for it."""
        variables = {
            f"CUTLINE_{name.upper()}": value if isinstance(value, str) else json.dumps(value)
            for name, value in self.settings.items()
            if value is not None
        }
        env = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "PYTHONPATH": str(ROOT)}
        arguments, path = ["serve", "--port", str(self.port), *self.flags], self.folder / "server.log"
        # Libraries read some variables as they are imported, and workers need a whole new interpreter.
        if self.program == FROM_SOURCE and not self.env and "workers" not in str([self.flags, self.settings]):
            path.touch()
            self.process = Forked(arguments, self.folder, env | variables, path)
            return self
        with path.open("ab") as log:
            self.process = subprocess.Popen(
                [*self.program, *arguments],
                cwd=self.folder,
                env=env | variables | self.env,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self

    def start(self):
        return self.spawn().wait_ready()

    def wait_ready(self):
        try:
            eventually(self._is_ready, "the server to be ready", timeout=60)
        except BaseException:
            self.kill()
            raise
        return self

    def _is_ready(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"The server exited with {self.process.returncode}:\n{self.logs}")
        with contextlib.suppress(httpx.TransportError):
            return self.http.get("/readyz").status_code == 200
        return False

    def stop(self):
        """Shut down in good order, and return the exit status."""
        self.process.terminate()
        return self.process.wait(30)

    def kill(self):
        """`kill -9`, workers included."""
        if self.process and self.process.poll() is None:
            # A process that has only just been forked may not lead its group yet.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.kill()
            self.process.wait()

    def restart(self, **settings):
        self.stop()
        self.settings |= settings
        return self.start()

    @property
    def logs(self):
        return (self.folder / "server.log").read_text(errors="replace")
