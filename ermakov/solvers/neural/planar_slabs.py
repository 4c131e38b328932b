"""Training of the two-branch network on one time slab after another.

A *slab* is a time interval that starts from the final state of the previous one. All slabs share
the space branch (see `two_branch_network`). Each has a time branch and a mixing matrix W between
the two. The equation and the initial condition are linear in W: on a grid of ξ and t, the residual
is Σᵢ Sᵢ W Tᵢ, where Sᵢ depends only on ξ and Tᵢ only on t. Linear least squares therefore finds W.

The error estimate is ‖e(0)‖ + ∫‖r‖dt, evaluated at other points. The part of r that lies in the
span of the space branch is the temporal error, which controls the duration of the slabs. The
remainder is the spatial error, which only a larger space branch reduces.
"""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from ermakov.core.arrays import Array, iterate_chunks
from ermakov.numerics import gauss_legendre
from ermakov.numerics.banded_linalg import multiply_real_matrix, solve_banded_least_squares
from ermakov.problems.coefficients.schedule import Schedule
from ermakov.problems.equations import Problem
from ermakov.solvers.grid.integrator import WorkLimitError
from ermakov.solvers.neural.planar_embedding import (
    EmbeddedEquation,
    PlanarEmbedding,
    differentiate_embedding,
    to_homogeneous,
    transform_equation,
)
from ermakov.solvers.neural.training import WORK_EXPONENT, TimeSlab, TrainingTimer
from ermakov.solvers.neural.two_branch_network import (
    ENVELOPE_WIDTH,
    NetworkBranch,
    compute_envelope,
    create_disk_quadrature,
    create_time_branch,
)

MAX_XI = 30  # the envelope is negligible beyond it
POINT_CHUNK_SIZE = 256  # points that are evaluated together, to limit memory
# These values are empirical.
TIME_OUTPUT_COUNT = 14  # outputs of a time branch, which has three times as many units
MAX_SLAB_COUNT = 2000
MAX_ATTEMPT_COUNT = 24  # fits of one slab; the last one is accepted
TEMPORAL_ORDER = 8  # the temporal error is assumed to grow as this power of the duration
REDUCTION_RANGE = (0.3, 0.7)  # bounds on the factor that shortens a rejected slab
DURATION_GROWTH = 1.5  # multiplies the duration after a slab with under half of the allowed error
TEMPORAL_ERROR_FRACTION = 0.3  # the temporal error of all slabs on [0, T], over the tolerance
NEGLIGIBLE_FRACTION = 1e-3  # the temporal error that any one slab may have, over the tolerance
MAX_SPATIAL_ALLOWANCE = 0.03  # the temporal error may match the spatial one up to this value
DIFFUSIVE_ERROR_GROWTH = 2  # the factor by which a density's error may grow; that of ψ cannot
VALIDATION_REFINEMENT = 1.2  # divides the spacing in ξ, so that the points differ from training
MIN_COEFFICIENT_SINGULAR_VALUE = 1e-10  # relative; smaller combinations are discarded


class PlanarSlabModel(NamedTuple):
    """The part of the network that belongs to one time slab.

    Attributes
    ----------
    time_branch : NetworkBranch
    mixing : ndarray, shape (space outputs, time outputs)
        The trained bilinear layer W.
    error : float
        ‖e(0)‖ + ∫‖r‖dt from t = 0 to the end of the slab. The contribution of each slab is relative
        to the smallest ‖F‖ on it.
    """

    time_branch: NetworkBranch
    mixing: Array
    error: float

    def compute_amplitudes(self, clock: Array) -> Array:
        """Return the amplitudes of the space outputs, with a column for each row of `clock`."""
        return self.mixing @ self.time_branch(clock).T


class SlabAttempt(NamedTuple):
    """A fitted `slab`, and the parts of its ∫‖r‖dt that are due to the time and space branches."""

    slab: TimeSlab[PlanarSlabModel]
    temporal_error: float
    spatial_error: float


class CollocationGrid(NamedTuple):
    """Points in ξ, and the space branch there under each operator of the equation.

    Attributes
    ----------
    xi : ndarray, shape (points, N)
    root_weights : ndarray, shape (points,)
        The square roots of the quadrature weights.
    operators : ndarray, shape (operators, points, outputs)
        In the order of `_stack_coefficients`, and multiplied by the envelope and `root_weights`.
    """

    xi: Array
    root_weights: Array
    operators: Array

    @property
    def values(self) -> Array:
        """The weighted outputs, whose columns are orthonormal up to quadrature error."""
        return self.operators[0]


