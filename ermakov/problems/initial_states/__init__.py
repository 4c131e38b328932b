"""Initial states, and their conversion to samples or Hermite series."""
