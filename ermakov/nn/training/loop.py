"""The training loop: Adam with cosine decay, then L-BFGS, for one run or for a batch.

At step k = 1 … K, with the gradient g and the learning rate η = η₀ (1 + cos(π (k − 1)/K))/2, Adam
computes

    m ← m + (1 − β₁)(g − m),    v ← v + (1 − β₂)(g² − v),
    w ← w − η/(1 − β₁ᵏ) · m / (√(v/(1 − β₂ᵏ)) + ε).

L-BFGS (see `lbfgs`) continues from the best weights that Adam visited. A *run* is one training of
one network. `train_batch` schedules the *operations*, the methods of `OptimizerState` that the runs
request; `optimizer_state` describes that exchange.
"""

from collections.abc import Collection, Mapping
from math import isfinite
from typing import Literal, NamedTuple, cast

import numpy as np

from ermakov.core.arrays import Array, DeviceArray, Tensor
from ermakov.core.backend import to_numpy
from ermakov.nn.training.backend import Backend, NumpyBackend
from ermakov.nn.training.lbfgs import run_lbfgs
from ermakov.nn.training.optimizer_state import (
    ADAM_MEAN_RATE,
    ADAM_SQUARE_RATE,
    OPERATION_ORDER,
    Objective,
    OptimizerState,
    Routine,
)

StopReason = Literal["budget spent", "no further descent", "diverged"]  # stored in the records


class OptimizerSchedule(NamedTuple):
    """The settings of Adam and L-BFGS.

    Attributes
    ----------
    adam_steps : int
        The number of Adam steps, each of which evaluates the objective once.
    learning_rate : float
        Adam's initial learning rate.
    lbfgs_evaluations : int
        The maximum number of evaluations in L-BFGS, line search trials included.
    lbfgs_memory : int
        The number of curvature pairs that L-BFGS stores.
    dtype : str
        The type of the objective's gradient. Weights are always in float64.
    checkpoints : collection of int
        The evaluation counts at which a copy of the best weights so far is kept.
    """

    adam_steps: int
    learning_rate: float
    lbfgs_evaluations: int
    lbfgs_memory: int
    dtype: str = "float64"
    checkpoints: Collection[int] = ()


class TrainingResult(NamedTuple):
    """The `weights` with the lowest finite loss, and the loss at every evaluation.

    `checkpoints` has the best weights at each of the schedule's checkpoints that the run reached.
    """

    weights: Array
    losses: list[float]
    stop_reason: StopReason
    checkpoints: Mapping[int, Array]


def train_weights(
    objective: Objective[Array], weights: Array, schedule: OptimizerSchedule
) -> TrainingResult:
    """Minimize an objective in NumPy, by Adam and then L-BFGS.

    Parameters
    ----------
    objective : callable
        Maps weights to the loss and its gradient.
    weights : ndarray, shape (weights,)
        The initial weights, which are not modified.
    schedule : OptimizerSchedule

    Returns
    -------
    TrainingResult

    Examples
    --------
    >>> schedule = OptimizerSchedule(5, 0.1, lbfgs_evaluations=20, lbfgs_memory=3)
    >>> result = train_weights(lambda w: ((w - 1) @ (w - 1), 2 * (w - 1)), np.zeros(2), schedule)
    >>> result.weights.round(6)
    array([1., 1.])
    """
    return train_batch(NumpyBackend(), objective, weights, schedule)[0]


def train_batch[A: (Array, Tensor)](
    backend: Backend[A], objective: Objective[A], weights: DeviceArray, schedule: OptimizerSchedule
) -> list[TrainingResult]:
    """Minimize the objective of every run, each with its own line search, history and stop.

    Parameters
    ----------
    backend : Backend
        A new backend for the runs in `weights`.
    objective : callable
        Maps weights to losses of shape (runs, 1) and gradients of shape (runs, weights).
    weights : array, shape (runs, weights)
        The initial weights, which are not modified. A `NumpyBackend` has no axis of runs.
    schedule : OptimizerSchedule

    Returns
    -------
    list of TrainingResult
        One for each run.
    """
    weights = cast("A", weights)  # `to_device` returns the backend's type of array
    state = OptimizerState(backend, objective, weights, schedule.lbfgs_memory, schedule.dtype)
    runs = range(len(weights) if weights.ndim == 2 else 1)
    losses: list[list[float]] = [[] for _ in runs]
    routines = [_run_schedule(schedule, losses[run]) for run in runs]
    requests = {run: next(routines[run]) for run in runs}
    stop_reasons = {}
    checkpoints: list[dict[int, Array]] = [{} for _ in runs]

    def copy_best_weights(run: int) -> Array:
        return to_numpy(state.best.weights.reshape(len(runs), -1)[run]).copy()

    with np.errstate(all="ignore"):  # overflow is a valid outcome, and is recorded
        while requests:
            operation = min({op for op, _ in requests.values()}, key=OPERATION_ORDER.index)
            arguments = {run: args for run, (op, args) in requests.items() if op is operation}
            for run, results in backend.execute_operation(operation, state, arguments).items():
                try:
                    requests[run] = routines[run].send(results)
                except StopIteration as stop:
                    stop_reasons[run] = stop.value
                    del requests[run]
                if len(losses[run]) in schedule.checkpoints:
                    checkpoints[run][len(losses[run])] = copy_best_weights(run)
    return [
        TrainingResult(copy_best_weights(run), losses[run], stop_reasons[run], checkpoints[run])
        for run in runs
    ]


def run_adam(losses: list[float], step_count: int, learning_rate: float) -> Routine[bool]:
    """Run Adam, with a learning rate that decays to zero along a half cosine.

    Parameters
    ----------
    losses : list of float
        The loss before each step is appended to it.
    step_count : int
    learning_rate : float
        The rate of the first step.

    Returns
    -------
    bool
        True after all steps, or False as soon as the loss is not finite.
    """
    for step in range(1, step_count + 1):
        decayed_rate = learning_rate * (1 + np.cos(np.pi * (step - 1) / step_count)) / 2
        step_size = decayed_rate / (1 - (1 - ADAM_MEAN_RATE) ** step)
        square_correction = 1 - (1 - ADAM_SQUARE_RATE) ** step
        losses += yield OptimizerState.take_adam_step, (step_size, square_correction)
        if not isfinite(losses[-1]):
            return False
    return True


def _run_schedule(schedule: OptimizerSchedule, losses: list[float]) -> Routine[StopReason]:
    # L-BFGS starts from an evaluated point, so Adam always takes its first step.
    if not (yield from run_adam(losses, max(schedule.adam_steps, 1), schedule.learning_rate)):
        return "diverged"
    max_evaluations = schedule.adam_steps + schedule.lbfgs_evaluations
    yield from run_lbfgs(losses, max_evaluations, loss_rtol=np.sqrt(np.finfo(schedule.dtype).eps))
    return "no further descent" if len(losses) < max_evaluations else "budget spent"
