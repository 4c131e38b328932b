"""Drag a Brownian particle with the minimum mean work, and compare with a linear ramp.

The optimal trap center is discontinuous at both ends (Schmiedl and Seifert, PRL 98, 108301).
"""

import ermakov as ek


def solve_dragging(center_formula: str) -> ek.Solution:
    """Solve for a trap center that is 0 before t = 0, `center_formula` until t = 1, and then 5."""
    center = ek.Piecewise([1], [center_formula, 5])
    initial_state = ek.Equilibrium(center=0)
    return ek.solve(ek.FokkerPlanck(D=1, gamma=1, center=center, initial=initial_state, T=1))


optimal_solution = solve_dragging("5*(t + 1)/3")
optimal_work = optimal_solution.observables(1).work[0]
ramp_work = solve_dragging("5*t").observables(1).work[0]

print(f"Mean work: {optimal_work:.6f} with the jumps, {ramp_work:.6f} with the linear ramp")
optimal_solution.plot(until=1.5).savefig("optimal_dragging.png")
