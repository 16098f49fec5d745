"""Taking words out again: erasing a user or a workspace, and redacting a text."""
