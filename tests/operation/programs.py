"""Running the tools that stand around the service."""

import os
import subprocess
import sys
from pathlib import Path


def run(program, *arguments, cwd, env=None):
    """Expect success, and return all that was printed. This environment's own programs come first."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        [program, *arguments],
        cwd=cwd,
        env=os.environ | {"PATH": path, "NO_COLOR": "1", **(env or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout
