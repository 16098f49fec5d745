"""Cutline's rules, as functions over data. Nothing here uses a socket, a database or a clock."""
