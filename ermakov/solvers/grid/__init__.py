"""Time integration on a grid, in the lab or in the Ermakov frame."""
