"""The exact solver for scalar problems: a closed-form reduced solution, mapped by its frame.

The moments follow from the frame alone, so the observables never evaluate u or ψ.
"""

from typing import override

import numpy as np

from ermakov.core.arrays import Array
from ermakov.frames.quantum import FrameInitialConditions
from ermakov.numerics.hermite import compute_support_radius
from ermakov.numerics.moments import Moments
from ermakov.problems.equations import FokkerPlanck, Problem, Schrodinger
from ermakov.solutions.file_format import StoredState
from ermakov.solutions.observables import MeasuredState
from ermakov.solvers.exact.in_frame import DensityFrameSolution, WaveFrameSolution
from ermakov.solvers.exact.levels import LevelExpansion
from ermakov.solvers.exact.relaxation import Relaxation
from ermakov.solvers.options import SolverOptions

FOURIER_SUM_ERROR = 1e-14  # the relative rounding error, divided by √(sample count)


class ExactDensity(DensityFrameSolution):
    """The exact density for a scalar `problem`. `stored` is the result of `export_state`."""

    method = "exact"
    solver = "exact-density"

    def __init__(self, problem: FokkerPlanck, stored: StoredState | None = None) -> None:
        super().__init__(problem, stored)
        self._relaxation = Relaxation(problem.initial_samples)
        self.initial_error += FOURIER_SUM_ERROR * np.sqrt(len(problem.initial_samples.values))

    @override
    def _evaluate_values(self, x: Array, t: Array) -> Array:
        return self._relaxation(self._extend_frame(t.max())(t), x)

    @override
    def _measure_state(self, t: Array) -> MeasuredState:
        frame = self._extend_frame(t.max())
        state = frame(t)
        norm = np.full(len(t), self.problem.initial_samples.norm)
        moments = Moments.from_entries(norm, [state.q], [[state.rho**2]])
        return MeasuredState(moments, frame.compute_heat(t))


class ExactWave(WaveFrameSolution):
    """The exact wavefunction for a scalar `problem`. `stored` is the result of `export_state`."""

    method = "exact"
    solver = "exact-wave"

    def __init__(self, problem: Schrodinger, stored: StoredState | None = None) -> None:
        if stored:
            conditions = FrameInitialConditions.restore(stored["frame_conditions"])
            expansion = LevelExpansion(conditions, stored["amplitudes"], stored["truncation_error"])
        else:
            expansion = LevelExpansion.from_problem(problem)
        weights = np.abs(expansion.amplitudes) ** 2
        rms_level = np.sqrt(weights @ (np.arange(len(weights)) + 1) ** 2 / weights.sum())
        radius = compute_support_radius(len(weights))
        super().__init__(problem, expansion.frame_conditions, rms_level, radius, stored)
        self._expansion = expansion
        self.initial_error += expansion.error

    @override
    def export_state(self) -> StoredState:
        return super().export_state() | {
            "frame_conditions": self.frame_conditions.export_state(),
            "amplitudes": self._expansion.amplitudes,
            "truncation_error": self._expansion.error,
        }

    @override
    def _evaluate_values(self, x: Array, t: Array) -> Array:
        return self._expansion(self._extend_frame(t.max())(t), x)

    @override
    def _measure_state(self, t: Array) -> MeasuredState:
        """At t = 0, ξ and its wavenumber η are uncorrelated. The clock then rotates them by θ."""
        initial = self.problem.initial_samples.moments
        invariant = initial.symplectic_eigenvalue
        state = self._extend_frame(t.max())(t)
        xi_variance = initial.xx / self.frame_conditions.rho**2
        xi_std = np.sqrt(xi_variance)
        eta_std = np.sqrt(invariant**2 / xi_variance)
        cos = np.cos(state.theta)
        sin = np.sin(state.theta)
        # The two rows are the contributions of the initial ξ and η, whose variances add.
        x = state.rho * np.array([xi_std * cos, eta_std * sin])
        k = np.array([-xi_std * sin, eta_std * cos]) / state.rho + state.chirp * x
        xk = (x * k).sum(axis=0)
        covariance = [[(x * x).sum(axis=0), xk], [xk, (k * k).sum(axis=0)]]
        ones = np.ones(len(t))
        moments = Moments.from_entries(initial.norm * ones, [state.q, state.wavenumber], covariance)
        return MeasuredState(moments, invariant * ones)


def _create_solution(problem: Problem, stored: StoredState | None) -> ExactDensity | ExactWave:
    if isinstance(problem, Schrodinger):
        return ExactWave(problem, stored)
    assert isinstance(problem, FokkerPlanck)
    return ExactDensity(problem, stored)


def solve_problem(problem: Problem, options: SolverOptions) -> ExactDensity | ExactWave:
    """Solve `problem` on [0, T]. This solver ignores `options`."""
    return _create_solution(problem, None)


def restore_solution(problem: Problem, header: StoredState) -> ExactDensity | ExactWave:
    """Rebuild a solution of `problem` from the `header` of a saved file."""
    return _create_solution(problem, header["state"])
