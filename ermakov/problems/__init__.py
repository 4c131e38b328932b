"""The equations, with their coefficients, initial states and problem files."""
