"""Barenblatt's profile: the steady state of the porous-medium equation in a unit trap.

For v_θ = (vⁿ)_ξξ + (ξv)_ξ with n > 1, it is

    v = [(n − 1)(L² − ξ²) / 2n]^(1/(n − 1))

for |ξ| < L, and zero outside. The mass ∫v dξ determines the half-width L.
"""

from math import exp, lgamma, log, sqrt

import numpy as np

from ermakov.core.arrays import Array


def compute_half_width(n: float, mass: float) -> float:
    """Return the half-width L of the profile with the exponent `n` and the given `mass`."""
    m = 1 / (n - 1)
    # The mass is B(1/2, m + 1) L^(2m + 1) / (2nm)^m, with the beta function B.
    log_beta = lgamma(0.5) + lgamma(m + 1) - lgamma(m + 1.5)
    return exp((log(mass) - log_beta + m * log(2 * n * m)) / (2 * m + 1))


def evaluate_steady_state(n: float, mass: float, xi: Array) -> Array:
    """Evaluate the profile with the exponent `n` and the given `mass` at the positions `xi`."""
    L = compute_half_width(n, mass)
    squared_gap: Array = L**2 - xi**2
    parabola: Array = (n - 1) * squared_gap / (2 * n)
    return np.maximum(parabola, 0) ** (1 / (n - 1))


def compute_steady_std(n: float, mass: float) -> float:
    """Return the standard deviation of the profile with the exponent `n` and the given `mass`.

    For n = 1 the steady state is the unit Gaussian.
    """
    return 1.0 if n == 1 else compute_half_width(n, mass) / sqrt(2 / (n - 1) + 3)
