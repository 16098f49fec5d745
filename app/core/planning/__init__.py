"""Decides what the model is sent. The entry point is `planner.plan`."""
