"""Steps of a wavefunction in the Ermakov frame, where the harmonic trap is a rotation.

With ψ = exp(iS/ħ) φ(ξ)/√ρ and ξ = (x − q)/ρ, the harmonic part of the equation rotates φ in the
phase space of ξ and its wavenumber η, by the increment of the clock θ. A rotation by the angle a is
three shears, C·exp(−i sin(a) η²/2)·C with C = exp(−i tan(a/2) ξ²/2). This is exact, so only the
added potential and g contribute a splitting error.

`SplitStepper` explains how the trials of a step are arranged in rows and advance in rounds.
"""

from functools import cached_property
from itertools import pairwise
from typing import override

import numpy as np

from ermakov.core.arrays import Array
from ermakov.frames.quantum import FrameInitialConditions, QuantumFrame, QuantumState
from ermakov.numerics.gauss_legendre import NODE_FRACTIONS, compute_interior_times
from ermakov.numerics.moments import Moments
from ermakov.problems.coefficients.schedule import Schedule
from ermakov.problems.equations import Schrodinger
from ermakov.problems.initial_states.samples import Samples
from ermakov.solutions.observables import Window
from ermakov.solvers.extent import Extent, compute_extent
from ermakov.solvers.grid.adaptive_grid import MAX_OCCUPANCY
from ermakov.solvers.grid.lab_steppers import SplitStepper
from ermakov.solvers.grid.stepper import compute_phase_factor

# Tails of the initial state beyond this area do not affect the width of the frame.
MAX_PHASE_SPACE_AREA = 2.0**14
MAX_CACHED_STATE_COUNT = 8  # a step reads the frame at the same few times repeatedly
STEP_SEARCH_RATIO = 0.7  # the ratio of consecutive candidates for the longest step
STEP_SEARCH_COUNT = 24  # candidates in one evaluation of the frame
STEP_ROUNDING = 1e-12  # relative; added so that a step to the end of the frame reaches it