@dataclass
class PlanarSlabNetwork:
    """A two-branch network over consecutive time slabs, each starting from the previous one.

    Attributes
    ----------
    problem : Problem
        A problem in matrix form.
    embedding : PlanarEmbedding
        The coordinates, the prefactor and the clock.
    level_count : int
        The number of oscillator levels for which the space branch was created.
    space_branch : NetworkBranch
    slabs : list of TimeSlab
        The slabs from t = 0 that have been trained.
    """

    problem: Problem
    embedding: PlanarEmbedding
    level_count: int
    space_branch: NetworkBranch
    slabs: list[TimeSlab[PlanarSlabModel]] = field(default_factory=list)

    @property
    def end(self) -> float:
        """The time up to which the network has been trained."""
        return self.slabs[-1].end if self.slabs else 0.0

    @property
    def typical_duration(self) -> float:
        """The upper quartile of the durations of the slabs."""
        return float(np.quantile([slab.end - slab.start for slab in self.slabs], 0.75))

    def get_model(self, t: float) -> PlanarSlabModel:
        """Return the model of the slab that contains `t`, or that of the last slab if none does."""
        return next((slab for slab in self.slabs if t <= slab.end), self.slabs[-1]).model

    def compute_amplitudes(self, t: Array, clock: Array) -> Array:
        """Return the amplitudes of the space outputs, with a row for each `t` and its `clock`."""
        pairs = zip(map(self.get_model, t), clock[:, None], strict=True)
        return np.array([model.compute_amplitudes(inputs)[:, 0] for model, inputs in pairs])

    def __call__(self, x: Array, t: Array) -> Array:
        """Evaluate u or ψ at `x` of shape (points, N) and at `t`, with shape (times, points)."""
        state = self.embedding(t)
        amplitudes = self.compute_amplitudes(t, state.clock)
        values = np.zeros((len(t), len(x)), amplitudes.dtype)
        for row, column in enumerate(amplitudes[..., None]):
            xi = state.compute_xi(row, x)
            inside = np.flatnonzero(np.abs(xi).max(axis=1) < MAX_XI)
            if not len(inside):
                continue
            for chunk in iterate_chunks(len(inside), POINT_CHUNK_SIZE):
                points = xi[inside[chunk]]
                outputs = multiply_real_matrix(self.space_branch(points), column)[:, 0]
                F = compute_envelope(points) * outputs
                values[row, inside[chunk]] = F * state.compute_prefactor(row, points)
        return values

    def train_slabs(
        self, schedule: Schedule, tolerance: float, step: float, timer: TrainingTimer | None = None
    ) -> None:
        """Train more slabs, each so short that its time branch adds little error.

        Parameters
        ----------
        schedule : Schedule
            The problem's coefficients. The slabs continue to its end.
        tolerance : float
            The target for the error estimate on [0, T].
        step : float
            The slab duration to try first.
        timer : TrainingTimer, optional
            Enforces a time limit.

        Raises
        ------
        WorkLimitError
            If more than `MAX_SLAB_COUNT` slabs are needed.
        TrainingTimeoutError
            If a fit would exceed the time limit.
        """
        attainable_error = max(tolerance, self._initial_misfit)
        allowed_rate = TEMPORAL_ERROR_FRACTION * attainable_error / self.problem.T
        while (start := self.end) < schedule.end:
            if len(self.slabs) >= MAX_SLAB_COUNT:
                raise WorkLimitError(
                    f"at t = {start:.3g} the network needs over {MAX_SLAB_COUNT:,} time slabs"
                )
            end = min(start + step, schedule.end)
            for _ in range(MAX_ATTEMPT_COUNT):
                if timer:
                    timer.start_step(self.space_branch.last.bias.size**WORK_EXPONENT)
                attempt = self._fit_slab(schedule, end)
                allowed_error = max(
                    min(attempt.spatial_error, MAX_SPATIAL_ALLOWANCE),
                    allowed_rate * (end - start),
                    NEGLIGIBLE_FRACTION * tolerance,
                )
                if attempt.temporal_error <= allowed_error:
                    break
                reduction = (allowed_error / attempt.temporal_error) ** (1 / TEMPORAL_ORDER)
                step = (end - start) * float(np.clip(reduction, *REDUCTION_RANGE))
                # The cause may be a jump, and every jump is an edge of the schedule.
                panel = gauss_legendre.find_panel(schedule.edges, start + step)
                edge = float(schedule.edges[panel])
                end = edge if edge > start + step / 2 else start + step
            self.slabs.append(attempt.slab)
            if attempt.temporal_error < allowed_error / 2:
                step *= DURATION_GROWTH

    @cached_property
    def _training_grid(self) -> CollocationGrid:
        return self._create_grid(refinement=1)

    @cached_property
    def _validation_grid(self) -> CollocationGrid:
        return self._create_grid(VALIDATION_REFINEMENT)

    @cached_property
    def _initial_misfit(self) -> float:
        """The fraction of the initial state that the space branch cannot represent."""
        grid = self._validation_grid
        F = self._sample_initial_state(grid)[:, None]
        projection = multiply_real_matrix(grid.values, multiply_real_matrix(grid.values.T, F))
        return float(np.linalg.norm(F - projection) / np.linalg.norm(F))

    def _create_grid(self, refinement: float) -> CollocationGrid:
        dimension = self.problem.dimension
        xi, root_weights = create_disk_quadrature(dimension, self.level_count, refinement)
        e = to_homogeneous(xi).T[..., None]
        axes = np.eye(dimension)
        jets = [self.space_branch.compute_jet(xi, axis) for axis in axes]
        # The terms eᵢeⱼF, then eⱼ∂ᵢF, and then ∂ᵢ∂ⱼF by the polarization identity.
        terms = [e_i * e_j * jets[0][0] for e_i, e_j in combinations_with_replacement(e, 2)]
        terms += [e_j * jet[1] for jet in jets for e_j in e]
        for i, j in combinations_with_replacement(range(dimension), 2):
            diagonal_jet = self.space_branch.compute_jet(xi, axes[i] + axes[j])
            terms.append(diagonal_jet[2] - jets[i][2] - jets[j][2])
        factors = root_weights * compute_envelope(xi)
        return CollocationGrid(xi, root_weights, factors[:, None] * np.array(terms))

    def _fit_slab(self, schedule: Schedule, end: float) -> SlabAttempt:
        """Fit the next slab up to `end`, and estimate its error at other points and times."""
        clock_path = self.embedding(np.linspace(self.end, end, 3 * TIME_OUTPUT_COUNT)).clock
        time_branch = create_time_branch(clock_path, TIME_OUTPUT_COUNT)
        mixing = self._solve_mixing(schedule, end, time_branch, clock_path[:1])

        grid = self._validation_grid
        t, durations = _create_time_quadrature(self.end, end, panel_count=4)
        S, T = self._factorize_residual(schedule, grid, time_branch, t, durations)
        terms = [multiply_real_matrix(S_i, mixing @ T_i) for S_i, T_i in zip(S, T, strict=True)]
        residual = np.sum(terms, axis=0)
        temporal_residual = multiply_real_matrix(grid.values.T, residual)
        spatial_residual = residual - multiply_real_matrix(grid.values, temporal_residual)
        F = multiply_real_matrix(grid.values, mixing @ time_branch(clock_path).T)
        growth = 1 if self.problem.is_complex else DIFFUSIVE_ERROR_GROWTH
        scale = np.linalg.norm(F, axis=0).min() / growth

        def integrate_norm(values: Array) -> float:
            return np.linalg.norm(values, axis=0).sum() / scale

        # A pulse between the nodes leaves no residual at them, but changes the clock by more than
        # the quadrature of its rate.
        clock_change = durations @ differentiate_embedding(self.embedding, t, durations).clock
        missed_change = np.linalg.norm(clock_path[-1] - clock_path[0] - clock_change)
        pulse_error = self.level_count * float(missed_change)
        jump_error = np.linalg.norm(F[:, 0] - self._sample_final_state(grid)) / scale
        error = integrate_norm(residual) + pulse_error + jump_error
        error += self.slabs[-1].model.error if self.slabs else 0
        slab = TimeSlab(self.end, end, PlanarSlabModel(time_branch, mixing, float(error)))
        temporal_error = integrate_norm(temporal_residual) + pulse_error
        return SlabAttempt(slab, temporal_error, integrate_norm(spatial_residual))

    def _solve_mixing(
        self, schedule: Schedule, end: float, time_branch: NetworkBranch, initial_clock: Array
    ) -> Array:
        """Minimize the residual on the next slab plus the jump from the previous one."""
        grid = self._training_grid
        t, durations = _create_time_quadrature(self.end, end, panel_count=3)
        S, T = self._factorize_residual(schedule, grid, time_branch, t, durations)
        # ∫‖r‖dt is what changes the error, so each node is weighted by its duration. One more
        # column holds the initial condition, which involves only S₀.
        initial = time_branch(initial_clock).T
        T = [np.hstack([T_i * np.sqrt(len(t)), initial * (i == 0)]) for i, T_i in enumerate(T)]
        target = np.zeros((len(grid.xi), len(t) + 1), T[0].dtype)
        target[:, -1] = self._sample_final_state(grid)
        mixing, _ = solve_banded_least_squares(S, T, target, len(initial) - 1)  # a full band
        return mixing

    def _sample_initial_state(self, grid: CollocationGrid) -> Array:
        """Return the weighted F on `grid` at t = 0."""
        state = self.embedding(np.zeros(1))
        values = self.problem.initial(to_homogeneous(grid.xi) @ state.affine_map[0].T)
        F = grid.root_weights * values / state.compute_prefactor(0, grid.xi)
        return F if self.problem.is_complex else F.real

    def _sample_final_state(self, grid: CollocationGrid) -> Array:
        """Return the weighted F on `grid` at the time `self.end`, where the next slab starts."""
        if not self.slabs:
            return self._sample_initial_state(grid)
        clock = self.embedding(np.array([self.end])).clock
        amplitudes = self.slabs[-1].model.compute_amplitudes(clock)
        return multiply_real_matrix(grid.values, amplitudes)[:, 0]

    def _factorize_residual(
        self,
        schedule: Schedule,
        grid: CollocationGrid,
        branch: NetworkBranch,
        t: Array,
        durations: Array,
    ) -> tuple[list[Array], list[Array]]:
        """Return the Sᵢ and Tᵢ in r·dt = Σᵢ Sᵢ W Tᵢ for the time `branch`. S₀ holds the values."""
        state = self.embedding(t)
        rate = differentiate_embedding(self.embedding, t, durations)
        # The envelope joins the prefactor, so that the operators act on the branch alone.
        envelope_exponent = np.diag([0] + [ENVELOPE_WIDTH**-2] * self.problem.dimension)
        state = state._replace(exponent=state.exponent - envelope_exponent)
        equation = transform_equation(self.problem, schedule, t, state, rate)
        coefficients = durations * _stack_coefficients(equation)
        # In its exact frame, the equation has few independent coefficients.
        vectors, singular_values, _ = np.linalg.svd(coefficients.view(float), full_matrices=False)
        is_significant = singular_values > MIN_COEFFICIENT_SINGULAR_VALUE * singular_values[0]
        combinations = vectors[:, is_significant].T
        basis, basis_rate, _ = branch.compute_jet(state.clock, rate.clock).mT
        S = [grid.values, *np.tensordot(combinations, grid.operators, 1)]
        T = [-(basis_rate * durations).astype(coefficients.dtype)]
        T += [basis * coefficient for coefficient in combinations @ coefficients]
        return S, T


def _stack_coefficients(equation: EmbeddedEquation) -> Array:
    """Return the coefficient of each operator of a grid, with shape (operators, times)."""
    drift = equation.drift.reshape(len(equation.drift), -1)
    blocks = [_pack_symmetric(equation.reaction), drift, _pack_symmetric(equation.diffusion)]
    return np.hstack(blocks).T.copy()


def _pack_symmetric(matrices: Array) -> Array:
    """Return the upper triangle of each matrix, with the off-diagonal entries doubled."""
    rows, columns = np.triu_indices(matrices.shape[-1])
    return matrices[:, rows, columns] * (1 + (rows != columns))


def _create_time_quadrature(start: float, end: float, panel_count: int) -> tuple[Array, Array]:
    """Return Gauss nodes on equal panels, and the duration that each node represents."""
    edges = np.linspace(start, end, panel_count + 1)
    durations = np.outer(np.diff(edges), gauss_legendre.WEIGHTS)
    return gauss_legendre.compute_nodes(edges[:-1], edges[1:]).ravel(), durations.ravel()
