"""Measurements that write the manual's tables. Run `python -m benchmarks --help`."""
