"""Speeds as ratios against a peer in the same run. docs/benchmarks.md has the method and the figures."""
