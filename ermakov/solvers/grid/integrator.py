"""Adaptive time integration on a grid, in any dimension.

`AdaptiveIntegrator` is the only integration loop. It stops at breakpoints, accepts or rejects each
step, controls the step size and the work, accumulates the error and the heat, and returns the
solution at any time. Two objects supply the rest:

- The stepper discretizes the equation: it takes one step and estimates its error.
- The `Grid` controls the spatial error, by regridding or by measuring it, and limits the memory.

A *breakpoint* is a time that no step may cross. The *work* is the number of grid points, plus an
overhead, summed over the attempted steps; it is unrelated to the thermodynamic work.

A new equation therefore needs only a new stepper. `integrator_1d` and `integrator_nd` construct the
integrator for each kind of grid, and define its stored format.
"""

import copy
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol, cast

import numpy as np

from ermakov.core.errors import InputError
from ermakov.problems.initial_states.samples import Samples
from ermakov.solvers.grid.stepper import SampledState, Stepper, Stepper1D

STEP_SAFETY_FACTOR = 0.85  # aims below the step tolerance, so that few steps are rejected
MIN_STEP_FACTOR = 0.2  # the error estimate of a much too long step is unreliable
MAX_STEP_FACTOR = 2  # and so is that of a much too short one
OVERFLOW_STEP_FACTOR = 0.5  # after a step that the grid could not follow
WORK_CHECK_COUNT = 100  # checks of the progress within the work limit
# Empirical (speedup, excess) pairs. An integration is abandoned if, since the last check, t has
# advanced by at most `speedup` times its previous advance, and the remaining work at this rate
# exceeds `excess` times the work limit.
STALL_LIMITS = ((0.5, 3), (1.2, 30))
MAX_CACHED_VALUE_COUNT = 2**21  # values in the snapshots at times between the steps


class WorkLimitError(InputError):
    """The solution needs more grid points or more steps than are allowed."""


class Snapshot[S: SampledState = Samples](NamedTuple):
    """The solution at one time.

    Attributes
    ----------
    t : float
    samples : Samples or SamplesND
        Their `error` is the sum over all steps so far.
    heat : float
        ∫∫U u_t dx dt from 0 to `t` for a density, and zero for a wavefunction.
    """

    t: float
    samples: S
    heat: float


class Trajectory(Protocol):
    """The solution of a scalar problem at any time, from an integrator or from networks.

    Attributes
    ----------
    stepper : Stepper1D
        It holds the problem, and maps the samples of each snapshot to the lab.
    """

    stepper: Stepper1D

    @property
    def times(self) -> list[float]:
        """The times of the steps, which are dense where the solution changes quickly."""

    def compute_snapshot(self, t: float) -> Snapshot:
        """Return the solution at the time `t`, continuing the integration if necessary."""

    def clear_cache(self) -> None:
        """Discard results that were computed from the problem's field, which is being replaced."""


class Grid[S: SampledState](ABC):
    """The control of the spatial error. The points themselves belong to the samples.

    Attributes
    ----------
    tolerance : float
        The relative error that the grid may cause, at present.
    is_fixed : bool
        Whether the points never change, so that the work of the remaining steps is predictable.
    step_overhead : int
        The cost of a step on any grid, as an equivalent number of points.
    max_checkpoint_value_count : float
        The number of values in memory above which checkpoints are dropped. It must be infinite
        unless the grid is fixed, because recomputing a dropped snapshot repeats no regridding.
    """

    tolerance: float
    is_fixed: ClassVar[bool] = False
    step_overhead: ClassVar[int]
    max_checkpoint_value_count: ClassVar[float] = np.inf

    @abstractmethod
    def accept_samples(self, t: float, samples: S) -> S:
        """Return the `samples` of an accepted step to `t`, with the spatial error added."""

    def compute_max_step(self, t: float) -> float:
        """Return the grid's limit on the size of a step from the time `t`."""
        return np.inf

    def refine_before_step(self, samples: S, start: float, end: float) -> S | None:
        """Return `samples` on a finer grid if a step from `start` to `end` needs one, else None."""
        return None

    def recover_from_overflow(self, before: S, after: S) -> S | None:
        """Return the samples to restart from if the step from `before` to `after` left the grid.

        The result is None if the grid contains the solution.
        """
        return None


class WorkCheck(NamedTuple):
    """The time and the work at a check of the progress, and the time advanced since the last."""

    t: float
    work: int
    time_advanced: float


