"""What Cutline does. Services own the transactions, and none stays open across an upstream call."""
