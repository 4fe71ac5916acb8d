"""Benchmarks, which run as modules from the root of the source tree."""
