"""The network solver for a problem in matrix form, in one or two dimensions.

It trains a `PlanarSlabNetwork` in the matrix frame, with space branches of increasing size, until
the error estimate reaches the tolerance. Moments and marginals are computed from the network's
output, which is projected onto a Hermite series for that purpose. `two_branch_network` defines the
space and time branches. A *slab* is a time interval with a separate time branch.
"""

from collections.abc import Iterator
from functools import cached_property, reduce
from typing import override

import numpy as np

from ermakov.core.arrays import Array
from ermakov.core.errors import InputError
from ermakov.nn.mlp import Layer
from ermakov.numerics import fock
from ermakov.numerics.banded_linalg import multiply_real_matrix
from ermakov.numerics.hermite import tabulate_hermite
from ermakov.numerics.hermite_series import HermiteSeries
from ermakov.numerics.moments import Moments
from ermakov.problems.equations import Problem
from ermakov.problems.initial_states.hermite_state import MIXED_STATE_MESSAGE
from ermakov.solutions.file_format import StoredState
from ermakov.solutions.solution_nd import SolutionND
from ermakov.solvers.exact.matrix import ExactMatrixDensity, ExactMatrixWave, MatrixFrameSolution
from ermakov.solvers.neural import training, two_branch_network
from ermakov.solvers.neural.planar_embedding import EmbeddingState, create_frame_embedding
from ermakov.solvers.neural.planar_slabs import PlanarSlabModel, PlanarSlabNetwork
from ermakov.solvers.neural.two_branch_network import NetworkBranch
from ermakov.solvers.options import SolverOptions

# Both apply to the estimate, which is several times the error.
DEFAULT_TOLERANCE = 1e-4
DEFAULT_WARNING_TOLERANCE = 1e-3
# These values are empirical.
MAX_DIMENSION = 2
LEVEL_COUNTS = range(6, 27, 4)  # the size of the space branch at each stage
# The first slab duration that a stage tries, over the typical duration in the previous stage.
DURATION_RATIO = 0.7


class PlanarNetworkSolution(training.TrainedSolution, MatrixFrameSolution):
    """A solution by a two-branch network, which trains slabs after T when they are first needed.

    Parameters
    ----------
    problem : Problem
    tolerance : float or None
        The target for the error estimate; None means `DEFAULT_TOLERANCE`.
    level_count : int
        The number of oscillator levels for which `space_branch` was created.
    space_branch : NetworkBranch
    stored : dict, optional
        The frame of a saved solution.

    Attributes
    ----------
    network : PlanarSlabNetwork
        It has no slabs until the caller trains or restores them.
    """

    solver = "coupled-net"
    controls_late_error = False

    def __init__(
        self,
        problem: Problem,
        tolerance: float | None,
        level_count: int,
        space_branch: NetworkBranch,
        stored: StoredState | None = None,
    ) -> None:
        super().__init__(problem, stored=stored)
        self.tolerance = tolerance
        self.warning_tolerance = tolerance or DEFAULT_WARNING_TOLERANCE
        self.network = PlanarSlabNetwork(
            problem, self._evaluate_embedding, level_count, space_branch
        )

    @property
    @override
    def error_lower_bound(self) -> float:
        return super().error_lower_bound + self.network.get_model(self.problem.T).error

    @override
    def _estimate_error(self, t: float) -> float:
        return super()._estimate_error(t) + self._extend_network(t).get_model(t).error

    @override
    def _describe_error_cause(self) -> str:
        if self.error_lower_bound > training.DOMINANT_ERROR_RATIO * super().error_lower_bound:
            return self._describe_stop_reason()
        return super()._describe_error_cause()

    @override
    def _export_network(self) -> StoredState:
        slabs = [_export_slab(slab) for slab in self.network.slabs]
        space_branch = _export_branch(self.network.space_branch)
        return {"levels": self.network.level_count, "space": space_branch, "spans": slabs}

    @override
    def _evaluate_values(self, x: Array, t: Array) -> Array:
        return self._clip_negative_values(self._extend_network(t.max())(x, t))

    @override
    def _compute_series(self, t: Array) -> Iterator[HermiteSeries]:
        """Yield the series of the network's output, not that of the exact solution."""
        network = self._extend_network(t.max())
        state = self._evaluate_embedding(t)
        for index, amplitudes in enumerate(network.compute_amplitudes(t, state.clock)):
            coefficients = multiply_real_matrix(self._output_series, amplitudes[:, None])[..., 0]
            q = state.affine_map[index, :, 0]
            L = state.affine_map[index, :, 1:]
            phase = state.exponent[index].imag
            if self.problem.is_complex:
                coefficients = coefficients * np.exp(0.5j * phase[0, 0])
            wavenumber = np.linalg.solve(L.T, phase[0, 1:])
            yield HermiteSeries(coefficients, q, L, wavenumber, phase[1:, 1:])

    @override
    def _compute_moments(self, t: Array) -> Moments:
        return Moments.from_sequence(
            series.reduced.apply_affine_map(series.center, series.to_lab)
            for series in self._iterate_series(t)
        )

    # The exact solver takes the invariants from the initial state; here they are measured.
    _compute_symplectic_eigenvalues = SolutionND._compute_symplectic_eigenvalues

    @cached_property
    def _output_series(self) -> Array:
        """The Hermite coefficients of the enveloped space outputs, which index the last axis."""
        dimension = self.problem.dimension
        count = 3 * self.network.level_count // 2 + 16  # levels, with an empirical margin
        xi, root_weights = two_branch_network.create_disk_quadrature(dimension, count)
        tables = [tabulate_hermite(coordinate, count) for coordinate in xi.T]
        basis = reduce(lambda product, table: product[..., None, :] * table, tables)
        outputs = two_branch_network.compute_envelope(xi)[:, None] * self.network.space_branch(xi)
        coefficients = basis @ (root_weights[:, None] ** 2 * outputs)
        is_resolved = fock.compute_total_levels((count,) * dimension) < count
        return coefficients * is_resolved[..., None]

    def _evaluate_embedding(self, t: Array) -> EmbeddingState:
        return create_frame_embedding(self._extend_frame(t.max()))(t)

    def _extend_network(self, end: float) -> PlanarSlabNetwork:
        """Return the network, after training any slabs that it lacks up to the time `end`."""
        network = self.network
        if end > network.end:
            self.problem.require_unchanged(["initial"])
            schedule = self._extend_frame(end).schedule
            tolerance = self.tolerance or DEFAULT_TOLERANCE
            network.train_slabs(schedule, tolerance, network.typical_duration)
        return network


