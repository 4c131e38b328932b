"""Exact propagators for linear equations in harmonic traps."""
