"""The network solver for a scalar problem with anharmonic or nonlinear terms.

A *slab* is a time interval with a separate network. Each *stage* trains a new `TimeSlabNetwork` on
[0, T] with a smaller tolerance for the slabs, until two successive stages agree or the time limit
is reached.
"""

from itertools import count
from typing import override

from ermakov.nn.heads import PolynomialBasis
from ermakov.problems.equations import Problem, Schrodinger
from ermakov.solutions.file_format import StoredState
from ermakov.solvers.grid import refined
from ermakov.solvers.grid.frame_stepper import FrameSplitStepper
from ermakov.solvers.grid.integrator import Trajectory
from ermakov.solvers.grid.lab_steppers import create_lab_stepper
from ermakov.solvers.grid.stepper import Stepper1D
from ermakov.solvers.grid.trajectory_solution import TrajectorySolution
from ermakov.solvers.neural import training
from ermakov.solvers.neural.serialization import export_network, restore_network
from ermakov.solvers.neural.time_slabs import CenteredNetwork, TimeSlabNetwork
from ermakov.solvers.options import SolverOptions

# These values are empirical. At the front of a porous medium, each gain in precision takes many
# more units, so its default is looser and its stages are closer together.
DEFAULT_TOLERANCE = 1e-4
POROUS_TOLERANCE = 1e-2
FIRST_SLAB_TOLERANCE = 1e-2
POROUS_FIRST_SLAB_TOLERANCE = 4e-3
STAGE_RATIO = 10  # divides the slab tolerance from one stage to the next
POROUS_STAGE_RATIO = 1.6
ERROR_SAFETY_FACTOR = 1.5  # multiplies the distance between two networks in the error estimate

UNKNOWN_ERROR = 2.0  # the largest relative distance between two states of equal norm


class TimeSlabSolution(training.TrainedSolution, TrajectorySolution):
    """A solution by one network for each time slab.

    Parameters
    ----------
    fine : TimeSlabNetwork
        The network that gives the values.
    coarse : TimeSlabNetwork or None
        The network of the previous stage. The distance between the two is the basis of the error
        estimate, which is 2 if there is no such network.
    tolerance : float
        A larger error estimate issues an `AccuracyWarning`.
    """

    solver = "net-chain"
    trajectory: TimeSlabNetwork

    def __init__(
        self, fine: TimeSlabNetwork, coarse: TimeSlabNetwork | None, tolerance: float
    ) -> None:
        super().__init__(fine)
        self.coarse = coarse
        self.warning_tolerance = tolerance

    @property
    @override
    def _trajectories(self) -> list[Trajectory]:
        return [self.trajectory, self.coarse] if self.coarse else [self.trajectory]

    @override
    def export_state(self) -> StoredState:
        return {}  # the networks are all that the solver computed

    @override
    def _export_network(self) -> StoredState:
        networks = filter(None, (self.trajectory, self.coarse))
        return {"chains": [_export_slab_network(network) for network in networks]}

    @override
    def _estimate_error(self, t: float) -> float:
        if self.coarse is None:
            return UNKNOWN_ERROR
        distance = refined.compute_trajectory_distance(t, self.coarse, self.trajectory)
        return self.initial_error + ERROR_SAFETY_FACTOR * distance

    @override
    def _describe_method_limit(self) -> str:
        return self._describe_stop_reason()


def _select_coordinates(problem: Problem) -> Stepper1D:
    """Use the frame if the harmonic part alone confines a wavefunction, and otherwise the lab."""
    if isinstance(problem, Schrodinger) and (problem.omega2(problem.schedule.edges) > 0).all():
        return FrameSplitStepper(problem)
    return create_lab_stepper(problem)


def _iterate_stages(
    problem: Problem, options: SolverOptions, timer: training.TrainingTimer
) -> training.TrainingStages[TimeSlabSolution]:
    """Yield a stage of one candidate for each slab tolerance, without end."""
    is_porous = problem.exponent > 1
    tolerance = options.tolerance or (POROUS_TOLERANCE if is_porous else DEFAULT_TOLERANCE)
    first_tolerance = POROUS_FIRST_SLAB_TOLERANCE if is_porous else FIRST_SLAB_TOLERANCE
    ratio = POROUS_STAGE_RATIO if is_porous else STAGE_RATIO
    stepper = _select_coordinates(problem)
    coarse = None
    for stage in count():
        slab_tolerance = first_tolerance / ratio**stage
        network = TimeSlabNetwork(stepper, slab_tolerance, options.seed, options.device)
        network.train_slabs(problem.T, timer)
        max_width = max(slab.model.net.width for slab in network.slabs)
        size = f"{len(network.slabs)} slabs of up to {max_width} units"
        solution = TimeSlabSolution(network, coarse, tolerance)
        yield [training.create_candidate(solution, tolerance, size)]
        coarse = network


def solve_problem(problem: Problem, options: SolverOptions) -> TimeSlabSolution:
    """Solve `problem` on [0, T] with `options`."""
    loop = training.TrainingLoop[TimeSlabSolution](options)
    return loop.run_stages(_iterate_stages(problem, options, loop.timer))


def restore_solution(problem: Problem, header: StoredState) -> TimeSlabSolution:
    """Rebuild a solution of `problem` from the `header` of a saved file."""
    stored = header["net"]
    report = training.TrainingReport.restore(stored["training"])
    fine, *coarse = (_restore_slab_network(problem, each, report.seed) for each in stored["chains"])
    solution = TimeSlabSolution(fine, coarse[0] if coarse else None, header["tolerance"])
    solution.training = report
    return solution


def _export_slab_network(network: TimeSlabNetwork) -> StoredState:
    slabs = [
        {"t": start, "end": end, "centre": model.center, "net": export_network(model.net)}
        for start, end, model in network.slabs
    ]
    conditions = refined.export_frame_conditions(network.stepper)
    return {"tolerance": network.tolerance, "launch": conditions, "spans": slabs}


def _restore_slab_network(problem: Problem, stored: StoredState, seed: int) -> TimeSlabNetwork:
    stepper = refined.restore_stepper(problem, stored["launch"])
    network = TimeSlabNetwork(stepper, stored["tolerance"], seed)
    for slab in stored["spans"]:
        model = CenteredNetwork(slab["centre"], restore_network(slab["net"], PolynomialBasis))
        network.slabs.append(training.TimeSlab(slab["t"], slab["end"], model))
    return network
