"""Explicit spectral steppers for scalar problems in laboratory coordinates.

Nothing here uses the Ermakov frame, so these steppers can check the solvers that do. `stepper`
defines the trials of a step, the field and the heat.
"""

from typing import override

import numpy as np

from ermakov.core.arrays import Array
from ermakov.numerics.gauss_legendre import compute_interior_times
from ermakov.problems.equations import Problem, Schrodinger
from ermakov.problems.initial_states.samples import Samples
from ermakov.solvers.grid.adaptive_grid import MARGIN_FRACTION, MAX_OCCUPANCY
from ermakov.solvers.grid.stepper import (
    LEAPFROG_STABILITY_LIMIT,
    Stepper1D,
    compute_leapfrog_trials,
    compute_phase_factor,
)
lazy from ermakov.solvers.grid.implicit_stepper import ImplicitEulerStepper


def create_lab_stepper(problem: Problem) -> Stepper1D:
    """Return the stepper for the scalar `problem` in laboratory coordinates."""
    if isinstance(problem, Schrodinger):
        return StrangStepper(problem)
    return ImplicitEulerStepper(problem) if problem.field else LeapfrogStepper(problem)


class SplitStepper(Stepper1D):
    """Operator splitting of a Schrödinger `problem`, with potential steps at substep midpoints.

    The trials advance together as the rows of one array, so that one FFT serves them all. In
    *round* j, every trial with more than j substeps takes its substep j. Row r has r + 1 substeps,
    so round j advances the rows from j on. Arrays with an entry for each substep of each trial are
    ordered by round, and then by row.
    """

    problem: Schrodinger

    def __init__(self, problem: Schrodinger) -> None:
        super().__init__(problem)
        rounds = [np.array(self.substep_counts[j:]) for j in range(len(self.substep_counts))]
        self._midpoint_fractions = np.concatenate([(j + 0.5) / n for j, n in enumerate(rounds)])
        self._substep_fractions = np.concatenate([1 / counts for counts in rounds])
        self._round_offsets = np.cumsum([len(counts) for counts in rounds])[:-1]

    def _compute_potential_phases(
        self, t: Array, step_size: float, V: Array, rho: Array | float = 1
    ) -> list[tuple[Array, Array]]:
        """Return (Vh/ħ, gh/ħρ) for each round, where h is the substep.

        The second is the nonlinear phase per unit of |φ|² = `rho`·|ψ|². `t` holds the midpoints of
        the substeps, and `V` has a row for each.
        """
        scale = step_size * self._substep_fractions / self.problem.hbar
        interaction = self.schedule.values.get("g", np.zeros_like)(t) * scale / rho
        phases = np.split(scale[:, None] * V, self._round_offsets)
        return list(zip(phases, np.split(interaction, self._round_offsets), strict=True))

    @staticmethod
    def _apply_potential_step(phi: Array, phase: Array, interaction: Array) -> Array:
        if interaction.any():
            phase = phase + interaction[:, None] * (phi.real**2 + phi.imag**2)
        return phi * compute_phase_factor(phase)


class StrangStepper(SplitStepper):
    """Strang splitting in the lab: a potential step between two kinetic half steps."""

    @override
    def _compute_trials(self, samples: Samples, start: float, end: float) -> list[Array]:
        problem = self.problem
        x = samples.compute_offsets(0)
        t = compute_interior_times(start, end, self._midpoint_fractions)
        V = problem.evaluate_harmonic_potential(x, *(value[:, None] for value in self.schedule(t)))
        if problem.field:
            V = V + problem.field(x, t)
        substeps = (end - start) / np.array(self.substep_counts)
        half_frequencies = problem.hbar * samples.k**2 / (4 * problem.mass)
        half_kinetic_factors = compute_phase_factor(np.outer(substeps, half_frequencies))
        spectra = np.tile(np.fft.fft(samples.values), (len(substeps), 1))
        for j, phases in enumerate(self._compute_potential_phases(t, end - start, V)):
            psi = np.fft.ifft(half_kinetic_factors[j:] * spectra[j:])
            psi = self._apply_potential_step(psi, *phases)
            spectra[j:] = half_kinetic_factors[j:] * np.fft.fft(psi)
        return [np.append(psi, 0) for psi in np.fft.ifft(spectra)]  # a wavefunction's heat is 0

    @override
    def compute_max_step(self, t: float, samples: Samples) -> float:
        """Return the time in which the fastest wave of `samples` crosses the grid's margin.

        That is the empty `MARGIN_FRACTION` at either end of the domain. `t` has no effect.
        """
        speed = MAX_OCCUPANCY * np.pi / samples.spacing * self.problem.hbar / self.problem.mass
        return MARGIN_FRACTION * samples.length / speed


class LeapfrogStepper(Stepper1D):
    """Gragg's method with Fourier derivatives, for a density in a harmonic trap and its heat."""

    @override
    def _compute_trials(self, samples: Samples, start: float, end: float) -> list[Array]:
        x = samples.compute_offsets(0)
        ik = 2j * np.pi * np.fft.rfftfreq(len(x), samples.spacing)

        def compute_rate(state: Array, D: float, gamma: float, center: float) -> Array:
            u = state[:-1]
            y = x - center
            spectrum, drift_spectrum = np.fft.rfft([u, gamma * y * u])
            u_t = np.fft.irfft(ik * (D * ik * spectrum + drift_spectrum), len(x))
            # This is ∫U u_t dx after integration by parts.
            heat_rate = gamma * (D * u.sum() - gamma * (y**2 @ u)) * samples.spacing
            return np.append(u_t, heat_rate)

        return compute_leapfrog_trials(self, compute_rate, samples.values, start, end)

    @override
    def compute_max_step(self, t: float, samples: Samples) -> float:
        """Return the stability limit on the grid of `samples`, just after the time `t`."""
        D, gamma, center = self.schedule(np.nextafter(t, np.inf))
        max_k = np.pi / samples.spacing
        max_y = np.abs(samples.compute_offsets(0) - center).max()
        fastest_rate = D * max_k**2 + abs(gamma) * max_y * max_k
        return LEAPFROG_STABILITY_LIMIT / fastest_rate if fastest_rate > 0 else np.inf
