"""Handling one request through the proxy. `exchange` runs the steps, each of which has a module."""
