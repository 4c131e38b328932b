"""The grid solver for scalar harmonic problems, in laboratory coordinates.

It uses no frame, and so is an independent check of the solvers that do. No error grows in a
harmonic trap, so the sum of the errors of the steps and of regridding bounds the total.
"""

from typing import override

from ermakov.problems.equations import Problem
from ermakov.solutions.file_format import StoredState
from ermakov.solvers.grid.integrator_1d import Integrator1D
from ermakov.solvers.grid.lab_steppers import create_lab_stepper
from ermakov.solvers.grid.trajectory_solution import TrajectorySolution
from ermakov.solvers.options import SolverOptions

# The relative error of one step or regridding. It is near rounding, since this is a reference.
TOLERANCE = 1e-12
MAX_WORK = 4e7  # points times steps
ERROR_SAFETY_FACTOR = 4.0  # empirical


class HarmonicGridSolution(TrajectorySolution):
    """The solution of a harmonic problem by one integration on an adaptive grid.

    Parameters
    ----------
    problem : Problem
    stored : dict, optional
        The result of `export_state`, which is restored instead of solving `problem`.
    """

    method = "grid"
    solver = "harmonic-grid"
    trajectory: Integrator1D

    def __init__(self, problem: Problem, stored: StoredState | None = None) -> None:
        stepper = create_lab_stepper(problem)
        if stored:
            super().__init__(Integrator1D.restore_state(stepper, stored))
        else:
            super().__init__(Integrator1D.from_stepper(stepper, TOLERANCE, MAX_WORK))

    @override
    def export_state(self) -> StoredState:
        return self.trajectory.export_state()

    @override
    def _estimate_error(self, t: float) -> float:
        accumulated_error = self.trajectory.compute_snapshot(t).samples.error
        return ERROR_SAFETY_FACTOR * (accumulated_error + self.trajectory.grid.tolerance)


def solve_problem(problem: Problem, options: SolverOptions) -> HarmonicGridSolution:
    """Solve `problem` on [0, T]. The tolerance is fixed, so `options` has no effect."""
    return HarmonicGridSolution(problem)


def restore_solution(problem: Problem, header: StoredState) -> HarmonicGridSolution:
    """Rebuild a solution of `problem` from the `header` of a saved file."""
    return HarmonicGridSolution(problem, header["state"])