class FrameSplitStepper(SplitStepper):
    """Splitting into exact rotations and potential steps, on a grid in ξ.

    Parameters
    ----------
    problem : Schrodinger
    frame_conditions : FrameInitialConditions, optional
        The frame at t = 0. By default it is fitted to the initial state.
    """

    method = "frame"

    def __init__(
        self, problem: Schrodinger, frame_conditions: FrameInitialConditions | None = None
    ) -> None:
        super().__init__(problem)
        self.frame_conditions = frame_conditions or self._extent.frame_conditions
        self.frame = QuantumFrame(problem, problem.T, self.frame_conditions)
        self._cached_states: dict[float, QuantumState] = {}

    @cached_property
    def _extent(self) -> Extent:
        return compute_extent(self.problem, MAX_PHASE_SPACE_AREA)

    def _evaluate_frame(self, t: float) -> QuantumState:
        if t not in self._cached_states:
            if len(self._cached_states) >= MAX_CACHED_STATE_COUNT:
                self._cached_states.clear()
            self._cached_states[t] = self.frame(np.array(t))
        return self._cached_states[t]

    @override
    def _sample_frame(self, start: float, end: float) -> Array:
        state = self.frame(compute_interior_times(start, end, NODE_FRACTIONS))
        return np.array([state.q, state.rho])

    @override
    def extend_schedule(self, end: float) -> Schedule:
        if end > self.frame.end:
            self.frame = QuantumFrame(self.problem, end, self.frame_conditions)
            self.schedule = self.frame.schedule
        return self.schedule

    @override
    def create_initial_samples(self) -> Samples:
        rho = self.frame_conditions.rho
        psi = self._extent.dephased_samples
        origin = (psi.origin - self.frame_conditions.q) / rho
        return Samples(origin, psi.spacing / rho, np.sqrt(rho) * psi.values, psi.error)

    @override
    def _compute_trials(self, samples: Samples, start: float, end: float) -> list[Array]:
        xi = samples.compute_offsets(0)
        t = compute_interior_times(start, end, self._midpoint_fractions)
        state = self.frame(np.append(t, [start, end]))  # [:-2] selects the substep midpoints
        rho = state.rho[:-2]
        offsets = rho[:, None] * xi
        x = state.q[:-2, None] + offsets
        V = self.problem.field(x, t) if self.problem.field else 0 * x
        potential_phases = self._compute_potential_phases(t, end - start, V, rho)
        angles = self._compute_rotation_angles(state.theta[:-2], *state.theta[-2:])
        half_xi_squared = xi**2 / 2
        shears = [np.outer(np.tan(angle / 2), half_xi_squared) for angle in angles]

        # Each shear C in ξ is merged with the potential step beside it.
        phi = samples.values * compute_phase_factor(shears[0])
        trials = []
        for j, (angle, shear) in enumerate(zip(angles, shears, strict=True)):
            kinetic_factor = compute_phase_factor(np.outer(np.sin(angle), samples.k**2 / 2))
            phi = np.fft.ifft(kinetic_factor * np.fft.fft(phi))
            if j > 0:  # the first row has reached the end of the step; its heat is 0
                trials.append(np.append(phi[0] * compute_phase_factor(shear[0]), 0))
                phi = phi[1:]
                shear = shear[1:]
            if len(phi):
                phase, interaction = potential_phases[j]
                phi = self._apply_potential_step(phi, phase + shear + shears[j + 1], interaction)
        return trials

    def _compute_rotation_angles(
        self, midpoint_theta: Array, start_theta: float, end_theta: float
    ) -> list[Array]:
        """Return the angles by which the rows rotate before each round, and after the last one.

        After round j, its first row has no substep left and rotates to the end of the step.
        """
        rounds = [*np.split(midpoint_theta, self._round_offsets), np.empty(0)]
        angles = [np.append(end_theta, later) - earlier for earlier, later in pairwise(rounds)]
        return [rounds[0] - start_theta, *angles]

    @override
    def compute_max_step(self, t: float, samples: Samples) -> float:
        """Return a step from `t` in which no shear carries `samples` across the grid's margin."""
        max_xi = np.abs(samples.compute_offsets(0)).max()
        max_eta = np.pi / samples.spacing
        relative_margin = (1 - MAX_OCCUPANCY) / MAX_OCCUPANCY
        # A rotation by a shifts ξ by about aη, and each C shifts η by about aξ/2. The last entry
        # limits the angle on any grid.
        max_angle = relative_margin * min(samples.length / max_eta, 4 * max_eta / max_xi, 4)
        start_theta = self._evaluate_frame(t).theta
        candidates = (self.frame.end - t) * STEP_SEARCH_RATIO ** np.arange(STEP_SEARCH_COUNT)
        while True:
            angles = self.frame(np.minimum(t + candidates, self.frame.end)).theta - start_theta
            allowed = candidates[angles < max_angle]
            if len(allowed):
                return allowed[0] * (1 + STEP_ROUNDING)
            candidates *= STEP_SEARCH_RATIO**STEP_SEARCH_COUNT

    @override
    def compute_positions(self, t: float, samples: Samples) -> Array:
        state = self._evaluate_frame(t)
        return state.q + state.rho * samples.compute_offsets(0)

    @override
    def evaluate_in_lab(self, t: float, samples: Samples, x: Array) -> Array:
        state = self._evaluate_frame(t)
        window = self.compute_window(t, samples)
        phase = state.compute_phase(np.clip(x, window.low, window.high))  # far out it may overflow
        return samples(state.compute_xi(x)) * compute_phase_factor(-phase) / np.sqrt(state.rho)

    @override
    def compute_lab_moments(self, t: float, samples: Samples) -> Moments:
        return self._evaluate_frame(t).transform_to_lab(samples.moments)

    @override
    def compute_window(self, t: float, samples: Samples) -> Window:
        state = self._evaluate_frame(t)
        window = super().compute_window(t, samples)
        # The frame's phase adds its local wavenumber, which is largest at an end of the window.
        chirp_band = abs(state.chirp) * state.rho * max(-window.low, window.high)
        band = window.band / state.rho + abs(state.wavenumber) + chirp_band
        return Window(state.q + state.rho * window.low, state.q + state.rho * window.high, band)
