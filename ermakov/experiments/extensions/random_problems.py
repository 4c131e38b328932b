"""Seeded random problems with moving trap centers, and chirped or two-peak initial states."""

import numpy as np

from ermakov.problems.equations import FokkerPlanck, Problem, Schrodinger


def create_random_problem(seed: int, index: int) -> Problem:
    """Create one problem of a reproducible sequence.

    Parameters
    ----------
    seed : int
        Selects the sequence.
    index : int
        An even index gives a density, and an odd one a wavefunction. The initial state has two
        peaks unless `index` is a multiple of 3.

    Returns
    -------
    Problem
    """
    rng = np.random.default_rng([seed, index])
    is_complex = index % 2 == 1

    # Each of these returns a formula. The order of the calls determines the archived problems.
    def draw_number(low: float, high: float) -> str:
        return f"({rng.uniform(low, high):.3f})"

    def draw_oscillation(low: float, high: float, max_depth: float) -> str:
        sine = f"sin({draw_number(0.5, 8)}*t + {draw_number(0, 6.28)})"
        return f"{draw_number(low, high)}*(1 + {draw_number(0, max_depth)}*{sine})"

    def draw_peak(low: float, high: float) -> str:
        width = draw_number(0.5, 1.5) if is_complex else draw_number(0.2, 0.9)
        phase = "0"
        if is_complex:
            phase = f"i*({draw_number(-1.5, 1.5)}*x + {draw_number(-0.5, 0.5)}*x^2)"
        return f"{draw_number(0.3, 2)}*exp({phase} - ((x - {draw_number(low, high)})/{width})^2/2)"

    initial = draw_peak(-2.5, -0.5) + (f" + {draw_peak(0.5, 2.5)}" if index % 3 else "")
    center = f"{draw_number(-1, 1)}*t + {draw_oscillation(-1, 1, max_depth=2)}"
    T = rng.uniform(0.5, 4)
    if is_complex:
        omega2 = draw_oscillation(0.5, 3, max_depth=0.3)
        return Schrodinger(omega2=omega2, center=center, initial=initial, T=T)
    D = draw_oscillation(0.2, 2, max_depth=0.9)
    gamma = draw_oscillation(0.2, 3, max_depth=1.5)
    return FokkerPlanck(D=D, gamma=gamma, center=center, initial=initial, T=T)
