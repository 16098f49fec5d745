"""Removing stored data: erasing a user or a workspace, and redacting a text."""
