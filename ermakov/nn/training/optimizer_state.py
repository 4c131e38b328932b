"""The vectors of Adam and L-BFGS, and the operations that change them.

Each optimizer has two parts. Its control flow (`loop.run_adam`, `lbfgs.run_lbfgs`) is a generator
in plain Python, one for each run, that sees only scalars. Its vector arithmetic is the methods of
`OptimizerState`, the *operations*, which take a few scalars and return a few. A generator yields an
operation with its arguments, and is sent the results:

    loss, slope = yield OptimizerState.evaluate_step, (step_size,)

So the vectors stay on their device, where one operation serves all the runs that request it.
"""

from collections.abc import Callable, Generator
from typing import NamedTuple, cast

import numpy as np

from ermakov.core.arrays import Array, Tensor
from ermakov.core.backend import cast_array
from ermakov.nn.training.backend import Backend, StateOperation
from ermakov.nn.training.hessian import InverseHessian

# The defaults of Kingma and Ba (2015).
ADAM_MEAN_RATE = 0.1  # 1 − β₁
ADAM_SQUARE_RATE = 0.001  # 1 − β₂
ADAM_EPSILON = 1e-8

# Maps weights to the loss and its gradient.
type Objective[A] = Callable[[A], tuple[float | A, A]]

# The control flow of an optimizer, for one run.
type Routine[Result] = Generator[tuple[StateOperation, tuple[float, ...]], list[float], Result]


class Iterate[A: (Array, Tensor)](NamedTuple):
    """Weights, with the loss and its gradient there."""

    weights: A
    loss: A
    gradient: A


class OptimizerState[A: (Array, Tensor)]:
    """The state of Adam and L-BFGS, for one run or for a batch.

    Parameters
    ----------
    backend : Backend
    objective : callable
        Maps weights to the loss and its gradient.
    weights : array, shape (weights,) or (runs, weights)
        The initial weights, in float64. They are copied.
    memory : int
        The number of curvature pairs that L-BFGS stores.
    dtype : str
        The type of the gradient.

    Attributes
    ----------
    best : Iterate
        The iterate with the lowest finite loss so far and a finite gradient. Until there is one, it
        holds the initial weights and an infinite loss.
    """

    def __init__(
        self, backend: Backend[A], objective: Objective[A], weights: A, memory: int, dtype: str
    ) -> None:
        size = weights.shape[-1]
        # `1 * weights` is a copy, in NumPy and in torch alike.

        def create_iterate() -> Iterate[A]:
            gradient = backend.create_array(np.zeros(size, dtype))
            return Iterate(1 * weights, backend.create_array(np.inf), gradient)

        self._backend: Backend[A] = backend
        self._objective: Objective[A] = objective
        self.best: Iterate[A] = create_iterate()
        # Adam
        self._adam_weights: A = 1 * weights
        self._mean: A = backend.create_array(np.zeros(size))
        self._mean_square: A = backend.create_array(np.zeros(size))
        # L-BFGS
        self._current: Iterate[A] = create_iterate()
        self._trial: Iterate[A] = create_iterate()
        self._direction: A = backend.create_array(np.zeros(size))
        self._hessian: InverseHessian[A] = InverseHessian(backend, memory, size, dtype)

    def take_adam_step(self, step_size: A, square_correction: A) -> tuple[A]:
        """Take one step of Adam.

        Parameters
        ----------
        step_size : scalar
            The learning rate divided by the bias correction of the mean, 1 − β₁ᵏ at step k.
        square_correction : scalar
            The bias correction of the mean square, 1 − β₂ᵏ.

        Returns
        -------
        tuple of one scalar
            The loss before the step.
        """
        update_array = self._backend.update_array
        iterate = self._evaluate_objective(self._adam_weights)
        mean_change = ADAM_MEAN_RATE * (iterate.gradient - self._mean)
        self._mean = update_array(self._mean, self._mean + mean_change)
        square_change = ADAM_SQUARE_RATE * (iterate.gradient**2 - self._mean_square)
        self._mean_square = update_array(self._mean_square, self._mean_square + square_change)
        rms = self._backend.xp.sqrt(self._mean_square / square_correction) + ADAM_EPSILON
        new_weights = self._adam_weights - step_size * self._mean / rms
        self._adam_weights = update_array(self._adam_weights, new_weights)
        return (iterate.loss,)

    def start_lbfgs(self) -> tuple[A, A, A]:
        """Reset the iterate to the best weights, and return `compute_search_direction()`."""
        self._current = self._update_iterate(self._current, self.best)
        return self.compute_search_direction()

    def reset_hessian(self) -> tuple[A, A, A]:
        """Discard the curvature pairs, and return `compute_search_direction()`."""
        self._hessian.clear_pairs()
        return self.compute_search_direction()

    def accept_step(self) -> tuple[A, A, A]:
        """Move to the last trial, store its pair, and return `compute_search_direction()`."""
        s = self._trial.weights - self._current.weights
        self._hessian.add_pair(s, self._trial.gradient - self._current.gradient)
        self._current = self._update_iterate(self._current, self._trial)
        return self.compute_search_direction()

    def evaluate_step(self, step_size: A) -> tuple[A, A]:
        """Return the loss and its slope at a trial point, `step_size` along the direction."""
        trial = self._evaluate_objective(self._current.weights + step_size * self._direction)
        self._trial = self._update_iterate(self._trial, trial)
        return trial.loss, self._compute_slope(trial)

    def compute_search_direction(self) -> tuple[A, A, A]:
        """Set the search direction to −Hg at the current iterate.

        Returns
        -------
        loss, slope, pair_count : scalars
            The current loss, its derivative along the direction, and the number of curvature pairs
            since the last reset. With no pair, the direction is that of steepest descent.
        """
        direction = -self._hessian.multiply_gradient(self._current.gradient)
        self._direction = self._backend.update_array(self._direction, direction)
        return self._current.loss, self._compute_slope(self._current), self._hessian.pair_count

    def _compute_slope(self, iterate: Iterate[A]) -> A:
        gradient = cast_array(iterate.gradient, self._direction.dtype)
        return self._backend.dot(gradient, self._direction)

    def _evaluate_objective(self, weights: A) -> Iterate[A]:
        """Return the iterate at `weights`, and record it if it is the best so far."""
        loss, gradient = self._objective(weights)
        iterate = Iterate(weights, cast("A", loss), gradient)  # a float acts as a 0-d array
        is_better = (iterate.loss < self.best.loss) & self._backend.is_finite(gradient)
        self.best = self._update_iterate(self.best, iterate, is_better)
        return iterate

    def _update_iterate(
        self, old: Iterate[A], new: Iterate[A], where: A | bool = True
    ) -> Iterate[A]:
        pairs = zip(old, new, strict=True)
        return Iterate(*(self._backend.update_array(*pair, where) for pair in pairs))


# In a batch, the earliest requested operation runs first. Evaluation, the expensive one, is last,
# so that the runs wait for each other and are evaluated together.
OPERATION_ORDER: tuple[StateOperation, ...] = (
    OptimizerState.take_adam_step,
    OptimizerState.start_lbfgs,
    OptimizerState.accept_step,
    OptimizerState.reset_hessian,
    OptimizerState.evaluate_step,
)
