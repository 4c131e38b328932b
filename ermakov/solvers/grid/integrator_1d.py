"""The construction and the stored format of an integrator on an adaptive grid in one dimension."""

from bisect import bisect_left
from dataclasses import replace
from typing import Self, override

import numpy as np

from ermakov.problems.equations import Problem
from ermakov.problems.initial_states.samples import Samples
from ermakov.solutions.file_format import StoredState
from ermakov.solvers.grid.adaptive_grid import REFINEMENT_EXPONENT, AdaptiveGrid, DriftGrid
from ermakov.solvers.grid.integrator import (
    AdaptiveIntegrator,
    Snapshot,
    StepController,
    StepHistory,
    WorkCheck,
)
from ermakov.solvers.grid.stepper import Stepper1D

INITIAL_ERROR_FRACTION = 0.25  # the least grid tolerance, over the initial state's error; empirical
MIN_STEP_TOLERANCE_FRACTION = 1e-3  # the least step tolerance, over the grid tolerance; empirical
MIN_STEP_TOLERANCE = 1e-12  # the rounding error of an extrapolated step


class Integrator1D(AdaptiveIntegrator[Samples]):
    """An integration of a scalar problem. It keeps every step, and can be continued past T."""

    stepper: Stepper1D
    grid: AdaptiveGrid
    _controller_at_horizon: StoredState | None = None  # set once it continues past T

    @classmethod
    def from_stepper(
        cls, stepper: Stepper1D, tolerance: float, max_work: float, refinement: float = 1
    ) -> Self:
        """Create an integrator at t = 0.

        Parameters
        ----------
        stepper : Stepper1D
        tolerance : float
            The relative error that each step and each regridding may cause.
        max_work : float
            The limit on the number of points times the number of steps.
        refinement : float
            The factor by which the band of the grid exceeds what the solution needs.

        Raises
        ------
        WorkLimitError
            If the initial state needs too many points.
        """
        samples = replace(stepper.create_initial_samples(), tails=np.zeros((2, 0)))
        grid_type = _select_grid_type(stepper.problem)
        grid_tolerance = min(tolerance, grid_type.max_tolerance)
        grid_tolerance = max(grid_tolerance, INITIAL_ERROR_FRACTION * samples.error)
        point_count = grid_type.base_point_count * refinement**REFINEMENT_EXPONENT
        grid = grid_type(stepper, tolerance, grid_tolerance, refinement, point_count)
        min_step_tolerance = max(MIN_STEP_TOLERANCE_FRACTION * grid_tolerance, MIN_STEP_TOLERANCE)
        step_tolerance = max(tolerance * grid.step_tolerance_factor, min_step_tolerance)
        controller = StepController(step_tolerance, stepper.problem.T, max_work)
        samples = grid.regrid_samples(0, samples)
        history = StepHistory([0.0], [samples.error], [Snapshot(0.0, samples, 0.0)])
        return cls(stepper, grid, controller, history)

    @override
    def attempt_step(self, end: float) -> None:
        if self.times[-1] == self.stepper.problem.T and self._controller_at_horizon is None:
            # The stored state must not depend on later steps. A step may regrid the snapshot that
            # it starts from, so T gets a second snapshot.
            self._controller_at_horizon = self._export_controller()
            self.history.append_snapshot(self.last_snapshot)
        super().attempt_step(end)

    def export_state(self) -> StoredState:
        """Return the snapshots up to T and the controller's state there, under stored names."""
        count = bisect_left(self.times, self.stepper.problem.T) + 1
        snapshots = self.history.checkpoints[:count]
        states = [snapshot.samples for snapshot in snapshots]
        return {
            "controller": self._controller_at_horizon or self._export_controller(),
            "times": np.array(self.times[:count]),
            "heats": np.array([snapshot.heat for snapshot in snapshots]),
            "origins": np.array([samples.origin for samples in states]),
            "spacings": np.array([samples.spacing for samples in states]),
            "errors": np.array(self.history.errors[:count]),
            "point_counts": [len(samples.values) for samples in states],
            "values": np.concatenate([samples.values for samples in states]),
        }

    def _export_controller(self) -> StoredState:
        return {
            "requested_tolerance": self.grid.requested_tolerance,
            "tolerance": self.grid.tolerance,
            "step_tolerance": self.controller.step_tolerance,
            "step": self.controller.step_size,
            "refinement": self.grid.refinement,
            "max_spacing": self.grid.max_spacing,
            "sufficient_point_count": self.grid.sufficient_point_count,
            "work": self.controller.work,
            "max_work": self.controller.max_work,
            "last_work_check": list(self.controller.last_check),
        }

    @classmethod
    def restore_state(cls, stepper: Stepper1D, stored: StoredState) -> Self:
        """Rebuild an integrator with `stepper` from the `stored` result of `export_state`."""
        settings = stored["controller"]
        grid = _select_grid_type(stepper.problem)(
            stepper,
            requested_tolerance=settings["requested_tolerance"],
            tolerance=settings["tolerance"],
            refinement=settings["refinement"],
            sufficient_point_count=settings["sufficient_point_count"],
            max_spacing=settings["max_spacing"],
        )
        controller = StepController(
            step_tolerance=settings["step_tolerance"],
            step_size=settings["step"],
            max_work=settings["max_work"],
            work=settings["work"],
            last_check=WorkCheck(*settings["last_work_check"]),
        )
        times = stored["times"].tolist()
        errors = stored["errors"]
        values = np.split(stored["values"], np.cumsum(stored["point_counts"])[:-1])
        states = map(Samples, stored["origins"], stored["spacings"], values, errors, strict=True)
        snapshots = list(map(Snapshot, times, states, stored["heats"], strict=True))
        return cls(stepper, grid, controller, StepHistory(times, errors.tolist(), snapshots))


def _select_grid_type(problem: Problem) -> type[AdaptiveGrid]:
    return DriftGrid if problem.field and not problem.is_complex else AdaptiveGrid
