"""The definition of a family: its test cases, model variants and training configuration.

A case's *frame* holds the scale ρ(t) and the clock θ(t) of its reduced coordinates (ξ, θ). A
*variant* is a subclass of `EBNet`, whose `forward` chooses the backbone's inputs and the factor on
its output.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ermakov.core.arrays import Array
from ermakov.experiments.ladders.records import TrainingConfig
from ermakov.experiments.sweep.settings import Budget
from ermakov.frames.factory import create_frame_path
from ermakov.frames.paths import TimePath
from ermakov.frames.quantum import FrameInitialConditions
from ermakov.nn.embedding import FrameEmbedding
from ermakov.nn.model import EBNet
from ermakov.problems.equations import Problem
from ermakov.solutions.solution import Solution
from ermakov.solvers.solve import solve

SCORING_POSITION_COUNT = 201  # positions across the window; the paper gives no number
# The number of times on each of [0, T] and [T, 2T]. It reproduces the PINN's errors in Table 2.
SCORING_TIME_COUNT = 41


@dataclass(frozen=True, eq=False)
class Case:
    """A problem, and the grid on which a model of it is scored.

    Attributes
    ----------
    problem : Problem
        A one-dimensional problem whose coefficients are defined up to 2T.
    window : float
        Models are scored on |x| ≤ `window`.
    frame_conditions : FrameInitialConditions, optional
        The frame of a wavefunction at t = 0. By default it fits the initial state.
    transfers : mapping of str to Case
        Other cases on which the trained weights are scored, without retraining.
    tolerance : float, optional
        The tolerance of the reference solution, for a problem that has no exact one.
    """

    problem: Problem
    window: float
    frame_conditions: FrameInitialConditions | None = None
    transfers: Mapping[str, Case] = field(default_factory=dict)
    tolerance: float | None = None

    @cached_property
    def frame(self) -> TimePath[Any]:
        """The frame on [0, 2T], in NumPy."""
        return create_frame_path(self.problem, 2 * self.problem.T, self.frame_conditions)

    @cached_property
    def embedding(self) -> FrameEmbedding:
        """The frame on [0, 2T], as a layer."""
        t_max = 2 * self.problem.T
        return FrameEmbedding(self.problem, t_max, initial_conditions=self.frame_conditions)

    @property
    def x(self) -> Array:
        """The scoring positions, uniform on the window."""
        return np.linspace(-self.window, self.window, SCORING_POSITION_COUNT)

    @property
    def t(self) -> Array:
        """The scoring times, uniform on [0, 2T]."""
        return np.linspace(0, 2 * self.problem.T, 2 * SCORING_TIME_COUNT - 1)

    @cached_property
    def solution(self) -> Solution:
        """The reference solution."""
        return solve(self.problem, tolerance=self.tolerance)

    @cached_property
    def reference(self) -> Array:
        """The reference solution on the scoring grid, with shape (len(t), len(x))."""
        return self.solution(self.x, self.t)


@dataclass(frozen=True, eq=False)
class Family:
    """A set of related problems, and the model variants that are compared on them.

    Attributes
    ----------
    name : str
        The name of the family's subdirectory in a run directory.
    cases : mapping of str to Case
        One case for each initial state, with the hardest last.
    variants : mapping of str to subclass of EBNet
        The ladder, in the order of the tables. A variant never receives the reference solution.
    training_config : TrainingConfig
        The converged budget, which all cases and variants share.
    matched_config : TrainingConfig, optional
        The matched budget, at which the PINN has a published error. A family without one always
        trains with `training_config`.
    """

    name: str
    cases: Mapping[str, Case]
    variants: Mapping[str, type[EBNet]]
    training_config: TrainingConfig
    matched_config: TrainingConfig | None = None

    def get_config(self, budget: Budget) -> TrainingConfig:
        """Return the training configuration of `budget`."""
        return (budget == "matched" and self.matched_config) or self.training_config

    @property
    def hardest_case_name(self) -> str:
        """The name of the last case, on which the weight λ_ic is selected."""
        return list(self.cases)[-1]
