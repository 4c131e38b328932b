"""The Levenberg-Marquardt iteration: Gauss-Newton steps with adaptive damping.

A step that lowers the loss is accepted and lowers the damping. Any other step is rejected and
raises it. The caller supplies the linear algebra, and decides when the loss is small enough.
"""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from ermakov.core.arrays import Array

INITIAL_DAMPING = 1e-2  # empirical
MAX_DAMPING = 1e8  # steps are negligible at this damping, so the iteration ends
DAMPING_DIVISOR = 3  # applied after an accepted step; empirical


class LinearizedLoss(Protocol):
    """A sum of squared residuals, linearized about one vector of weights."""

    @property
    def weights(self) -> Array:
        """The weights, with shape (n,)."""

    @property
    def loss(self) -> float:
        """The sum of squares at `weights`."""

    def compute_step(self, damping: float) -> Array:
        """Return the increment of `weights` for this `damping`, or raise `LinAlgError`."""


def iterate_levenberg_marquardt[Iterate: LinearizedLoss](
    linearize: Callable[[Array], Iterate], weights: Array, damping_factor: float = 2
) -> Iterator[Iterate]:
    """Minimize a sum of squares, until the damping reaches `MAX_DAMPING`.

    Parameters
    ----------
    linearize : callable
        Maps weights to the `LinearizedLoss` about them.
    weights : ndarray, shape (n,)
        The initial guess.
    damping_factor : float
        The factor, above 1, by which a rejected step multiplies the damping.

    Yields
    ------
    LinearizedLoss
        The best iterate so far, before each trial step. After a rejection it is the same object.
    """
    best = linearize(weights)
    damping = INITIAL_DAMPING
    while damping < MAX_DAMPING:
        yield best
        try:
            trial = linearize(best.weights + best.compute_step(damping))
        except np.linalg.LinAlgError:  # the rounding error of the matrix exceeds the damping
            trial = best
        if trial.loss < best.loss:
            best = trial
            damping /= DAMPING_DIVISOR
        else:
            damping *= damping_factor
