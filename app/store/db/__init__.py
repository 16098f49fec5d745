"""The two databases, and running work in their transactions."""
