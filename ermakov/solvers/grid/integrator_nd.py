"""The construction and the stored format of an integrator on a fixed grid in N dimensions."""

from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from typing import Self, override

import numpy as np

from ermakov.solutions.file_format import StoredState
from ermakov.solvers.grid.integrator import (
    AdaptiveIntegrator,
    Grid,
    Snapshot,
    StepController,
    StepHistory,
    WorkLimitError,
)
from ermakov.solvers.grid.steppers_nd import StepperND
from ermakov.solvers.grid.uniform_grid import MAX_DIMENSION, SamplesND, UniformGrid

MAX_WORK = 4e8  # points times steps
MIN_PANEL_COST = 10  # the least work for a panel of the schedule, in step overheads; empirical
GRID_TOLERANCE_DIVISOR = 30  # the tolerance over the relative norm outside the grid; empirical
STEP_TOLERANCE_DIVISOR = 100  # the errors of all steps add up; empirical
BOUNDARY_ERROR_DIVISOR = 10  # the grid's boundary error over the least step tolerance; empirical
MAX_STORED_CHECKPOINT_COUNT = 32  # in a file; the steps between two are repeated on demand


@dataclass
class FixedGrid(Grid[SamplesND]):
    """A grid that never changes. Its error is the largest relative norm found on its boundary.

    Attributes
    ----------
    tolerance : float
        The tolerance of the integration.
    boundary_error : float
        That largest norm so far, which the error of the last accepted samples includes.
    """

    is_fixed = True
    step_overhead = 4000  # empirical
    max_checkpoint_value_count = 2**24  # 256 MiB for a wavefunction

    tolerance: float
    boundary_error: float = 0.0

    @override
    def accept_samples(self, t: float, samples: SamplesND) -> SamplesND:
        increase = max(samples.compute_boundary_fraction() - self.boundary_error, 0)
        self.boundary_error += increase
        return replace(samples, error=samples.error + increase)


class IntegratorND(AdaptiveIntegrator[SamplesND]):
    """An integration of a problem in matrix form, up to the end of its stepper's schedule."""

    @classmethod
    def from_stepper(cls, stepper: StepperND, tolerance: float) -> Self:
        """Create an integrator at t = 0, on the grid that `stepper` chooses.

        Parameters
        ----------
        stepper : StepperND
        tolerance : float
            The target for the relative error of the whole integration.

        Raises
        ------
        InputError
            If the grid needs too many points or, as a `WorkLimitError`, too many steps.
        """
        problem = stepper.problem
        # Check the work first, because sizing the grid follows every oscillation, which is slow.
        step_count: float = MIN_PANEL_COST * len(stepper.schedule.edges)
        if problem.dimension <= MAX_DIMENSION:
            step_count = max(step_count, stepper.estimate_min_step_count(tolerance))
        if step_count * FixedGrid.step_overhead > MAX_WORK:
            raise WorkLimitError(
                f"the grid needs too many steps to reach t = {stepper.schedule.end:g}; "
                f"{stepper.work_limit_advice}"
            )
        grid_tolerance = max(tolerance, problem.initial.error) / GRID_TOLERANCE_DIVISOR
        uniform_grid = stepper.create_grid(grid_tolerance)
        values = problem.initial(uniform_grid.points)
        values = values + 0j if problem.is_complex else values.real
        grid = FixedGrid(tolerance)
        samples = grid.accept_samples(0.0, SamplesND(uniform_grid, values))
        step_tolerance = tolerance / STEP_TOLERANCE_DIVISOR
        step_tolerance = max(step_tolerance, grid.boundary_error / BOUNDARY_ERROR_DIVISOR)
        controller = StepController(step_tolerance, stepper.schedule.end, MAX_WORK)
        history = StepHistory([0.0], [samples.error], [Snapshot(0.0, samples, 0.0)])
        return cls(stepper, grid, controller, history)

    def export_state(self) -> StoredState:
        """Return the grid, the steps and evenly strided checkpoints, under their stored names."""
        history = self.history
        stride_factor = ceil(len(history.checkpoints) / MAX_STORED_CHECKPOINT_COUNT)
        checkpoints = history.checkpoints[::stride_factor]
        return {
            "axes": list(checkpoints[0].samples.grid.axes),
            "times": np.array(history.times),
            "errors": np.array(history.errors),
            "stride": history.stride * stride_factor,
            "values": [checkpoint.samples.values for checkpoint in checkpoints],
            "heats": np.array([checkpoint.heat for checkpoint in checkpoints]),
        }

    @classmethod
    def restore_state(cls, stepper: StepperND, stored: StoredState) -> Self:
        """Rebuild an integrator with `stepper` from the `stored` result of `export_state`.

        It repeats stored steps but takes no new ones: the grid was sized for the stored times.
        """
        grid = UniformGrid(tuple(stored["axes"]))
        times = stored["times"].tolist()
        errors = stored["errors"].tolist()
        stride = stored["stride"]
        states = map(partial(SamplesND, grid), stored["values"], errors[::stride], strict=True)
        checkpoints = list(map(Snapshot, times[::stride], states, stored["heats"], strict=True))
        controller = StepController(step_tolerance=0, step_size=times[-1], max_work=0)
        history = StepHistory(times, errors, checkpoints, stride)
        return cls(stepper, FixedGrid(tolerance=0), controller, history)
