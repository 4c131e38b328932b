"""Erase a bit that is stored in a double well, and compare the work with Landauer's bound.

The protocol lowers the barrier, tilts the potential, raises the barrier and removes the tilt.
"""

from math import log

import numpy as np

import ermakov as ek


def solve_erasure(T: float) -> ek.Solution:
    """Solve for the duration `T`, with U = 8x⁴ − 16·barrier·x² − tilt·x in units of kT."""
    barrier = f"(1 - sin(pi*min(t/{T}/0.8, 1))^2)"
    tilt = f"12*sin(pi*max(t/{T} - 0.25, 0)/0.75)^2"
    drift = f"32*({barrier}*x - x^3) + {tilt}"
    problem = ek.FokkerPlanck(D=1, drift=drift, initial=ek.Equilibrium(), T=T)
    return ek.solve(problem, tolerance=1e-3)


right_well = np.linspace(0, 2, 201)
work_by_duration = {}
for T in (2, 10, 50):
    solution = solve_erasure(T)
    work = solution.columns(T)["work"][0]
    work_by_duration[T] = work
    p = float(np.trapezoid(solution(right_well, T), right_well))  # the probability of success
    landauer_bound = log(2) + p * log(p) + (1 - p) * log(1 - p)
    print(f"T = {T}: {p:.1%} erased for {work:.3f} kT; Landauer's bound is {landauer_bound:.3f} kT")
solution.plot().savefig("bit_erasure.png")
