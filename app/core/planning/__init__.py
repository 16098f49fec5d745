"""Deciding what the model is sent. `planner.plan` is the way in."""
