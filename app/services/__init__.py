"""The application's services. They own the transactions, and keep none open during an upstream call."""
