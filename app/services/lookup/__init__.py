"""The work of the MCP tools: searching stored history, and reading the messages that a ref names."""
