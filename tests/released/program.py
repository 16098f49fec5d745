"""The command line that the two recording scripts share."""

import argparse


def released_program(description):
    """The `Server` options that run the program named on the command line, and not this checkout."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("program", help="the release's `cutline` command, by its full path")
    return {"program": [parser.parse_args().program], "env": {"PYTHONPATH": ""}}
