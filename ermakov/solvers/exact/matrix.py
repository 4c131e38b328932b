"""The exact solver for problems in matrix form.

The initial state is a Hermite series, and it remains one in the matrix frame. For a wavefunction,
the unitary clock U mixes the amplitudes of each total level. For a density, the contraction
E = L⁻¹·to_lab moves amplitude to lower levels. The moments need only the frame, so their cost does
not depend on the number of amplitudes. See `ermakov.frames` and `ermakov.numerics.fock`.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import override

import numpy as np

from ermakov.core.arrays import Array, iterate_chunks
from ermakov.frames.base import Frame
from ermakov.frames.matrix_diffusive import MatrixDiffusiveFrame, MatrixDiffusiveState
from ermakov.frames.matrix_quantum import MatrixQuantumFrame, MatrixQuantumState
from ermakov.numerics import fock, gauss_legendre
from ermakov.numerics.hermite_series import HermiteSeries, decompose_frame, decompose_williamson
from ermakov.numerics.moments import Moments
from ermakov.numerics.points import PointSet
from ermakov.problems.equations import Problem
from ermakov.problems.initial_states.hermite_state import HermiteInitialState
from ermakov.solutions.file_format import StoredState
from ermakov.solutions.observables_nd import compute_heat_rate
from ermakov.solutions.solution_nd import SolutionND
from ermakov.solvers.exact.in_frame import COMPARISON_SIZE, ROUNDING_ERROR, FrameSolution
from ermakov.solvers.options import SolverOptions

WORKSPACE_SIZE = 2**18  # amplitudes that are transformed together, which limits the memory
TRUNCATION_SAFETY_FACTOR = 1.5  # multiplies the norm of the truncated levels; empirical


class MatrixFrameSolution[FrameType: Frame, State](FrameSolution[FrameType, State], SolutionND):
    """A solution that is a Hermite series in a matrix frame.

    Parameters
    ----------
    problem : Problem
        A problem in matrix form.
    tolerance : float, optional
        The relative L2 error up to which the series may be truncated, for speed.
    stored : dict, optional
        The result of `export_state`.

    Attributes
    ----------
    amplitudes : ndarray, shape (levels,) * N or ()
        The amplitudes of the initial state, after truncation.
    """

    method = "exact"
    solver = "coupled-exact"
    frame_type: type[FrameType]

    def __init__(
        self, problem: Problem, tolerance: float | None = None, stored: StoredState | None = None
    ) -> None:
        super().__init__(problem, tolerance)
        self.frame = self.frame_type(problem, problem.T, stored=stored)
        self.amplitudes = problem.initial_series.amplitudes
        if tolerance:
            # Unlike a unitary map, diffusion can increase the relative size of the removed levels.
            growth = 1 if problem.is_complex else self.amplitudes.size**0.25
            self.amplitudes, error = fock.truncate_levels(self.amplitudes, tolerance / (2 * growth))
            self.initial_error += TRUNCATION_SAFETY_FACTOR * growth * error
        assert isinstance(problem.initial, HermiteInitialState)
        self._reduced_moments = problem.initial.reduced
        # The error estimate compares fewer times as N grows, but at least 8.
        self._max_time_count = COMPARISON_SIZE // problem.dimension**2 + 8
        # `error_lower_bound` examines at most 1/64 as many edges, plus 4.
        stride = len(self.frame.edges) // (self._max_time_count // 64 + 4) + 1
        self._rounding_edges = slice(None, None, -stride)  # includes the last edge

    @abstractmethod
    def _compute_series(self, t: Array) -> Iterator[HermiteSeries]:
        """Yield the solution at each time of one chunk `t`."""

    @override
    def export_state(self) -> StoredState:
        return self.frame.export_state()

    @override
    def _evaluate_values(self, x: Array, t: Array) -> Array:
        values = np.empty((len(t), len(x)), self.amplitudes.dtype)
        points = PointSet(x) if self.amplitudes.ndim else None
        for row, series in zip(values, self._iterate_series(t), strict=True):
            row[:] = series.evaluate_on_points(points) if points else series(x)
        return self._clip_negative_values(values)

    @override
    def _evaluate_marginal(self, x: Array, t: Array, axes: Sequence[int]) -> Array:
        if not self.problem.initial_series.is_gaussian:
            points = PointSet(x)
            rows = [series.evaluate_marginal(points, axes) for series in self._iterate_series(t)]
            return self._clip_negative_values(np.array(rows))
        rows = []
        for moments in map(self._compute_moments, self._split_times(t)):
            widths = np.linalg.cholesky(moments.covariance[:, axes][..., axes])
            for mean, L in zip(moments.mean[:, axes], widths, strict=True):
                rows.append(HermiteSeries.from_normal(mean, L)(x))
        return np.array(rows)

    def _iterate_series(self, t: Array) -> Iterator[HermiteSeries]:
        """Yield the solution at each time `t`, computed in chunks that fit in the workspace."""
        self._extend_frame(t.max())  # once, instead of for each chunk
        size_per_time = max(self.amplitudes.size, self.problem.dimension**2 // 8)
        for chunk in iterate_chunks(len(t), WORKSPACE_SIZE // size_per_time):
            yield from self._compute_series(t[chunk])

    def _clip_negative_values(self, values: Array) -> Array:
        """Set the negative `values` to zero in place, if the initial state is nonnegative."""
        return np.maximum(values, 0, out=values) if self.problem.initial.is_positive else values

    def _broadcast_amplitudes(self, count: int) -> Array:
        return np.broadcast_to(self.amplitudes, (count, *self.amplitudes.shape))


class ExactMatrixWave(MatrixFrameSolution[MatrixQuantumFrame, MatrixQuantumState]):
    """The exact wavefunction in N dimensions, with the parameters of `MatrixFrameSolution`."""

    frame_type = MatrixQuantumFrame

    @property
    def _level(self) -> float:
        """A typical oscillator level of one mode, which scales the error of the frame."""
        return 1 + np.trace(self._reduced_moments.covariance) / self.problem.dimension

    @override
    def _compute_series(self, t: Array) -> Iterator[HermiteSeries]:
        state, Theta = self._extend_frame(t.max()).evaluate_with_angle(t)
        L, U, chirp = decompose_frame(state.Z)
        q, k = np.split(state.center, 2, axis=1)
        amplitudes = self._broadcast_amplitudes(len(t))
        if self.amplitudes.ndim:
            amplitudes = fock.apply_unitary(amplitudes, U.conj())
        for i, phase in enumerate(state.action - Theta / 2):
            yield HermiteSeries(np.exp(1j * phase) * amplitudes[i], q[i], L[i], k[i], chirp[i])

    @override
    def _compute_moments(self, t: Array) -> Moments:
        state = self._extend_frame(t.max())(t)
        return self._reduced_moments.apply_affine_map(state.center, state.to_lab)

    @override
    def _compute_symplectic_eigenvalues(self, moments: Moments) -> Array:
        """Return the conserved initial values, which a squeezed covariance loses to rounding."""
        nu, _ = decompose_williamson(self._reduced_moments.covariance)
        return np.tile(nu, (len(moments.mean), 1))

    @override
    def _compute_heat(self, t: Array) -> Array:
        return np.zeros(len(t))

    @override
    def _compute_distance(self, state: MatrixQuantumState, other: MatrixQuantumState) -> Array:
        N = self.problem.dimension
        shift: Array = other.center - state.center
        map_change: Array = other.to_lab - state.to_lab
        change: Array = np.concatenate([shift[..., None], map_change], axis=-1)
        # A symplectic matrix S has the inverse −JSᵀJ, and the outer J changes no norm.
        x_change, k_change = np.split(change, 2, axis=1)
        reduced_change = state.to_lab.mT @ np.concatenate([k_change, -x_change], axis=1)
        k: Array = state.center[:, N:]
        q_shift: Array = shift[:, :N]
        translation_phase: Array = np.vecdot(k, q_shift)
        phase = other.action - state.action - translation_phase
        displacement = np.linalg.norm(reduced_change[..., 0], axis=1)
        squeeze = np.sqrt(N) * np.linalg.norm(reduced_change[..., 1:], axis=(1, 2))
        return abs(phase) + np.sqrt(self._level) * displacement + self._level * squeeze

    @override
    def _estimate_rounding(self, state: MatrixQuantumState, frame: MatrixQuantumFrame) -> Array:
        """Each term of the phase has a relative rounding error, which grows with the panels."""
        extent = abs(state.center) + np.sqrt(self._level) * np.linalg.norm(state.to_lab, axis=-1)
        max_phase = np.vecdot(*np.split(extent, 2, axis=1))
        return ROUNDING_ERROR * (abs(state.action) + np.sqrt(len(frame.edges)) * max_phase)


class ExactMatrixDensity(MatrixFrameSolution[MatrixDiffusiveFrame, MatrixDiffusiveState]):
    """The exact density in N dimensions, with the parameters of `MatrixFrameSolution`."""

    frame_type = MatrixDiffusiveFrame

    @property
    def _sensitivity(self) -> float:
        """The relative change of the density per unit change of η: twice the number of levels."""
        return 2 * self.amplitudes.size ** (1 / self.problem.dimension)

    @override
    def _compute_series(self, t: Array) -> Iterator[HermiteSeries]:
        state = self._extend_frame(t.max())(t)
        initial = self.problem.initial_series
        widths = state.width
        batch = self._broadcast_amplitudes(len(t))
        if self.amplitudes.ndim:
            batch = fock.apply_diffusion(batch, np.linalg.solve(widths, state.to_lab))
        for amplitudes, q, L in zip(batch, state.center, widths, strict=True):
            yield HermiteSeries(np.asarray(amplitudes), q, L, initial.k, initial.chirp)

    @override
    def _compute_moments(self, t: Array) -> Moments:
        state = self._extend_frame(t.max())(t)
        moments = self._reduced_moments.apply_affine_map(state.center, state.to_lab)
        return moments._replace(covariance=moments.covariance + state.noise)

    @override
    def _compute_heat(self, t: Array) -> Array:
        frame = self._extend_frame(t.max())
        edges = frame.edges[: gauss_legendre.find_panel(frame.edges, t.max()) + 2]
        nodes = gauss_legendre.compute_nodes(edges[:-1], edges[1:])
        rates = []
        for times in self._split_times(nodes.ravel()):
            rates.append(compute_heat_rate(self._compute_moments(times), *frame.schedule(times)))
        integrands = np.diff(edges)[:, None] * np.concatenate(rates).reshape(nodes.shape)
        edge_heats = np.append(0, np.cumsum(integrands @ gauss_legendre.WEIGHTS))
        panels = gauss_legendre.find_panel(edges, t)
        # Add the integral from the start of each time's panel to its fraction s of the panel.
        s = (t - edges[panels]) / (edges[panels + 1] - edges[panels])
        weights, _ = gauss_legendre.compute_average_weights(s)
        return edge_heats[panels] + np.where(s > 0, s * np.vecdot(weights, integrands[panels]), 0)

    @override
    def _compute_distance(self, state: MatrixDiffusiveState, other: MatrixDiffusiveState) -> Array:
        inverse_L = np.linalg.inv(state.width)
        shift: Array = other.center - state.center
        center_change = inverse_L @ shift[..., None]
        map_change = inverse_L @ (other.to_lab - state.to_lab)
        noise_change = inverse_L @ (other.noise - state.noise) @ inverse_L.mT
        norms = [np.linalg.norm(M, axis=(1, 2)) for M in (center_change, map_change, noise_change)]
        return self._sensitivity * np.sum(norms, axis=0)

    @override
    def _estimate_rounding(self, state: MatrixDiffusiveState, frame: MatrixDiffusiveFrame) -> Array:
        """Include a term that is quadratic in the aspect ratio of a thin, oblique density."""
        L = state.width
        inverse_L = np.abs(np.linalg.inv(L))
        offset = np.linalg.norm(inverse_L @ abs(state.center)[..., None], axis=(1, 2))
        aspect = np.linalg.norm(inverse_L @ np.linalg.norm(L, axis=-1)[..., None], axis=(1, 2))
        return ROUNDING_ERROR * self._sensitivity * (offset + aspect**2)


def solve_problem(problem: Problem, options: SolverOptions) -> SolutionND:
    """Solve `problem` on [0, T] with `options`."""
    solution_type = ExactMatrixWave if problem.is_complex else ExactMatrixDensity
    return solution_type(problem, options.tolerance)


def restore_solution(problem: Problem, header: StoredState) -> SolutionND:
    """Rebuild a solution of `problem` from the `header` of a saved file."""
    solution_type = ExactMatrixWave if problem.is_complex else ExactMatrixDensity
    return solution_type(problem, header["tolerance"], header["state"])
