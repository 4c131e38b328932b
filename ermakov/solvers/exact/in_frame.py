"""Base classes of solutions that a frame maps from a reduced equation to the laboratory.

A *frame* is the change of variables from (x, t) to (ξ, θ); see `ermakov.frames`. These classes
extend it past T when a later time is requested, and estimate the error that it contributes. That
estimate has three terms: the error of the initial state, the distance to a *finer* frame (one with
shorter steps), and the rounding errors of the phase and the position. A subclass solves the reduced
equation, exactly or by a network.
"""

from abc import abstractmethod
from typing import override

import numpy as np

from ermakov.core.arrays import Array
from ermakov.frames.base import Frame
from ermakov.frames.diffusive import DiffusiveFrame, DiffusiveState
from ermakov.frames.quantum import FrameInitialConditions, QuantumFrame, QuantumState
from ermakov.problems.equations import FokkerPlanck, Schrodinger
from ermakov.solutions.file_format import StoredState
from ermakov.solutions.observables import Window
from ermakov.solutions.solution import Solution
from ermakov.solutions.solution_1d import Solution1D

ROUNDING_ERROR = 4 * np.finfo(float).eps  # relative error of a frame's state; 4 is a safety factor
SAFETY_FACTOR = 10.0  # multiplies the distance to the finer frame; empirical
COMPARISON_SIZE = 2**16  # limits the times × N² at which two frames are compared, for speed
COMPARISON_EDGE_DIVISOR = 16  # divides that time count, to limit the compared panel edges
UNIFORM_TIME_COUNT = 33  # equally spaced times that are also compared; empirical


class FrameSolution[FrameType: Frame, State](Solution):
    """A solution in a frame of any dimension, whose states are of the type `State`.

    Attributes
    ----------
    frame : Frame
        The frame on [0, T], which the constructor of a subclass sets.
    """

    frame: FrameType
    controls_late_error = True
    _extended_frame: FrameType | None = None  # the longest frame, if a t > T was requested
    _max_time_count = COMPARISON_SIZE  # limits the times at which two frames are compared
    _rounding_edges = slice(None)  # the edges at which `error_lower_bound` estimates the rounding

    @abstractmethod
    def _compute_distance(self, state: State, other: State) -> Array:
        """Bound the relative L2 distance between the solutions in two close states of the frame."""

    @abstractmethod
    def _estimate_rounding(self, state: State, frame: FrameType) -> Array:
        """Estimate the relative L2 error that rounding causes at each time of a `frame`'s state."""

    @property
    @override
    def error_lower_bound(self) -> float:
        state = self.frame.get_edge_states(self._rounding_edges)
        return self.initial_error + self._estimate_rounding(state, self.frame).max()

    @override
    def export_state(self) -> StoredState:
        return {"frame": self.frame.export_state()}

    @override
    def _estimate_error(self, t: float) -> float:
        frame = self._extend_frame(t)
        edges = frame.edges[frame.edges < t]
        stride = COMPARISON_EDGE_DIVISOR * len(edges) // self._max_time_count + 1
        uniform_times = np.linspace(0, t, min(UNIFORM_TIME_COUNT, self._max_time_count))
        times = np.append(edges[::stride], uniform_times)
        state = frame(times)
        distances = self._compute_distance(state, frame.rebuild_until(frame.end, finer=True)(times))
        errors = SAFETY_FACTOR * distances + self._estimate_rounding(state, frame)
        return self.initial_error + errors.max()

    def _extend_frame(self, end: float) -> FrameType:
        """Return a frame that covers [0, `end`]. Up to T, that is always `self.frame`."""
        if end <= self.frame.end:
            return self.frame
        if self._extended_frame is None or end > self._extended_frame.end:
            self._extended_frame = self.frame.rebuild_until(end)
        return self._extended_frame


