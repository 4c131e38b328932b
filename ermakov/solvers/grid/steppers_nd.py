"""Spectral steppers in laboratory coordinates, for problems in matrix form.

To solve another equation, subclass one of them and return it from `create_stepper_nd`. A local
nonlinearity or an added potential overrides only `StrangStepperND._compute_potential` and, since
the state then leaves the path of the harmonic trap, `StepperND.create_grid`.

`stepper` defines the trials of a step, the heat, and the schedule and its panels.
"""

from collections.abc import Sequence
from functools import reduce
from typing import override

import numpy as np
from scipy.fft import fftn, ifftn, irfftn, rfftn

from ermakov.core.arrays import Array
from ermakov.numerics.gauss_legendre import compute_interior_times, find_panel
from ermakov.problems.coefficients.schedule import Schedule
from ermakov.problems.equations import Problem, Schrodinger
from ermakov.solutions.observables_nd import mask_nonconservative
from ermakov.solvers.grid.stepper import (
    LEAPFROG_STABILITY_LIMIT,
    Stepper,
    compute_leapfrog_trials,
    compute_phase_factor,
)
from ermakov.solvers.grid.uniform_grid import SamplesND, UniformGrid, create_enclosing_grid

# The step count is estimated a little below what a stationary state takes. The factors are
# empirical, and are divided by a root of the tolerance.
STEPS_PER_RADIAN = 0.25
STEPS_PER_RELAXATION_TIME = 2
MIN_ESTIMATE_TOLERANCE = 1e-9  # a tighter tolerance does not raise the estimate


class StepperND(Stepper[SamplesND]):
    """A stepper on a `UniformGrid`, which it sizes for the whole of its schedule."""

    def create_grid(self, tolerance: float) -> UniformGrid:
        """Return a grid that holds all but the relative norm `tolerance` of the solution."""
        return create_enclosing_grid(self.problem, self.schedule, tolerance)

    def estimate_min_step_count(self, tolerance: float) -> float:
        """Estimate from below, without a grid, the number of steps for the relative `tolerance`."""
        edges = self.schedule.edges
        is_wave = self.problem.is_complex
        midpoints = (edges[1:] + edges[:-1]) / 2
        matrices = self.schedule.values["omega2" if is_wave else "gamma"](midpoints)
        radii = np.abs(np.linalg.eigvals(matrices)).max(axis=1)  # the spectral radius on each panel
        rates = STEPS_PER_RADIAN * np.sqrt(radii) if is_wave else STEPS_PER_RELAXATION_TIME * radii
        tolerance = max(tolerance, MIN_ESTIMATE_TOLERANCE)
        return rates @ np.diff(edges) / tolerance ** (1 / (self.order - 1))


class StrangStepperND(StepperND):
    """Strang splitting of a wavefunction: a potential step between two kinetic half steps."""

    problem: Schrodinger

    @override
    def _compute_trials(self, samples: SamplesND, start: float, end: float) -> list[Array]:
        hbar = self.problem.hbar
        grid = samples.grid
        initial_spectrum = fftn(samples.values)
        trials = []
        for count in self.substep_counts:
            substep = (end - start) / count
            phases = [substep * hbar / (4 * self.problem.mass) * k**2 for k in grid.k]
            half_kinetic_factor = reduce(np.multiply, map(compute_phase_factor, phases))
            times = compute_interior_times(start, end, (np.arange(count) + 0.5) / count)
            spectrum = initial_spectrum
            for t, *trap in zip(times, *self.schedule(times), strict=True):
                psi = ifftn(half_kinetic_factor * spectrum, overwrite_x=True)
                V = self._compute_potential(SamplesND(grid, psi), t, trap)
                psi *= compute_phase_factor(substep / hbar * V)
                spectrum = half_kinetic_factor * fftn(psi, overwrite_x=True)
            trials.append(np.append(ifftn(spectrum), 0))  # a wavefunction's heat is 0
        return trials

    def _compute_potential(self, samples: SamplesND, t: float, trap: Sequence[Array]) -> Array:
        """Return the real potential on the grid at `t`, where `trap` is (omega2, center, force).

        An override may use |ψ| from `samples`, which the potential step leaves unchanged.
        """
        omega2, center, force = trap
        x = samples.grid.x
        y = samples.grid.compute_offsets(center)
        # Summing axis by axis makes only the last term as large as the grid.
        V = np.zeros(1)
        for j, row in enumerate(self.problem.mass * (omega2 + omega2.T) / 2):
            slope = sum(row[i] * y[i] for i in range(j)) + row[j] / 2 * y[j]
            V = V + (slope * y[j] - force[j] * x[j])
        return V


class LeapfrogStepperND(StepperND):
    """Gragg's method for u_t = ∇·(D∇u + Γyu) with y = x − center, and for the heat of unit mass."""

    @override
    def _compute_trials(self, samples: SamplesND, start: float, end: float) -> list[Array]:
        grid = samples.grid
        shape = samples.values.shape
        mass = samples.values.sum()
        # The wavenumbers of rfftn, which keeps the nonnegative half of the last axis.
        k = [*grid.k[:-1], np.abs(grid.k[-1][..., : shape[-1] // 2 + 1])]

        def compute_rate(state: Array, D: Array, gamma: Array, center: Array) -> Array:
            u = state[:-1].reshape(shape)
            spectrum = rfftn(u)
            y = grid.compute_offsets(center)
            gamma_y = _apply_matrix(gamma, y)
            divergence = sum(
                k_j * (1j * rfftn(gamma_y_j * u) - D_k_j * spectrum)
                for k_j, D_k_j, gamma_y_j in zip(k, _apply_matrix(D, k), gamma_y, strict=True)
            )
            u_t = irfftn(divergence, shape)
            U = sum(map(np.multiply, y, gamma_y, strict=True)) / 2  # the potential yᵀΓy/2
            return np.append(u_t, np.vdot(U, u_t) / mass * mask_nonconservative(gamma))

        return compute_leapfrog_trials(self, compute_rate, samples.values, start, end)

    @override
    def compute_max_step(self, t: float, samples: SamplesND) -> float:
        """Return the stability limit for `samples` in the middle of the panel that contains `t`."""
        edges = self.schedule.edges
        panel = find_panel(edges, t)
        D, gamma, center = self.schedule((edges[panel] + edges[panel + 1]) / 2)
        max_k = np.array([np.abs(k).max() for k in samples.grid.k])
        max_y = [np.abs(y).max() for y in samples.grid.compute_offsets(center)]
        fastest_rate = max_k @ (np.abs(D) @ max_k + np.abs(gamma) @ max_y)
        return LEAPFROG_STABILITY_LIMIT / fastest_rate if fastest_rate > 0 else np.inf


def create_stepper_nd(problem: Problem, schedule: Schedule) -> StepperND:
    """Return the stepper for `problem`, whose coefficients on the whole interval are `schedule`."""
    stepper_type = StrangStepperND if problem.is_complex else LeapfrogStepperND
    return stepper_type(problem, schedule)


def _apply_matrix(matrix: Array, components: Sequence[Array]) -> list[Array]:
    """Multiply a vector field, whose `components` broadcast with one another, by `matrix`."""
    return [reduce(np.add, map(np.multiply, row, components, strict=True)) for row in matrix]
