"""The reduced equations of a harmonic trap, in the form on which a network trains.

In the coordinate ξ and the clock θ of the frame, the solution F(ξ, θ) obeys an equation that
contains none of the problem's coefficients. Each class here provides that equation's operator, its
initial state, the map back to the laboratory, and a sequence of network sizes that suits it.
A *layout* is the size and the initial hidden layer of a network; `layout` places its units.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar, override

import numpy as np
from numpy.random import Generator

from ermakov.core.arrays import Array
from ermakov.core.errors import InputError
from ermakov.frames.diffusive import DiffusiveFrame, DiffusiveState
from ermakov.frames.quantum import FrameInitialConditions, QuantumFrame, QuantumState
from ermakov.nn.heads import HarmonicBasis, RelaxationBasis
from ermakov.nn.separable import SpatialOperator
from ermakov.nn.training.projection import NetworkLayout, ProjectedLoss
from ermakov.problems.equations import FokkerPlanck, Problem, Schrodinger
from ermakov.solvers.extent import TailProfile, compute_extent
from ermakov.solvers.neural.layout import DOMAIN_RADIUS, build_layout, compute_local_wavenumbers

RELAXED_THETA = 40.0  # the θ at which exp(−θ) is below the rounding error
MAX_PHASE_SPACE_AREA = 400.0  # about what the largest network represents
MAX_DIGITS = 10  # later stages add units and terms, but do not lower the truncation threshold
MAX_XI = 1000  # ψ is zero beyond it, and the phase could overflow
SPACING_POSITIONS = np.linspace(-1, 1, 1001)  # ξ over the domain radius, at which to space units

# Maps ξ of shape (times, points) and θ of shape (times,) to F(ξ, θ), with the shape of ξ.
type ReducedField = Callable[[Array, Array], Array]


class ReducedEquation[State](ABC):
    """The equation c F_θ = LF, with a normalized initial state.

    Parameters
    ----------
    problem : Problem
        The problem in the laboratory.
    amplitude : float
        The factor by which its solution exceeds the normalized one.
    q, rho : float
        The center and the width of the frame at t = 0.

    Attributes
    ----------
    time_factor : complex
        The factor c.
    clock_end : float
        The solution on 0 ≤ θ ≤ `clock_end` determines it for all times.
    """

    time_factor: ClassVar[complex]
    clock_end: ClassVar[float]

    def __init__(self, problem: Problem, amplitude: float, q: float, rho: float) -> None:
        self.problem = problem
        self.amplitude = amplitude
        self.q = q
        self.rho = rho

    @abstractmethod
    def create_operator(self, xi: Array) -> SpatialOperator:
        """Return the operator L at the points `xi`."""

    @abstractmethod
    def transform_to_frame(self, x: Array, values: Array) -> Array:
        """Return F(ξ, 0) from the `values` of the initial state at the positions `x`."""

    @abstractmethod
    def create_frame(self, end: float) -> DiffusiveFrame | QuantumFrame:
        """Integrate the frame on 0 ≤ t ≤ `end`."""

    @abstractmethod
    def transform_to_lab(self, F: ReducedField, state: State, x: Array) -> Array:
        """Return u or ψ for `F`, with shape (times of the frame's `state`, positions in `x`)."""

    @abstractmethod
    def create_layout(self, stage: int, rng: Generator, until: float) -> NetworkLayout:
        """Lay out an untrained network. The formulas for its size are empirical.

        Parameters
        ----------
        stage : int
            The index of the size, from 0. Each stage gains about three digits.
        rng : numpy.random.Generator
            Perturbs the positions of the units.
        until : float
            The network trains on 0 ≤ θ ≤ `until`.

        Returns
        -------
        NetworkLayout
        """

    def evaluate_initial_state(self, xi: Array) -> Array:
        """Evaluate F(ξ, 0) at the points `xi`."""
        x = self.q + self.rho * xi
        values = np.nan_to_num(self.problem.initial(x))  # in the far tails, 0·∞ means zero
        return self.transform_to_frame(x, values)

    def create_loss(self, layout: NetworkLayout, device: str = "cpu") -> ProjectedLoss:
        """Create the training loss of a network with this `layout`, on the `device`."""
        operator = self.create_operator(layout.points)
        initial_values = self.evaluate_initial_state(layout.points)
        return ProjectedLoss(layout, operator, self.time_factor, initial_values, device)


class ReducedDensity(ReducedEquation[DiffusiveState]):
    """The reduced Fokker-Planck equation v_θ = v_ξξ + (ξv)_ξ of `problem`.

    Each feature of the initial state widens in place until v is a Gaussian, so the units are
    densest where the initial state has the finest detail.
    """

    problem: FokkerPlanck
    time_factor = 1
    clock_end = RELAXED_THETA

    def __init__(self, problem: FokkerPlanck) -> None:
        samples = problem.initial_samples
        norm, mean, variance = samples.position_moments
        super().__init__(problem, norm, mean, np.sqrt(variance))
        origin = (samples.origin - mean) / self.rho
        self._samples = replace(samples, origin=origin, spacing=samples.spacing / self.rho)
        self._position_tail = TailProfile(self._samples.compute_offsets(0), samples.values)
        self._spectral_tail = TailProfile(self._samples.k, np.fft.fft(samples.values))

    @override
    def create_operator(self, xi: Array) -> SpatialOperator:
        return SpatialOperator(1, xi, 1)

    @override
    def transform_to_frame(self, x: Array, values: Array) -> Array:
        return values.real * (self.rho / self.amplitude)

    @override
    def create_frame(self, end: float) -> DiffusiveFrame:
        return DiffusiveFrame(self.problem, end)

    @override
    def transform_to_lab(self, F: ReducedField, state: DiffusiveState, x: Array) -> Array:
        column = DiffusiveState(*(part[:, None] for part in state))
        return F(column.compute_xi(x), np.maximum(state.theta, 0)) * (self.amplitude / column.rho)

    @override
    def create_layout(self, stage: int, rng: Generator, until: float) -> NetworkLayout:
        digits = min(3 * stage + 3, MAX_DIGITS)
        # The relative norm that the layout may leave unresolved.
        fraction = max(10.0**-digits, self._samples.error / 16)
        refinement = 1.2 ** max(stage - 2, 0)
        # The final Gaussian falls to 10^−digits at this radius, both in ξ and in k.
        gaussian_radius = np.sqrt(2 * np.log(10) * digits)
        radius = max(self._position_tail.find_radius(fraction), gaussian_radius)
        max_k = np.clip(self._spectral_tail.find_radius(fraction), gaussian_radius, 30 * 4**stage)

        grid, grid_k = compute_local_wavenumbers(self._samples, max_k, fraction)
        xi = np.union1d(grid[np.abs(grid) < radius], DOMAIN_RADIUS * radius * SPACING_POSITIONS)
        # The units resolve the local wavenumber k of the initial state and of the final Gaussian.
        min_k = np.where(np.abs(xi) < gaussian_radius, gaussian_radius, 1 / radius)
        k = np.maximum(np.interp(xi, grid, grid_k, left=0, right=0), min_k)

        # The square root of the time for which the finest detail lasts.
        pole = gaussian_radius / max_k / np.sqrt(2)
        term_count = int(refinement * digits * (0.6 + 1 / np.sqrt(pole))) + 2
        head = RelaxationBasis(term_count, until, pole)
        return build_layout(xi, 2.4 / (refinement * k), radius, head, rng)


class ReducedWave(ReducedEquation[QuantumState]):
    """The reduced Schrödinger equation iφ_θ = −φ_ξξ/2 + ξ²φ/2.

    The state rotates in phase space and so sweeps out a disk. The units are equally spaced.

    Parameters
    ----------
    problem : Schrodinger
    conditions : FrameInitialConditions, optional
        The frame at t = 0. By default, the one in which the initial state extends equally far in ξ
        and in its wavenumber.
    """

    problem: Schrodinger
    time_factor = 1j
    clock_end = 2 * np.pi

    def __init__(self, problem: Schrodinger, conditions: FrameInitialConditions | None) -> None:
        conditions = conditions or compute_extent(problem, MAX_PHASE_SPACE_AREA).frame_conditions
        amplitude = np.sqrt(problem.initial_samples.norm)
        super().__init__(problem, amplitude, conditions.q, conditions.rho)
        self.frame_conditions = conditions
        kappa = problem.hbar / problem.mass
        chirp = conditions.drho / (kappa * self.rho)
        # q, rho, theta, the action, the wavenumber and the chirp at t = 0.
        entries = np.array([self.q, self.rho, 0, 0, conditions.dq / kappa, chirp])
        self._initial_frame = QuantumState(*entries)

    @override
    def create_operator(self, xi: Array) -> SpatialOperator:
        return SpatialOperator(xi**2 / 2, 0, -0.5)

    @override
    def transform_to_frame(self, x: Array, values: Array) -> Array:
        phase = self._initial_frame.compute_phase(x)
        return values * np.exp(-1j * phase) * (np.sqrt(self.rho) / self.amplitude)

    @override
    def create_frame(self, end: float) -> QuantumFrame:
        return QuantumFrame(self.problem, end, self.frame_conditions)

    @override
    def transform_to_lab(self, F: ReducedField, state: QuantumState, x: Array) -> Array:
        column = QuantumState(*(part[:, None] for part in state))
        max_offset = MAX_XI * column.rho
        phase = column.compute_phase(np.clip(x, column.q - max_offset, column.q + max_offset))
        phi = F(column.compute_xi(x), state.theta)
        return self.amplitude / np.sqrt(column.rho) * phi * np.exp(1j * phase)

    @override
    def create_layout(self, stage: int, rng: Generator, until: float) -> NetworkLayout:
        radius = 4.5 * 1.215**stage
        xi = DOMAIN_RADIUS * radius * SPACING_POSITIONS
        max_spacing = np.where(np.abs(xi) < radius, 2 / (radius + 2), radius)
        # The disk of this radius holds radius²/2 oscillator levels.
        head = HarmonicBasis(int(radius**2 / 2) + 2, until)
        return build_layout(xi, max_spacing, radius, head, rng)


def create_reduced_equation(
    problem: Problem, conditions: FrameInitialConditions | None = None
) -> ReducedEquation:
    """Create the reduced equation of a scalar problem in a harmonic trap.

    Parameters
    ----------
    problem : Problem
    conditions : FrameInitialConditions, optional
        The frame of a wavefunction at t = 0, as in `ReducedWave`. A density ignores it.

    Returns
    -------
    ReducedEquation

    Raises
    ------
    InputError
        If `problem` has anharmonic terms.
    """
    if terms := problem.anharmonic_terms:
        raise InputError(
            f"problem must have a harmonic trap; got one with {' and '.join(terms)}, for which "
            'each schedule needs its own network. Use solve(problem, "net")'
        )
    if isinstance(problem, Schrodinger):
        return ReducedWave(problem, conditions)
    assert isinstance(problem, FokkerPlanck)
    return ReducedDensity(problem)
