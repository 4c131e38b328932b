"""The replacement of a user's potential or drift by a fit, after a solve.

The grids of the solve show where, and how finely, the function is needed. A fit over that region
makes the solution independent of the user's code, so that it can be saved. The *field* is
that potential or drift, and a *window* is the interval of x that the grid covers at one time.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ermakov.core.arrays import Array
from ermakov.problems.coefficients.fitted_field import VisitedRegion, fit_field
from ermakov.problems.equations import Problem, Schrodinger
from ermakov.problems.fingerprints import Fingerprint
from ermakov.problems.initial_states.energy import find_reference_point
from ermakov.solutions.observables import compute_trap_minimum
from ermakov.solvers.grid.integrator import Trajectory

# Values of the field that a fit may compute, which keeps its cost near that of the solve.
BASE_EVALUATION_COUNT = 2**26
EVALUATION_COUNT_PER_STEP = 2**17
POINTWISE_EVALUATION_DIVISOR = 16  # divides that limit for a field that does not accept arrays
REFERENCE_TIME_COUNT = 33  # times at which the minimum of a drift's potential is located
# The samples that detect a later change of the function; empirical.
FINGERPRINT_TIME_COUNT = 33
FINGERPRINT_POINT_COUNT = 257


def capture_field(trajectories: Sequence[Trajectory]) -> Problem:
    """Return the problem of `trajectories`, with its function of (x, t) replaced by a fit.

    Parameters
    ----------
    trajectories : sequence of Trajectory
        Integrations of one problem up to T, the finest first.

    Returns
    -------
    Problem
        It keeps the function if that is too detailed to fit. Either way it has a fingerprint of the
        function over the whole region that the solution visits.
    """
    problem = trajectories[0].stepper.problem
    field = problem.field
    assert field is not None
    windows = [_list_windows(trajectory) for trajectory in trajectories]
    finest_windows = windows[0]
    times = np.unique([*trajectories[0].times, problem.T])
    max_evaluation_count = BASE_EVALUATION_COUNT + EVALUATION_COUNT_PER_STEP * len(times)
    if not field.accepts_arrays(finest_windows[0, :2], 0):
        max_evaluation_count //= POINTWISE_EVALUATION_DIVISOR
    region = VisitedRegion(
        times=times,
        windows=np.concatenate(windows)[:, :2],
        spacing=finest_windows[:, 2].min(),
        extra_positions=_list_minima(trajectories[0]),
        max_evaluation_count=max_evaluation_count,
    )

    # The fingerprint follows the grid, since a function need not be defined elsewhere.
    t = np.linspace(0, problem.T, FINGERPRINT_TIME_COUNT)
    low = np.interp(t, times, finest_windows[:, 0])
    high = np.interp(t, times, finest_windows[:, 1])
    x = np.linspace(low, high, FINGERPRINT_POINT_COUNT, axis=1)
    fingerprint = Fingerprint(field.name, partial(field.tabulate_values, x, t))
    return problem.with_field(fit_field(field, region) or field, fingerprint)


def _list_windows(trajectory: Trajectory) -> Array:
    """Return the grid's first x, last x and spacing at each step, with shape (steps + 1, 3)."""
    rows = []
    for t in np.unique([*trajectory.times, trajectory.stepper.problem.T]):
        x = trajectory.stepper.compute_positions(t, trajectory.compute_snapshot(t).samples)
        rows.append((x[0], x[-1], x[1] - x[0]))
    return np.array(rows)


def _list_minima(trajectory: Trajectory) -> Array:
    """Return the minima of the trap, from which `quanta` and `work` are counted."""
    problem = trajectory.stepper.problem
    assert problem.field is not None
    if isinstance(problem, Schrodinger):
        _, minima = compute_trap_minimum(problem, *problem.schedule(np.array(trajectory.times)))
        return minima[np.isfinite(minima)]
    positions: list[float] = []
    stride = len(trajectory.times) // REFERENCE_TIME_COUNT + 1
    for t in [*trajectory.times[::stride], problem.T]:
        _, mean, variance = trajectory.compute_snapshot(t).samples.position_moments
        trap = problem.schedule.evaluate_by_name(t)
        positions += find_reference_point(problem.field, trap, t, mean, np.sqrt(variance)).interval
    return np.array(positions)
