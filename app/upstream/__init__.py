"""Talking to model APIs."""
