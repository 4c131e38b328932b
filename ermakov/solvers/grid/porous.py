"""The solver for the porous medium equation, u_t = D(uⁿ)_xx + γ((x − c)u)_x.

The Ermakov frame u = v(ξ, θ)/ρ, with ξ = (x − q)/ρ, removes every coefficient. `lagrangian_cells`
integrates v, and the number of cells is doubled until two consecutive solutions agree.
"""

from functools import cached_property
from typing import override

import numpy as np

from ermakov.core.arrays import Array
from ermakov.frames.diffusive import DiffusiveFrame
from ermakov.numerics import gauss_legendre
from ermakov.numerics.moments import Moments
from ermakov.problems.coefficients.integral import RunningIntegral
from ermakov.problems.equations import PorousMedium, Problem
from ermakov.solutions.file_format import StoredState
from ermakov.solutions.observables import MeasuredState
from ermakov.solutions.solution_1d import Solution1D
from ermakov.solvers.grid.lagrangian_cells import LagrangianCells, integrate_cells, partition_mass
from ermakov.solvers.options import SolverOptions

DEFAULT_TOLERANCE = 1e-3  # a front limits the order of convergence
MIN_CELL_COUNT = 128  # cells in the first coarse solution
MAX_CELL_COUNT = 4096  # the stored edges grow as the square of the count
ERROR_SAFETY_FACTOR = 1.5  # empirical
ERROR_TIME_STRIDE = 7  # two solutions are compared at every seventh stored time; empirical
GAUSS_NODE_FRACTIONS = (0.21, 0.79)  # the two Gauss nodes of the unit interval, rounded
INITIAL_ERROR_RATIO = 3  # total over initial error, below which a warning names the initial state
# The panels that integrate the heat, as fractions of the interval. The geometric ones resolve the
# fast early motion after a jump in the initial state.
HEAT_PANEL_FRACTIONS = np.append(np.linspace(0, 1, 65), np.geomspace(1e-12, 1, 65))


