"""Benchmarks that drive a running Cutline over loopback. docs/benchmarks.md explains each."""
