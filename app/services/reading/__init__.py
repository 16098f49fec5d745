"""Helping people read a conversation: formatted replies, instructions as text, and search excerpts."""
