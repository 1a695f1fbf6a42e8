"""Benchmarks: `make bench` and `make bench-cluster`. docs/performance.md has the method and the figures."""
