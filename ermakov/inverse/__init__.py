"""Estimate a static potential from the densities and energies of its lowest states."""
