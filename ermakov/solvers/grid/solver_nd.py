"""The spectral solver for harmonic problems in matrix form, in laboratory coordinates.

It uses no frame, and so is an independent check of the solvers that do. No error grows in a
harmonic trap, so the sum of the errors of the steps and of the grid bounds the total.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import override

import numpy as np

from ermakov.core.arrays import Array
from ermakov.numerics.moments import Moments
from ermakov.problems.equations import Problem
from ermakov.solutions.file_format import StoredState
from ermakov.solutions.solution_nd import SolutionND
from ermakov.solvers.grid.integrator import Snapshot
from ermakov.solvers.grid.integrator_nd import IntegratorND
from ermakov.solvers.grid.steppers_nd import create_stepper_nd
from ermakov.solvers.grid.uniform_grid import SamplesND
from ermakov.solvers.options import SolverOptions

DEFAULT_TOLERANCE = 1e-9
ERROR_SAFETY_FACTOR = 3.0  # empirical


class GridSolutionND(SolutionND):
    """A solution on a fixed grid in N dimensions.

    Parameters
    ----------
    problem : Problem
    tolerance : float or None
        The target relative L2 error; None means `DEFAULT_TOLERANCE`.
    stored : dict, optional
        The result of `export_state`, which is restored instead of solving `problem`.
    """

    method = "grid"
    solver = "coupled-grid"

    def __init__(
        self, problem: Problem, tolerance: float | None, stored: StoredState | None = None
    ) -> None:
        super().__init__(problem, tolerance)
        if stored:
            stepper = create_stepper_nd(problem, problem.schedule)
            self.trajectory = IntegratorND.restore_state(stepper, stored)
        else:
            self.trajectory = self._integrate_schedule()
        self._longest_trajectory = self.trajectory

    @override
    def export_state(self) -> StoredState:
        return self.trajectory.export_state()

    def _integrate_schedule(self) -> IntegratorND:
        """Integrate from 0 to the latest time that has been requested."""
        stepper = create_stepper_nd(self.problem, self.schedule)
        integrator = IntegratorND.from_stepper(stepper, self.tolerance or DEFAULT_TOLERANCE)
        integrator.compute_snapshot(self.schedule.end)
        return integrator

    def _select_trajectory(self, end: float) -> IntegratorND:
        """Return an integration up to `end`. A later time restarts it, on a grid that fits."""
        if end > self._longest_trajectory.times[-1]:
            self.problem.require_unchanged(["initial"])
            self._longest_trajectory = self._integrate_schedule()
        return self.trajectory if end <= self.problem.T else self._longest_trajectory

    def _iterate_snapshots(self, t: Array) -> Iterator[Snapshot[SamplesND]]:
        trajectory = self._select_trajectory(t.max())
        return (trajectory.compute_snapshot(time) for time in t)

    @override
    def _evaluate_values(self, x: Array, t: Array) -> Array:
        return np.array([snapshot.samples(x) for snapshot in self._iterate_snapshots(t)])

    @override
    def _evaluate_marginal(self, x: Array, t: Array, axes: Sequence[int]) -> Array:
        snapshots = self._iterate_snapshots(t)
        return np.array([snapshot.samples.compute_marginal(axes)(x) for snapshot in snapshots])

    @override
    def _compute_moments(self, t: Array) -> Moments:
        snapshots = self._iterate_snapshots(t)
        return Moments.from_sequence(snapshot.samples.compute_moments() for snapshot in snapshots)

    @override
    def _compute_heat(self, t: Array) -> Array:
        return np.array([snapshot.heat for snapshot in self._iterate_snapshots(t)])

    @override
    def _estimate_error(self, t: float) -> float:
        history = self._select_trajectory(t).history
        next_index = min(bisect_right(history.times, t), len(history.times) - 1)
        return self.initial_error + ERROR_SAFETY_FACTOR * history.errors[next_index]


def solve_problem(problem: Problem, options: SolverOptions) -> GridSolutionND:
    """Solve `problem` on [0, T] with the tolerance in `options`."""
    return GridSolutionND(problem, options.tolerance)


def restore_solution(problem: Problem, header: StoredState) -> GridSolutionND:
    """Rebuild a solution of `problem` from the `header` of a saved file."""
    return GridSolutionND(problem, header["tolerance"], header["state"])
