"""Symbolic and numerical checks of the derivations."""