class PlanarWaveSolution(PlanarNetworkSolution, ExactMatrixWave):
    """A wavefunction by a two-branch network."""


class PlanarDensitySolution(PlanarNetworkSolution, ExactMatrixDensity):
    """A density by a two-branch network."""


def _get_solution_type(problem: Problem) -> type[PlanarNetworkSolution]:
    return PlanarWaveSolution if problem.is_complex else PlanarDensitySolution


def _iterate_stages(
    problem: Problem, options: SolverOptions, timer: training.TrainingTimer
) -> training.TrainingStages[PlanarNetworkSolution]:
    """Yield a stage of one candidate for each size of the space branch."""
    tolerance = options.tolerance or DEFAULT_TOLERANCE
    rng = np.random.default_rng(options.seed)
    duration = problem.T
    for level_count in LEVEL_COUNTS:
        branch = two_branch_network.create_space_branch(problem.dimension, level_count, rng)
        solution = _get_solution_type(problem)(problem, options.tolerance, level_count, branch)
        network = solution.network
        network.train_slabs(problem.schedule, tolerance, duration, timer)
        duration = DURATION_RATIO * network.typical_duration
        size = f"{len(branch.hidden.bias)} units and {len(network.slabs)} slabs"
        yield [training.create_candidate(solution, tolerance, size)]


def solve_problem(problem: Problem, options: SolverOptions) -> PlanarNetworkSolution:
    """Solve `problem` on [0, T] with `options`.

    Raises
    ------
    InputError
        If `problem` has more than two dimensions, or a mixed initial state.
    """
    if problem.dimension > MAX_DIMENSION:
        raise InputError(
            f'method="net" supports up to {MAX_DIMENSION} dimensions; got a problem with '
            f'{problem.dimension}. Use method="exact"'
        )
    if problem.initial.is_mixed:
        raise InputError(f'{MIXED_STATE_MESSAGE} to method="exact"')
    loop = training.TrainingLoop[PlanarNetworkSolution](options)
    return loop.run_stages(_iterate_stages(problem, options, loop.timer))


def restore_solution(problem: Problem, header: StoredState) -> PlanarNetworkSolution:
    """Rebuild a solution of `problem` from the `header` of a saved file."""
    stored = header["net"]
    tolerance = header["tolerance"]
    branch = _restore_branch(stored["space"])
    solution_type = _get_solution_type(problem)
    solution = solution_type(problem, tolerance, stored["levels"], branch, header["state"])
    solution.network.slabs = [_restore_slab(slab) for slab in stored["spans"]]
    solution.training = training.TrainingReport.restore(stored["training"])
    return solution


def _export_slab(slab: training.TimeSlab[PlanarSlabModel]) -> StoredState:
    model = slab.model
    return {
        "start": slab.start,
        "end": slab.end,
        "time": _export_branch(model.time_branch),
        "mix": model.mixing,
        "error": model.error,
    }


def _restore_slab(stored: StoredState) -> training.TimeSlab[PlanarSlabModel]:
    model = PlanarSlabModel(_restore_branch(stored["time"]), stored["mix"], stored["error"])
    return training.TimeSlab(stored["start"], stored["end"], model)


def _export_branch(branch: NetworkBranch) -> list[list[Array]]:
    return [[layer.weight, layer.bias] for layer in (branch.hidden, branch.last)]


def _restore_branch(stored: list[list[Array]]) -> NetworkBranch:
    hidden, last = (Layer(weight, bias) for weight, bias in stored)
    return NetworkBranch(hidden, last)
