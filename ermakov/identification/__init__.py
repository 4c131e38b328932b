"""Ω²(t) from measured phase-space covariances."""
