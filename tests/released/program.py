"""The command line that the recording scripts share."""

import argparse


def released_program(description):
    """The `Server` options that run the program named on the command line, and not this checkout."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("program", help="the release's `cutline` command, by its full path")
    return options_to_run(parser.parse_args().program)


def options_to_run(program):
    return {"program": [program], "env": {"PYTHONPATH": ""}}
