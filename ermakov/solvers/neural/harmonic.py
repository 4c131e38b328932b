"""The network solver for a scalar problem in a harmonic trap.

One network trains on the reduced equation: the problem's equation in the coordinate ξ and the clock
θ of the Ermakov frame. It contains none of the problem's coefficients, so a network that covers the
whole range of θ holds for all times and all coefficients.
The solver tries networks of increasing size until the error estimate reaches the tolerance.
"""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import override

import numpy as np

from ermakov.core.arrays import Array, iterate_chunks
from ermakov.core.errors import InputError
from ermakov.frames.quantum import FrameInitialConditions
from ermakov.nn.heads import HarmonicBasis, RelaxationBasis
from ermakov.nn.separable import SeparableNetwork, SpatialOperator
from ermakov.nn.training.projection import NetworkLayout
from ermakov.numerics.moments import Moments
from ermakov.problems.equations import Problem
from ermakov.solutions.file_format import StoredState
from ermakov.solutions.observables import MeasuredState
from ermakov.solvers.exact.in_frame import DensityFrameSolution, FrameSolution, WaveFrameSolution
from ermakov.solvers.neural import error_estimate, growth, training
from ermakov.solvers.neural.reduced import (
    ReducedDensity,
    ReducedEquation,
    ReducedWave,
    create_reduced_equation,
)
from ermakov.solvers.neural.serialization import export_network, restore_network
from ermakov.solvers.options import SolverOptions

DEFAULT_TOLERANCE = 1e-8  # for the estimate, which is several times the error
NETWORK_ERROR_FRACTION = 0.9  # the network's part of the tolerance; the rest is for the frame
TIME_CHUNK_SIZE = 128  # times at which the moments are computed together, to limit memory


class HarmonicNetworkSolution(training.TrainedSolution, FrameSolution):
    """A network's solution of a reduced equation, which the frame maps to the laboratory.

    Attributes
    ----------
    reduced : ReducedEquation
    net : SeparableNetwork
        The solution F(ξ, θ) of `reduced`.
    """

    solver = "net"
    reduced: ReducedEquation
    net: SeparableNetwork

    @override
    def transfer(self, problem: Problem) -> HarmonicNetworkSolution:
        """Apply the trained network to a problem with other coefficients, without retraining.

        Parameters
        ----------
        problem : Problem
            A scalar problem of the same type, in a harmonic trap.

        Returns
        -------
        Solution
            Its error estimate includes any difference between the two initial states.

        Raises
        ------
        InputError
            If `problem` is of another type, is in matrix form, or has anharmonic terms.
        """
        problem_type = type(self.problem)
        if type(problem) is not problem_type:
            raise InputError(f"problem must be a {problem_type.__name__}; got {problem!r:.60}")
        if problem.is_matrix_form:
            raise InputError(
                "transfer needs a problem on the line, as the network was trained for one; got one "
                f"with {problem.dimension} × {problem.dimension} matrices. Pass scalar coefficients"
            )
        problem.require_unchanged(["initial"])
        solution = _create_solution(create_reduced_equation(problem), self.net)
        solution.training = self.training
        solution.warn_if_inaccurate()
        return solution

    @cached_property
    def errors(self) -> error_estimate.ErrorProfile:
        """The error estimate of the network alone, without that of the frame."""
        return error_estimate.estimate_errors(self.net, self.reduced)

    @property
    @override
    def error_lower_bound(self) -> float:
        return super().error_lower_bound + self._get_network_error(self.problem.T)

    @override
    def export_state(self) -> StoredState:
        errors = {"theta": self.errors.theta, "errors": self.errors.max_errors}
        return super().export_state() | errors

    @override
    def _export_network(self) -> StoredState:
        conditions = self.frame_conditions if isinstance(self, WaveFrameSolution) else None
        return export_network(self.net) | {"launch": conditions and conditions.export_state()}

    @override
    def _evaluate_values(self, x: Array, t: Array) -> Array:
        return self.reduced.transform_to_lab(self.net, self._extend_frame(t.max())(t), x)

    @override
    def _estimate_error(self, t: float) -> float:
        return super()._estimate_error(t) + self._get_network_error(t)

    @override
    def _describe_error_cause(self) -> str:
        frame_error = super().error_lower_bound
        if self._get_network_error(self.problem.T) > training.DOMINANT_ERROR_RATIO * frame_error:
            return self._describe_stop_reason()
        return super()._describe_error_cause()

    def _get_network_error(self, t: float) -> float:
        state = self._extend_frame(t)(np.array(t))
        return self.errors.get_max_error(float(state.theta))

    def _apply_operators(
        self, xi: Array, theta: Array, *operators: SpatialOperator
    ) -> Iterator[Array]:
        """Yield each operator applied to F, in chunks of `theta`: shape (operators, ξ, θ)."""
        outputs = self.net.apply_operators(xi, *operators)
        for chunk in iterate_chunks(len(theta), TIME_CHUNK_SIZE):
            yield outputs @ self.net.head(theta[chunk])[0]


