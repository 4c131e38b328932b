"""The grid solver for anharmonic and nonlinear scalar problems.

Beyond the harmonic trap the dynamics can amplify errors, so the sum of the errors of the steps is
no estimate. Instead, the integration is repeated with a tighter tolerance and a finer grid until
two consecutive results agree. The first integration also selects the coordinates: it runs in the
lab and in the Ermakov frame, and the one that reaches T with less work is kept. Work is counted
as grid points times steps, and the *band* is the range of wavenumbers that a grid resolves.
"""

from contextlib import suppress
from dataclasses import replace
from typing import override

import numpy as np

from ermakov.core.arrays import Array
from ermakov.frames.quantum import FrameInitialConditions
from ermakov.problems.coefficients.integral import RunningIntegral
from ermakov.problems.equations import Problem, Schrodinger
from ermakov.solutions.file_format import StoredState
from ermakov.solvers.grid.frame_stepper import FrameSplitStepper
from ermakov.solvers.grid.integrator import Trajectory, WorkLimitError
from ermakov.solvers.grid.integrator_1d import Integrator1D
from ermakov.solvers.grid.lab_steppers import create_lab_stepper
from ermakov.solvers.grid.stepper import Stepper1D
from ermakov.solvers.grid.trajectory_solution import TrajectorySolution
from ermakov.solvers.options import SolverOptions

DEFAULT_TOLERANCE = 1e-6
MIN_TOLERANCE = 1e-13  # rounding errors dominate an integration below this tolerance
FALLBACK_TOLERANCE = 1e-2  # used for the first integration if a tighter one exceeds the work limit
MAX_WORK = 1.5e7  # points times steps, in one integration
FIRST_TOLERANCE_DIVISOR = 3  # the first integration aims at the tolerance over this; empirical
INITIAL_ERROR_FACTOR = 10  # refinement stops at this multiple of the initial error; empirical
MAX_REFINEMENT_COUNT = 5  # integrations after the first
# From one integration to the next; empirical.
MIN_TIGHTENING_FACTOR = 10  # divides the tolerance
MAX_TIGHTENING_FACTOR = 1000
GRID_REFINEMENT_FACTOR = 1.15  # multiplies the band
# The point count over the grid's `base_point_count`, above which refinement converges too slowly.
MAX_POINT_COUNT_RATIO = 3
MAX_COMPARISON_TIME_COUNT = 8  # times before the last one at which two integrations are compared
ERROR_SAFETY_FACTOR = 2.0  # empirical


class RefinedGridSolution(TrajectorySolution):
    """The finer of two integrations, whose error is estimated by their distance.

    Parameters
    ----------
    coarse, fine : Integrator1D
        Integrations by the same stepper.
    tolerance : float
        The error above which the solution warns.
    """

    solver = "refined-grid"
    trajectory: Integrator1D

    def __init__(self, coarse: Integrator1D, fine: Integrator1D, tolerance: float) -> None:
        super().__init__(fine)
        self.method = fine.stepper.method
        self.warning_tolerance = tolerance
        self._coarse = coarse

    @property
    @override
    def _trajectories(self) -> list[Trajectory]:
        return [self.trajectory, self._coarse]

    @override
    def export_state(self) -> StoredState:
        return {
            "frame_conditions": export_frame_conditions(self.trajectory.stepper),
            "fine": self.trajectory.export_state(),
            "coarse": self._coarse.export_state(),
        }

    @override
    def _estimate_error(self, t: float) -> float:
        distance = compute_trajectory_distance(t, self._coarse, self.trajectory)
        error = ERROR_SAFETY_FACTOR * (self.trajectory.grid.requested_tolerance + distance)
        return self.initial_error + error + self._estimate_jump_error(t)

    def _estimate_jump_error(self, t: float) -> float:
        """Estimate the error from a jump in a drift, which a grid locates only to within a cell.

        Two grids can misplace it alike and agree. So compare the grid's integral of the drift over
        the density with the exact one: their difference over D is the error of log u.
        """
        field = self.problem.field
        samples = self.trajectory.compute_snapshot(t).samples
        diffusivity = float(self.schedule(t)[0])
        # A jump widens the band to its limit. Only a DriftGrid has a finite base_point_count.
        is_resolved = len(samples.values) < self.trajectory.grid.base_point_count / 2
        if field is None or is_resolved or diffusivity <= 0:
            return 0.0
        _, mean, variance = samples.position_moments

        def compute_weighted_drift(x: Array) -> Array:
            taper = np.sin(np.pi * (x - samples.origin) / samples.length) ** 4
            gaussian = np.exp(-((x - mean) ** 2) / (2 * variance))
            return field.evaluate_at_time(x, t) * taper * gaussian

        faces = samples.compute_offsets(0) + samples.spacing / 2
        end = samples.origin + samples.length
        exact = RunningIntegral(compute_weighted_drift, end, samples.origin)(np.array(end))
        on_grid = compute_weighted_drift(faces).sum() * samples.spacing
        return float(abs(on_grid - exact)) / diffusivity

    @override
    def _describe_method_limit(self) -> str:
        return "refinement reached its limit; the trap has a jump, or the motion is unstable"


def export_frame_conditions(stepper: Stepper1D) -> StoredState | None:
    """Return the initial conditions of the frame of `stepper`, or None if it works in the lab."""
    if isinstance(stepper, FrameSplitStepper):
        return stepper.frame_conditions.export_state()
    return None


