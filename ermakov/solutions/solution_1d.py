"""The observables, level populations and plots of a solution of a scalar problem."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import override

import numpy as np
lazy from matplotlib.animation import FuncAnimation
lazy from matplotlib.figure import Figure

from ermakov.core.arrays import Array
from ermakov.core.errors import InputError
from ermakov.numerics.moments import Moments
from ermakov.problems.equations import Schrodinger
from ermakov.solutions.observables import (
    MeasuredState,
    Window,
    compute_density_observables,
    compute_wave_observables,
)
from ermakov.solutions.populations import compute_level_weights
from ermakov.solutions.solution import Solution
lazy from ermakov.solutions.plotting import animate_solution, plot_solution


class Solution1D(Solution):
    """The base class of the solutions of scalar problems.

    A solver implements `_evaluate_values`, `_measure_state`, `_estimate_error` and `export_state`,
    and for a wavefunction also `compute_window`.
    """

    @abstractmethod
    def _measure_state(self, t: Array) -> MeasuredState:
        """Compute everything that the observables need, in one pass over the times `t`."""

    def compute_window(self, t: float) -> Window:
        """Return the positions and the wavenumbers that a wavefunction occupies at time `t`."""
        raise NotImplementedError

    def _measure_finite_state(self, t: Array) -> MeasuredState:
        """Return `_measure_state`, with NaN for the moments that diverge if ψ is discontinuous."""
        state = self._measure_state(t)
        if not self.problem.is_complex or self.problem.initial_samples.has_finite_momentum:
            return state
        undefined = np.full(len(t), np.nan)
        covariance = state.moments.covariance.copy()
        covariance[:, 1, 1] = np.nan
        covariance[t > 0, 0, 0] = np.nan  # the infinite ⟨k²⟩ spreads ψ at once
        return MeasuredState(state.moments._replace(covariance=covariance), undefined)

    @override
    def _evaluate_marginal(self, x: Array, t: Array, axes: Sequence[int]) -> Array:
        values = self._evaluate_values(x.ravel(), t)
        return np.abs(values) ** 2 if self.problem.is_complex else values

    @override
    def _compute_moments(self, t: Array) -> Moments:
        return self._measure_finite_state(t).moments

    @override
    def _compute_observables(self, t: Array) -> dict[str, Array]:
        state = self._measure_finite_state(t)
        if isinstance(self.problem, Schrodinger):
            return compute_wave_observables(self.problem, t, state, self.schedule(t))
        return compute_density_observables(self.problem, t, state, self.schedule(t))

    @override
    def _compute_populations(self, t: Array, level_count: int) -> Array:
        problem = self.problem
        if not isinstance(problem, Schrodinger):
            raise InputError(
                f"populations requires a Schrodinger problem; got {type(problem).__name__}"
            )

        def project_state(time: float) -> Array:
            return compute_level_weights(
                problem,
                lambda x: self._evaluate_values(x, np.array([time]))[0],
                self.compute_window(time),
                self.schedule.evaluate_by_name(time),
                time,
                level_count,
            )

        return np.array([project_state(time) for time in t]) / problem.initial_samples.norm

    @override
    def _create_figure(self, end: float) -> Figure:
        return plot_solution(self, end)

    @override
    def _create_animation(self, t: Array) -> FuncAnimation:
        return animate_solution(self, t)
