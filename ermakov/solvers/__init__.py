"""`solve`, `load` and the registry, with the exact, grid and network solvers."""
