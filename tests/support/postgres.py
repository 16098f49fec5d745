"""A real PostgreSQL in a scratch folder, on loopback."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.environment import LOOPBACK, free_port, require, unique


def _find_programs():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = debian[-1] if debian else shutil.which("initdb")
    return Path(require(initdb, "PostgreSQL (initdb)")).resolve().parent


class Postgres:
    def __enter__(self):
        self._programs = _find_programs()
        self.port = free_port()
        self._running = False
        # PostgreSQL refuses to run as root, and its own user cannot enter pytest's folders.
        self._user = "postgres" if os.geteuid() == 0 else None
        self._folder = Path(tempfile.mkdtemp(prefix="cutline-postgres-"))
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "-D", "data", "-U", "cutline", "-A", "trust", "-E", "UTF8", "--no-locale", "-N")
        self.start()
        return self

    def __exit__(self, *_):
        if self._running:
            self.stop("immediate")
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-p {self.port} -h {LOOPBACK} -k '' -c fsync=off -c shared_buffers=32MB"
        self._run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", options)
        self._running = True

    def stop(self, mode="fast"):
        """`immediate` is a crash: the next start recovers from the write-ahead log."""
        self._run("pg_ctl", "stop", "-w", "-D", "data", "-m", mode)
        self._running = False

    def restart(self, mode="fast"):
        self.stop(mode)
        self.start()

    def new_database(self):
        """Create an empty database and return its URL."""
        name = unique("db")
        self._run("createdb", "-h", LOOPBACK, "-p", str(self.port), "-U", "cutline", name)
        return f"postgresql://cutline@{LOOPBACK}:{self.port}/{name}"

    def dump(self, url):
        return self._run("pg_dump", url)

    def _run(self, program, *arguments):
        command = [self._programs / program, *arguments]
        done = subprocess.run(command, cwd=self._folder, user=self._user, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{program} failed: {done.stdout}{done.stderr}")
        return done.stdout
