"""Stored formats and tables of the benchmarks."""
