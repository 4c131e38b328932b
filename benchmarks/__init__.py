"""Benchmarks and parameter searches. Run each from the repository root with ``python -m``."""