@dataclass
class StepController:
    """The state of the step-size control and of the work limit.

    Attributes
    ----------
    step_tolerance : float
        The largest relative error of an accepted step.
    step_size : float
        The proposed size of the next step.
    max_work, work : float
        The limit on the sum of the point count and the overhead over all attempted steps, and that
        sum so far.
    last_check : WorkCheck
        Its `time_advanced` is negative before the first check, which thus never finds a stall.
    """

    step_tolerance: float
    step_size: float
    max_work: float
    work: int = 0
    last_check: WorkCheck = WorkCheck(0.0, 0, -1.0)  # noqa: RUF009 (it is immutable)

    def compute_step_factor(self, error: float, order: int) -> float:
        """Return the factor for the size of a step of this `order` and estimated `error`."""
        ratio = self.step_tolerance / (error + 1e-300)  # the error may be zero
        factor = STEP_SAFETY_FACTOR * ratio ** (1 / (order - 1))
        return np.clip(factor, MIN_STEP_FACTOR, MAX_STEP_FACTOR)

    def check_progress(self, t: float, end: float) -> bool:
        """Return whether an integration at the time `t` may still reach `end` within `max_work`."""
        last = self.last_check
        if self.work <= last.work + self.max_work / WORK_CHECK_COUNT:
            return True
        time_advanced = t - last.t
        # Both are multiplied by time_advanced, which may be zero.
        remaining_work = (self.work - last.work) * (end - t)
        work_limit = self.max_work * time_advanced
        is_stalled = any(
            time_advanced <= speedup * last.time_advanced and remaining_work > excess * work_limit
            for speedup, excess in STALL_LIMITS
        )
        if is_stalled or self.work > self.max_work:
            return False
        self.last_check = WorkCheck(t, self.work, time_advanced)
        return True


