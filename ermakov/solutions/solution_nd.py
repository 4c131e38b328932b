"""The observables and plots of a solution of a problem in matrix form."""

from abc import abstractmethod
from typing import override

import numpy as np
lazy from matplotlib.animation import FuncAnimation
lazy from matplotlib.figure import Figure

from ermakov.core.arrays import Array
from ermakov.core.errors import InputError
from ermakov.numerics.hermite_series import decompose_williamson
from ermakov.numerics.moments import Moments
from ermakov.problems.equations import Problem, Schrodinger
from ermakov.solutions.observables_nd import compute_density_observables, compute_wave_observables
from ermakov.solutions.solution import Solution
lazy from ermakov.solutions.plotting_nd import animate_solution, plot_solution


class SolutionND(Solution):
    """The base class of the solutions of problems in matrix form.

    A solver implements `_evaluate_values`, `_evaluate_marginal`, `_compute_moments`,
    `_compute_heat`, `_estimate_error` and `export_state`.

    Parameters
    ----------
    problem : Problem
        A problem whose coefficients are matrices and vectors.
    tolerance : float or None
        The relative error that the user requested, or None for the solver's default.
    """

    def __init__(self, problem: Problem, tolerance: float | None) -> None:
        super().__init__(problem)
        self.tolerance = tolerance
        self.warning_tolerance = max(tolerance or 0, self.warning_tolerance)

    @abstractmethod
    def _compute_heat(self, t: Array) -> Array:
        """Return the heat ∫∫U u_t dx dt that a density of unit mass absorbs up to each time."""

    def _compute_symplectic_eigenvalues(self, moments: Moments) -> Array:
        return decompose_williamson(moments.covariance)[0]

    @property
    @override
    def stored_tolerance(self) -> float | None:
        return self.tolerance

    @override
    def _compute_populations(self, t: Array, level_count: int) -> Array:
        raise InputError(
            "populations requires a scalar problem; for one in matrix form use occupations(t)"
        )

    @override
    def _compute_observables(self, t: Array) -> dict[str, Array]:
        problem = self.problem
        tables = []
        for times in self._split_times(t):
            moments = self._compute_moments(times)
            trap = self.schedule(times)
            if isinstance(problem, Schrodinger):
                invariants = self._compute_symplectic_eigenvalues(moments)
                tables.append(compute_wave_observables(problem, moments, invariants, trap))
            else:
                heat = self._compute_heat(times)
                tables.append(compute_density_observables(problem, moments, heat, trap))
        return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}

    @override
    def _create_figure(self, end: float) -> Figure:
        return plot_solution(self, end)

    @override
    def _create_animation(self, t: Array) -> FuncAnimation:
        return animate_solution(self, t)