def restore_stepper(problem: Problem, frame_conditions: StoredState | None) -> Stepper1D:
    """Rebuild the stepper of `problem` from the exported `frame_conditions`."""
    if frame_conditions and isinstance(problem, Schrodinger):
        return FrameSplitStepper(problem, FrameInitialConditions.restore(frame_conditions))
    return create_lab_stepper(problem)


def compute_trajectory_distance(end: float, coarse: Trajectory, fine: Trajectory) -> float:
    """Compare two solutions of one problem at some of the steps of the coarser one.

    Parameters
    ----------
    end : float
        The last time to compare.
    coarse, fine : Trajectory
        They must use the same coordinates.

    Returns
    -------
    float
        The largest relative L2 distance or, if it is larger, half the relative change in the norm
        of `fine`.
    """
    coarse.compute_snapshot(end)
    times = [t for t in coarse.times if t < end]
    initial_norm = fine.stepper.problem.initial_samples.norm
    distances = []
    for t in [*times[:: len(times) // MAX_COMPARISON_TIME_COUNT + 1], end]:
        samples = fine.compute_snapshot(t).samples
        # Evaluating a copy keeps the large cache of its Fourier sum out of the trajectory.
        coarse_samples = replace(coarse.compute_snapshot(t).samples)
        difference = coarse_samples(samples.compute_offsets(0)) - samples.values
        distances.append(float(np.linalg.norm(difference) / np.linalg.norm(samples.values)))
        distances.append(abs(samples.norm / initial_norm - 1) / 2)
    return float(max(distances))


def _create_steppers(problem: Problem, method: str) -> list[Stepper1D]:
    """Return the steppers that `method` allows.

    A density stays in the lab: it has no phase for a frame to remove, and the grid follows it.
    """
    if method == "frame":
        assert isinstance(problem, Schrodinger)
        return [FrameSplitStepper(problem)]
    steppers = [create_lab_stepper(problem)]
    if method == "auto" and isinstance(problem, Schrodinger):
        with suppress(ValueError):  # the harmonic part alone may expand without bound
            steppers.append(FrameSplitStepper(problem))
    return steppers


def _integrate_cheapest(problem: Problem, method: str, tolerance: float) -> Integrator1D:
    """Integrate with each stepper that `method` allows, and return the first to reach T.

    The integrator with the least work takes the next step, so that the choice is deterministic.
    """
    steppers = _create_steppers(problem, method)
    integrators = [Integrator1D.from_stepper(stepper, tolerance, MAX_WORK) for stepper in steppers]
    while True:
        integrator = min(integrators, key=lambda candidate: candidate.controller.work)
        try:
            integrator.attempt_step(problem.T)
        except WorkLimitError:
            integrators.remove(integrator)
            if not integrators:
                raise
        if integrator.times[-1] >= problem.T:
            return integrator


def _refine_solution(
    coarse: Integrator1D, tolerance: float, max_refinement_count: int
) -> RefinedGridSolution:
    """Repeat the integration `coarse` more precisely, until the estimate meets `tolerance`."""
    stepper = coarse.stepper
    target_error = max(tolerance, INITIAL_ERROR_FACTOR * stepper.problem.initial_samples.error)
    solution = None
    tightening: float = MIN_TIGHTENING_FACTOR
    for level in range(1, max_refinement_count + 1):
        fine_tolerance = max(coarse.grid.requested_tolerance / tightening, MIN_TOLERANCE)
        refinement = GRID_REFINEMENT_FACTOR**level
        try:
            fine = Integrator1D.from_stepper(stepper, fine_tolerance, MAX_WORK, refinement)
            solution = RefinedGridSolution(coarse, fine, tolerance)
        except WorkLimitError:
            if solution is None:
                raise
            break
        # Once the band is capped, only a finer grid still gains, and too slowly to continue.
        point_count = len(fine.last_snapshot.samples.values)
        is_slow = point_count > MAX_POINT_COUNT_RATIO * fine.grid.base_point_count
        if solution.error_estimate <= target_error or fine_tolerance == MIN_TOLERANCE or is_slow:
            break
        coarse = fine
        excess = min(solution.error_estimate / target_error, MAX_TIGHTENING_FACTOR)
        tightening = max(MIN_TIGHTENING_FACTOR, excess)
    assert solution is not None
    return solution


def solve_problem(problem: Problem, options: SolverOptions) -> RefinedGridSolution:
    """Solve `problem` on [0, T] with the method and the tolerance in `options`.

    Raises
    ------
    WorkLimitError
        If not even `FALLBACK_TOLERANCE` can be met within the limits on the work and on the grid.
    """
    tolerance = options.tolerance or DEFAULT_TOLERANCE
    try:
        coarse = _integrate_cheapest(problem, options.method, tolerance / FIRST_TOLERANCE_DIVISOR)
        return _refine_solution(coarse, tolerance, MAX_REFINEMENT_COUNT)
    except WorkLimitError:
        with suppress(WorkLimitError):  # an inaccurate solution that warns is better than none
            loose_tolerance = max(FALLBACK_TOLERANCE, tolerance)
            coarse = _integrate_cheapest(problem, options.method, loose_tolerance)
            return _refine_solution(coarse, tolerance, max_refinement_count=1)
        raise


def restore_solution(problem: Problem, header: StoredState) -> RefinedGridSolution:
    """Rebuild a solution of `problem` from the `header` of a saved file."""
    stored = header["state"]
    stepper = restore_stepper(problem, stored["frame_conditions"])
    coarse = Integrator1D.restore_state(stepper, stored["coarse"])
    fine = Integrator1D.restore_state(stepper, stored["fine"])
    return RefinedGridSolution(coarse, fine, header["tolerance"])
