"""Smoke tests of the benchmarks. They assert values, never times."""
