"""The `cutline` command's entry point.

A project on `PYTHONPATH` may have its own `app`, or a module named like one of Cutline's libraries. Those
folders are taken off the import path before anything is imported. The variable stays set, for the agent.
"""

import os
import sys


def main() -> None:
    # `pathlib` is not imported yet, so the project could stand in for it too.
    own = os.path.dirname(os.path.abspath(__file__))  # noqa: PTH100, PTH120
    if listed := os.environ.get("PYTHONPATH"):
        foreign = set(map(os.path.abspath, listed.split(os.pathsep))) - {own}
        sys.path[:] = [folder for folder in sys.path if folder not in foreign]

    from app import cli

    cli.main()


if __name__ == "__main__":
    main()
