"""Helping people read: formatted replies, the passages that a search found, and the outline of long runs."""