class DensityFrameSolution(FrameSolution[DiffusiveFrame, DiffusiveState], Solution1D):
    """A density that solves a scalar `problem`. `stored` is the result of `export_state`."""

    problem: FokkerPlanck

    def __init__(self, problem: FokkerPlanck, stored: StoredState | None = None) -> None:
        super().__init__(problem)
        self.frame = DiffusiveFrame(problem, problem.T, stored=stored["frame"] if stored else None)

    @override
    def _compute_distance(self, state: DiffusiveState, other: DiffusiveState) -> Array:
        return self._propagate_error(state, *np.subtract(other, state))

    @override
    def _estimate_rounding(self, state: DiffusiveState, frame: DiffusiveFrame) -> Array:
        return ROUNDING_ERROR * self._propagate_error(state, state.q, state.rho, 1)

    def _propagate_error(
        self, state: DiffusiveState, q_error: Array, rho_error: Array, theta_error: float | Array
    ) -> Array:
        """Bound the relative L2 error of u that these errors in the frame's `state` cause."""
        samples = self.problem.initial_samples
        initial_k = np.sqrt(samples.variance) / samples.spacing
        contraction = np.exp(-state.theta)
        noise_variance = -np.expm1(-2 * np.maximum(state.theta, 0))
        # A bound on the wavenumbers in ξ, which diffusion reduces to those of a Gaussian.
        k = 1 + 1 / np.sqrt((contraction / initial_k) ** 2 + noise_variance)
        position_term = k * (abs(q_error) + abs(rho_error)) / state.rho
        return position_term + (contraction * k) ** 2 * abs(theta_error)


class WaveFrameSolution(FrameSolution[QuantumFrame, QuantumState], Solution1D):
    """A wavefunction that solves a scalar problem.

    Parameters
    ----------
    problem : Schrodinger
    conditions : FrameInitialConditions
    level : float
        A typical oscillator level of the reduced φ, which scales the error of the frame.
    radius : float
        The bound on ξ and on its wavenumber outside which φ is negligible.
    stored : dict or None
        The result of `export_state`.
    """

    problem: Schrodinger

    def __init__(
        self,
        problem: Schrodinger,
        conditions: FrameInitialConditions,
        level: float,
        radius: float,
        stored: StoredState | None,
    ) -> None:
        super().__init__(problem)
        self.frame_conditions = conditions
        self._level = level
        self._radius = radius
        stored_frame = stored["frame"] if stored else None
        self.frame = QuantumFrame(problem, problem.T, conditions, stored=stored_frame)

    @override
    def compute_window(self, t: float) -> Window:
        state = self._extend_frame(t)(np.array(t))
        half_width = self._radius * state.rho
        k_width = 1 / state.rho + abs(state.chirp) * state.rho
        max_k = abs(state.wavenumber) + self._radius * k_width
        return Window(float(state.q - half_width), float(state.q + half_width), float(max_k))

    @override
    def _compute_distance(self, state: QuantumState, other: QuantumState) -> Array:
        change = QuantumState(*np.subtract(other, state))
        rho = state.rho
        # The change acts on φ by terms that are constant, linear and quadratic in ξ and its
        # wavenumber, both of which are of the order √level.
        phase = abs(change.action - state.wavenumber * change.q)
        shift = abs(change.q) / rho + abs(change.wavenumber - state.chirp * change.q) * rho
        squeeze = abs(change.rho) / rho + abs(change.theta) + abs(change.chirp) * rho**2
        return phase + np.sqrt(self._level) * shift + self._level * squeeze

    @override
    def _estimate_rounding(self, state: QuantumState, frame: QuantumFrame) -> Array:
        """Each term of the phase has a relative rounding error, as do x and t."""
        magnitude = QuantumState(*np.abs(state))
        rho = magnitude.rho
        max_x = magnitude.q + np.sqrt(self._level) * rho
        max_k = magnitude.wavenumber + np.sqrt(self._level) * (1 / rho + magnitude.chirp * rho)
        return ROUNDING_ERROR * (magnitude.action + (1 + magnitude.theta) * max_x * max_k)
