"""What the benchmarks share: processes, upstreams, clients and results."""
