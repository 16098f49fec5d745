"""Cutline: a proxy that keeps a conversation whole and shows what the model still sees."""