class DensityNetworkSolution(HarmonicNetworkSolution, DensityFrameSolution):
    """The density for which `net` solves the `reduced` equation. `stored` holds a saved frame."""

    def __init__(
        self, reduced: ReducedDensity, net: SeparableNetwork, stored: StoredState | None
    ) -> None:
        super().__init__(reduced.problem, stored)
        self.reduced = reduced
        self.net = net

    @override
    def _evaluate_values(self, x: Array, t: Array) -> Array:
        u = super()._evaluate_values(x, t)
        return np.maximum(u, 0, out=u) if self.problem.initial_samples.is_positive else u

    @override
    def _measure_state(self, t: Array) -> MeasuredState:
        """Measure the moments of the network, although the frame has their exact values."""
        frame = self._extend_frame(t.max())
        state = frame(t)
        xi, weights = error_estimate.create_validation_quadrature(self.net)
        exponents = np.arange(3)[:, None]
        weighted_powers = weights * xi**exponents
        chunks = self._apply_operators(xi, np.maximum(state.theta, 0), SpatialOperator(1))
        integrals = np.hstack([weighted_powers @ values for (values,) in chunks])
        xi_mean, xi_mean_square = integrals[1:] / integrals[0]
        mean = state.q + state.rho * xi_mean
        variance = state.rho**2 * (xi_mean_square - xi_mean**2)
        moments = Moments.from_entries(self.reduced.amplitude * integrals[0], [mean], [[variance]])
        return MeasuredState(moments, frame.compute_heat(t))


class WaveNetworkSolution(HarmonicNetworkSolution, WaveFrameSolution):
    """The ψ for which `net` solves the `reduced` equation. `stored` holds a saved frame."""

    def __init__(
        self, reduced: ReducedWave, net: SeparableNetwork, stored: StoredState | None
    ) -> None:
        # An estimate of the oscillator level, which scales the error estimate of the frame.
        level = float(reduced.problem.initial_samples.moments.symplectic_eigenvalue) + 1
        super().__init__(reduced.problem, reduced.frame_conditions, level, net.points[-1], stored)
        self.reduced = reduced
        self.net = net

    @override
    def _measure_state(self, t: Array) -> MeasuredState:
        """Measure the network's moments of ξ and its wavenumber, and map them to the laboratory."""
        state = self._extend_frame(t.max())(t)
        xi, weights = error_estimate.create_validation_quadrature(self.net)
        operators = SpatialOperator(1), SpatialOperator(slope=1)
        chunks = []
        for phi, slope in self._apply_operators(xi, state.theta, *operators):
            vectors = np.array([phi, xi[:, None] * phi, -1j * slope])  # φ, ξφ and −i∂φ
            chunks.append(np.einsum("anm,bnm,n->abm", vectors.conj(), vectors, weights).real)
        gram = np.concatenate(chunks, axis=-1)
        norm = gram[0, 0]
        means = gram[0, 1:] / norm
        covariance = gram[1:, 1:] / norm - means[:, None] * means
        moments = Moments(self.reduced.amplitude**2 * norm, means.T, covariance.T)
        return MeasuredState(state.transform_to_lab(moments), moments.symplectic_eigenvalue)


def _create_solution(
    reduced: ReducedEquation, net: SeparableNetwork, stored: StoredState | None = None
) -> HarmonicNetworkSolution:
    if isinstance(reduced, ReducedWave):
        return WaveNetworkSolution(reduced, net, stored)
    assert isinstance(reduced, ReducedDensity)
    return DensityNetworkSolution(reduced, net, stored)


def _iterate_stages(
    problem: Problem, options: SolverOptions, timer: training.TrainingTimer
) -> training.TrainingStages[HarmonicNetworkSolution]:
    """Yield a stage for each network size, with a candidate for each Gauss-Newton iterate."""
    reduced = create_reduced_equation(problem)
    tolerance = options.tolerance or DEFAULT_TOLERANCE
    target_error = max(NETWORK_ERROR_FRACTION * tolerance, problem.initial_samples.error)

    def wrap_network(
        net: SeparableNetwork, errors: error_estimate.ErrorProfile
    ) -> HarmonicNetworkSolution:
        solution = _create_solution(reduced, net)
        solution.errors = errors
        solution.warning_tolerance = options.tolerance or solution.warning_tolerance
        return solution

    def iterate_candidates(layout: NetworkLayout) -> Iterator[training.NetworkCandidate]:
        for net in growth.iterate_networks(reduced, layout, options.device):
            errors = error_estimate.estimate_errors(net, reduced)
            error = float(errors.max_errors[-1])
            size = f"{net.width} units and {net.head.term_count} terms"
            create_solution = partial(wrap_network, net, errors)
            yield training.NetworkCandidate(create_solution, error, target_error, size)
            timer.start_step(layout.relative_cost)
        timer.cancel_step()  # the iteration ended instead of taking that step

    for stage, layout in enumerate(growth.iterate_layouts(reduced, options.seed)):
        # The first step cannot time out, so that there is always one candidate.
        timer.start_step(layout.relative_cost, can_time_out=stage > 0)
        yield iterate_candidates(layout)


def solve_problem(problem: Problem, options: SolverOptions) -> HarmonicNetworkSolution:
    """Solve `problem` on [0, T] with `options`."""
    loop = training.TrainingLoop[HarmonicNetworkSolution](options)
    return loop.run_stages(_iterate_stages(problem, options, loop.timer))


def restore_solution(problem: Problem, header: StoredState) -> HarmonicNetworkSolution:
    """Rebuild a solution of `problem` from the `header` of a saved file."""
    stored = header["net"]
    net = restore_network(stored, HarmonicBasis if problem.is_complex else RelaxationBasis)
    conditions = FrameInitialConditions.restore(stored["launch"]) if stored["launch"] else None
    state = header["state"]
    solution = _create_solution(create_reduced_equation(problem, conditions), net, state)
    if state:  # format version 1 has none
        solution.errors = error_estimate.ErrorProfile(state["theta"], state["errors"])
    solution.training = training.TrainingReport.restore(stored["training"])
    solution.warning_tolerance = header["tolerance"]
    return solution
