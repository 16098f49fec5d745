"""Quotes the hidden messages that are relevant to a question. The entry point is `selection.recall`."""