class LagrangianSolution(Solution1D):
    """The solution of a porous medium problem in cells of fixed mass.

    Parameters
    ----------
    problem : PorousMedium
    tolerance : float or None
        The target relative L2 error; None means `DEFAULT_TOLERANCE`.
    stored : dict, optional
        The result of `export_state`, which is restored instead of solving `problem`.
    """

    method = "frame"
    solver = "porous-cells"
    problem: PorousMedium

    def __init__(
        self, problem: PorousMedium, tolerance: float | None, stored: StoredState | None = None
    ) -> None:
        super().__init__(problem)
        self.warning_tolerance = tolerance or DEFAULT_TOLERANCE
        self._frame = DiffusiveFrame(problem, problem.T, stored=stored["frame"] if stored else None)
        self._longest_frame = self._frame
        if stored:
            self.initial_error = stored["initial_error"]
            self._fine = LagrangianCells.restore_state(stored["fine"])
            self._coarse = LagrangianCells.restore_state(stored["coarse"])
        else:
            self._refine_cells()

    def _refine_cells(self) -> None:
        """Double the number of cells until the error estimate meets the tolerance."""
        initial = self.problem.initial
        samples = self.problem.initial_samples
        cumulative_mass = RunningIntegral(initial, samples.origin + samples.length, samples.origin)
        # The cells come from the profile, so the samples' error counts only if it is interpolated.
        if not (isinstance(initial.specification, tuple) or initial.profile is samples):
            self.initial_error = 0.0

        def solve_in_cells(cell_count: int) -> LagrangianCells:
            masses, edges = partition_mass(cumulative_mass, cell_count)
            xi = self._frame(np.array(0.0)).compute_xi(edges)
            return integrate_cells(masses, xi, self.problem.exponent)

        self._fine = solve_in_cells(MIN_CELL_COUNT)
        while len(self._fine.masses) < MAX_CELL_COUNT:
            self._coarse = self._fine
            self._fine = solve_in_cells(2 * len(self._coarse.masses))
            if self._estimate_error(self.problem.T) <= self.warning_tolerance + self.initial_error:
                break

    @override
    def export_state(self) -> StoredState:
        return {
            "frame": self._frame.export_state(),
            "initial_error": self.initial_error,
            "fine": self._fine.export_state(),
            "coarse": self._coarse.export_state(),
        }

    def _select_frame(self, end: float) -> DiffusiveFrame:
        """Return a frame that reaches `end`. Values up to T always come from the same one."""
        if end > self._longest_frame.end:
            self._longest_frame = DiffusiveFrame(self.problem, end)
        return self._frame if end <= self._frame.end else self._longest_frame

    @override
    def _evaluate_values(self, x: Array, t: Array) -> Array:
        state = self._select_frame(t.max())(t)
        rows = []
        for q, rho, theta in zip(state.q, state.rho, state.theta, strict=True):
            rows.append(self._fine.evaluate_density((x - q) / rho, theta) / rho)
        return np.array(rows)

    @cached_property
    def _frame_averages(self) -> Array:
        return self._fine.compute_averages(self.problem.exponent)

    def _compute_lab_averages(self, t: Array) -> tuple[Array, Array, Array]:
        """Return the mean and the variance of x, and ⟨uⁿ⁻¹⟩, with the shape of `t`."""
        state = self._select_frame(t.max())(t)
        averages = (np.interp(state.theta, self._fine.theta, row) for row in self._frame_averages)
        mean, mean_square, pressure = averages
        variance = state.rho**2 * (mean_square - mean**2)
        lab_pressure = pressure * state.rho ** (1 - self.problem.exponent)
        return state.q + state.rho * mean, variance, lab_pressure

    def _compute_heat(self, t: Array) -> Array:
        """Integrate ∫U u_t dx = γ(D⟨uⁿ⁻¹⟩ − γ⟨(x − c)²⟩), for unit mass, from 0 to each `t`."""
        frame = self._select_frame(t.max())
        edges = np.unique(np.concatenate([frame.end * HEAT_PANEL_FRACTIONS, frame.edges, t]))
        nodes = gauss_legendre.compute_nodes(edges[:-1], edges[1:])
        mean, variance, pressure = self._compute_lab_averages(nodes)
        D, gamma, center = frame.schedule(nodes)
        heat_rate = gamma * (D * pressure - gamma * (variance + (mean - center) ** 2))
        panel_heats = np.diff(edges) * (heat_rate @ gauss_legendre.WEIGHTS)
        return np.append(0, np.cumsum(panel_heats))[np.searchsorted(edges, t)]

    @override
    def _measure_state(self, t: Array) -> MeasuredState:
        mass = np.full(len(t), self._fine.masses.sum())
        mean, variance, _ = self._compute_lab_averages(t)
        moments = Moments.from_entries(mass, [mean], [[variance]])
        return MeasuredState(moments, self._compute_heat(t))

    @override
    def _estimate_error(self, t: float) -> float:
        """Use the largest distance up to `t` from the solution with half as many cells."""
        last_theta = float(self._select_frame(t)(np.array(t)).theta)
        earlier_theta = self._fine.theta[self._fine.theta < last_theta][::ERROR_TIME_STRIDE]
        distance = max(map(self._compute_distance, [*earlier_theta, last_theta]))
        return self.initial_error + ERROR_SAFETY_FACTOR * distance

    def _compute_distance(self, theta: float) -> float:
        """Return the relative L2 distance between the coarse and the fine density at `theta`."""
        fine_edges = self._fine.interpolate_edges(theta)
        edges = np.union1d(fine_edges, self._coarse.interpolate_edges(theta))
        widths = np.diff(edges)
        xi = edges[:-1, None] + np.outer(widths, GAUSS_NODE_FRACTIONS)
        density = self._fine.evaluate_density(xi, theta)
        difference = density - self._coarse.evaluate_density(xi, theta)
        return np.sqrt((widths @ difference**2).sum() / (widths @ density**2).sum())

    @override
    def _describe_error_cause(self) -> str:
        if self.initial_error > self.error_lower_bound / INITIAL_ERROR_RATIO:
            return super()._describe_error_cause()
        return f"{MAX_CELL_COUNT:,} cells do not resolve a jump in the initial state or a front"


def solve_problem(problem: Problem, options: SolverOptions) -> LagrangianSolution:
    """Solve `problem` on [0, T] with the tolerance in `options`."""
    assert isinstance(problem, PorousMedium)
    return LagrangianSolution(problem, options.tolerance)


def restore_solution(problem: Problem, header: StoredState) -> LagrangianSolution:
    """Rebuild a solution of `problem` from the `header` of a saved file."""
    assert isinstance(problem, PorousMedium)
    return LagrangianSolution(problem, header["tolerance"], header["state"])
