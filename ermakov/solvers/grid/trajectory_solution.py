"""The base class of the scalar solutions that are read from a `Trajectory`."""

from dataclasses import replace
from typing import override

import numpy as np

from ermakov.core.arrays import Array
from ermakov.numerics.moments import Moments
from ermakov.problems.initial_states.energy import compute_added_energy
from ermakov.solutions.observables import MeasuredState, Window
from ermakov.solutions.solution_1d import Solution1D
from ermakov.solvers.grid.field_capture import capture_field
from ermakov.solvers.grid.integrator import Trajectory


class TrajectorySolution(Solution1D):
    """The values and observables of a `trajectory`, which the constructor integrates up to T."""

    def __init__(self, trajectory: Trajectory) -> None:
        super().__init__(trajectory.stepper.problem)
        self.trajectory = trajectory
        trajectory.compute_snapshot(self.problem.T)

    @property
    def _trajectories(self) -> list[Trajectory]:
        """Every integration that results depend on, the finest first."""
        return [self.trajectory]

    @override
    def replace_functions(self) -> None:
        if self.problem.field and self.problem.field.has_function:
            self.problem = capture_field(self._trajectories)
            for trajectory in self._trajectories:
                trajectory.stepper.problem = self.problem
                trajectory.clear_cache()

    @override
    def _evaluate_values(self, x: Array, t: Array) -> Array:
        stepper = self.trajectory.stepper
        rows = []
        for time in t:
            samples = self.trajectory.compute_snapshot(time).samples
            # Evaluating a copy keeps the large cache of its Fourier sum out of the trajectory.
            rows.append(stepper.evaluate_in_lab(time, replace(samples), x))
        is_nonnegative = not self.problem.is_complex and self.problem.initial.is_positive
        return np.maximum(rows, 0) if is_nonnegative else np.array(rows)

    @override
    def _measure_state(self, t: Array) -> MeasuredState:
        problem = self.problem
        stepper = self.trajectory.stepper
        moments = []
        heat_or_invariant = np.zeros(len(t))
        added_energy = np.zeros(len(t))
        for index, time in enumerate(t):
            snapshot = self.trajectory.compute_snapshot(time)
            moments.append(stepper.compute_lab_moments(time, snapshot.samples))
            if problem.is_complex:
                # The invariant is the same in the lab, but is more precise in the frame.
                heat_or_invariant[index] = snapshot.samples.moments.symplectic_eigenvalue
            else:
                heat_or_invariant[index] = snapshot.heat / snapshot.samples.norm
            if problem.anharmonic_terms:
                trap = self.schedule.evaluate_by_name(time)
                x, values = stepper.oversample_in_lab(time, snapshot.samples)
                added_energy[index] = compute_added_energy(problem.field, trap, time, x, values)
        return MeasuredState(Moments.from_sequence(moments), heat_or_invariant, added_energy)

    @override
    def compute_window(self, t: float) -> Window:
        samples = self.trajectory.compute_snapshot(t).samples
        return self.trajectory.stepper.compute_window(t, samples)
