"""Messages, their ids, and the branches that they form."""
