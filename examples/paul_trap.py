"""Find the secular frequency and the stability boundary of an ion in a Paul trap.

The trap is ω² = a − 2q cos 2t, here with a = 0. Its period is π, and the secular frequency is the
characteristic exponent β of this Mathieu equation.
"""

import numpy as np
from scipy.optimize import brentq

import ermakov as ek


def solve_paul_trap(q: float, initial_state: ek.Gaussian, T: float = np.pi) -> ek.Solution:
    """Evolve `initial_state` until `T` in the trap with the Mathieu parameter `q`."""
    return ek.solve(ek.Schrodinger(omega2=f"-2*{q}*cos(2*t)", initial=initial_state, T=T))


def compute_half_trace(q: float) -> float:
    """Return cos πβ, half the trace of the monodromy matrix, for the Mathieu parameter `q`.

    The drive is even in t, so this is the position after one period of a state at rest at x = 1.
    """
    return solve_paul_trap(q, ek.Gaussian(1, 1)).observables(np.pi)["mean"][0]


beta = np.arccos(compute_half_trace(0.3)) / np.pi
critical_q = brentq(lambda q: compute_half_trace(q) + 1, 0.8, 1)

print(f"β(0, 0.3) = {beta:.8f}; at a = 0 stability ends at q = {critical_q:.9f}")
solve_paul_trap(0.3, ek.Gaussian(6, 2), T=4 * np.pi / beta).plot().savefig("paul_trap.png")