class StepHistory[S: SampledState]:
    """The accepted steps, with checkpoints from which the snapshot after each can be recomputed.

    Parameters
    ----------
    times, errors : list of float
        The time and the accumulated error at t = 0 and after each step.
    checkpoints : list of Snapshot
        The snapshots at ``times[::stride]``.
    stride : int
        The number of steps from one checkpoint to the next.
    """

    def __init__(
        self,
        times: list[float],
        errors: list[float],
        checkpoints: list[Snapshot[S]],
        stride: int = 1,
    ) -> None:
        self.times = times
        self.errors = errors
        self.checkpoints = checkpoints
        self.stride = stride
        # The snapshot that was used last, so that ascending times repeat each step only once.
        self._recent = (0, checkpoints[0])

    def append_snapshot(self, snapshot: Snapshot[S], max_value_count: float = np.inf) -> None:
        """Append `snapshot`, and double the stride if the checkpoints exceed `max_value_count`."""
        self._recent = (len(self.times), snapshot)
        if len(self.times) % self.stride == 0:
            self.checkpoints.append(snapshot)
        self.times.append(snapshot.t)
        self.errors.append(snapshot.samples.error)
        if len(self.checkpoints) * snapshot.samples.values.size > max_value_count:
            self.stride *= 2
            del self.checkpoints[1::2]

    def replace_last_samples(self, samples: S) -> None:
        """Replace the samples of the last snapshot by the regridded `samples`."""
        assert self.stride == 1, f"regridding requires stride=1; got {self.stride}"
        self.checkpoints[-1] = self.checkpoints[-1]._replace(samples=samples)
        self.errors[-1] = samples.error

    def recover_snapshot(
        self, index: int, advance: Callable[[Snapshot[S], float], Snapshot[S]]
    ) -> Snapshot[S]:
        """Return the snapshot after step number `index`, calling `advance` to repeat a step.

        The steps are the original ones, so that no value depends on the times that are requested.
        """
        first_index = index - index % self.stride
        snapshot = self.checkpoints[index // self.stride]
        if first_index < self._recent[0] <= index:
            first_index, snapshot = self._recent
        for t in self.times[first_index + 1 : index + 1]:
            snapshot = advance(snapshot, t)
        self._recent = (index, snapshot)
        return snapshot


class AdaptiveIntegrator[S: SampledState]:
    """The integration of one problem with adaptive steps, continued on demand.

    Parameters
    ----------
    stepper : Stepper
    grid : Grid
    controller : StepController
    history : StepHistory
        It holds at least the initial state.
    """

    def __init__(
        self,
        stepper: Stepper[S],
        grid: Grid[S],
        controller: StepController,
        history: StepHistory[S],
    ) -> None:
        self.stepper = stepper
        self.grid = grid
        self.controller = controller
        self.history = history
        # Values and moments are requested at the same times.
        self._cached_snapshots: dict[float, Snapshot[S]] = {}

    @property
    def times(self) -> list[float]:
        """The time 0 and the end of each accepted step."""
        return self.history.times

    @property
    def last_snapshot(self) -> Snapshot[S]:
        """The solution after the last accepted step."""
        return self.history.recover_snapshot(len(self.times) - 1, self._advance_snapshot)

    def clear_cache(self) -> None:
        """Discard the snapshots at times between the steps."""
        self._cached_snapshots.clear()

    def compute_snapshot(self, t: float) -> Snapshot[S]:
        """Return the solution at the time `t`, continuing the integration if necessary.

        A time between two steps is reached by a shorter step from the earlier one.

        Raises
        ------
        WorkLimitError
            If `t` cannot be reached within the limits on the work and on the grid.
        """
        while self.times[-1] < t:
            self.attempt_step(t)
        index = bisect_left(self.times, t)
        if t == self.times[index]:
            return self.history.recover_snapshot(index, self._advance_snapshot)
        if t not in self._cached_snapshots:
            earlier = self.history.recover_snapshot(index - 1, self._advance_snapshot)
            if len(self._cached_snapshots) * earlier.samples.values.size > MAX_CACHED_VALUE_COUNT:
                self.clear_cache()
            self._cached_snapshots[t] = self._advance_snapshot(earlier, t)
        return self._cached_snapshots[t]

    def attempt_step(self, end: float) -> None:
        """Attempt one step toward the time `end`.

        Either the step is accepted, or the next attempt has a finer grid, a new breakpoint or a
        smaller step size.

        Raises
        ------
        WorkLimitError
            If `end` cannot be reached within the limits on the work and on the grid.
        """
        controller = self.controller
        before = self.last_snapshot
        start = before.t
        next_breakpoint = self.stepper.find_next_breakpoint(start, end)
        max_step = self.stepper.compute_max_step(start, before.samples)
        step_size = min(controller.step_size, max_step, self.grid.compute_max_step(start))
        stop = start + step_size
        if self.grid.is_fixed and stop < next_breakpoint:
            # Divide the time up to the breakpoint into equal steps, so that no short one remains.
            remaining = next_breakpoint - start
            stop = start + remaining / np.ceil(remaining / step_size)
        # Advance by at least one floating-point number, and at most to the breakpoint.
        stop = min(max(stop, np.nextafter(start, end)), next_breakpoint)
        self._count_work(before, step_size, next_breakpoint, end)
        if refined := self.grid.refine_before_step(before.samples, start, stop):
            self.history.replace_last_samples(refined)
            return

        after = self._advance_snapshot(before, stop)
        error = after.samples.error - before.samples.error
        proposed_size = (stop - start) * controller.compute_step_factor(error, self.stepper.order)
        states = (before.samples, after.samples)
        if error > controller.step_tolerance:
            controller.step_size = proposed_size
        elif restart_samples := self.grid.recover_from_overflow(*states):
            self.history.replace_last_samples(restart_samples)
            controller.step_size = (stop - start) * OVERFLOW_STEP_FACTOR
        elif not self.stepper.add_missed_breakpoints(start, stop, states, self.grid.tolerance):
            # A step that a breakpoint shortened keeps the old proposal. On a fixed grid, the last
            # of the equal steps counts as shortened only at half of the proposed size or less.
            if stop < next_breakpoint or (self.grid.is_fixed and stop - start > step_size / 2):
                controller.step_size = proposed_size
            accepted = after._replace(samples=self.grid.accept_samples(stop, after.samples))
            self.history.append_snapshot(accepted, self.grid.max_checkpoint_value_count)

    def _count_work(
        self, snapshot: Snapshot[S], step_size: float, next_breakpoint: float, end: float
    ) -> None:
        """Add the work of a step from `snapshot`, and raise if `end` is out of reach."""
        controller = self.controller
        point_count = snapshot.samples.values.size
        step_work = point_count + self.grid.step_overhead
        previous_work = controller.work
        controller.work += step_work
        if self.grid.is_fixed:  # the work is predictable, and a few rejected steps are no stall
            work_to_breakpoint = step_work * (next_breakpoint - snapshot.t) / step_size
            is_within_limit = previous_work + work_to_breakpoint <= controller.max_work
        else:
            is_within_limit = controller.check_progress(snapshot.t, end)
        if not is_within_limit:
            raise WorkLimitError(
                f"the grid cannot reach t = {end:g}: at t = {snapshot.t:.3g} it needs too many "
                f"steps, of size {step_size:.1g} on {point_count:,} points; "
                f"{self.stepper.work_limit_advice}"
            )

    def _advance_snapshot(self, snapshot: Snapshot[S], t: float) -> Snapshot[S]:
        """Take one step to `t`, and add its error and its heat to those of `snapshot`."""
        if t == snapshot.t:
            return snapshot
        result = self.stepper.take_step(snapshot.samples, snapshot.t, t)
        error = snapshot.samples.error + result.error
        samples = copy.replace(snapshot.samples, values=result.values, error=error)
        return Snapshot(t, cast("S", samples), snapshot.heat + result.heat)
