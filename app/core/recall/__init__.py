"""Quoting the hidden messages that bear on a question. `selection.recall` is the way in."""
