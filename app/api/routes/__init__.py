"""The routes. Each reads its parameters, calls one service and shapes the reply."""
