"""Design of trap protocols that take one equilibrium state to another in a given time."""
