"""Gauss-Newton steps for a network's residuals, with Levenberg-Marquardt damping.

For the residuals r, their Jacobian J and the damping λ, the step is

    v = −(JᵀJ + λI)⁻¹ Jᵀ r = −Jᵀ (JJᵀ + λI)⁻¹ r,

of which the form with the smaller matrix is used. Geodesic acceleration (Transtrum and Sethna,
2012) adds the same expression with r_vv/2 for r, where r_vv is the second derivative of r along v.
One more evaluation of r gives it by a finite difference.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from itertools import islice

import numpy as np

from ermakov.core.arrays import Array, DeviceArray
from ermakov.core.backend import to_device, to_numpy
from ermakov.core.errors import InputError
from ermakov.nn.training.loop import StopReason, TrainingResult
from ermakov.numerics.dense_linalg import add_identity, compute_gram_matrix, factorize_cholesky
from ermakov.numerics.levenberg_marquardt import iterate_levenberg_marquardt

DIFFERENCE_STEP = 0.1  # the finite-difference step for r_vv, as a fraction of v; empirical
MAX_CORRECTION_RATIO = 0.75  # a correction above this fraction of |v| is unreliable; empirical
MAX_JACOBIAN_SIZE = 2**29  # entries, which take 4 GiB


class ResidualLinearization(ABC):
    """Real residuals at fixed weights, and the Gauss-Newton step from there.

    Attributes
    ----------
    weights : ndarray, shape (weights,)
    residual : ndarray, shape (rows,)
        The residuals of each term in turn. A complex term has its real parts, then its imaginary
        parts.
    loss : float
        Their sum of squares.
    device : str
        The device of the Jacobian and its linear algebra.
    """

    def __init__(self, weights: Array, residual: Array, device: str) -> None:
        self.weights = weights
        self.residual = residual
        self.loss = float(residual @ residual)
        self.device = device

    @abstractmethod
    def compute_jacobian(self) -> DeviceArray:
        """Compute the Jacobian of `residual` by the weights, with shape (rows, weights)."""

    @abstractmethod
    def evaluate_residual(self, weights: Array) -> Array:
        """Return the residuals at other `weights`."""

    @cached_property
    def J(self) -> DeviceArray:
        """The result of `compute_jacobian`."""
        if len(self.residual) * len(self.weights) > MAX_JACOBIAN_SIZE:
            raise InputError(
                f"Gauss-Newton needs a Jacobian of {len(self.residual):,} residuals by "
                f"{len(self.weights):,} parameters, and the limit is {MAX_JACOBIAN_SIZE:,} "
                'entries; use a smaller backbone, fewer points or optimizer="adam-lbfgs"'
            )
        return self.compute_jacobian()

    @cached_property
    def _gram(self) -> DeviceArray:
        return compute_gram_matrix(self.J.T if self._is_underdetermined else self.J)

    @property
    def _is_underdetermined(self) -> bool:
        return len(self.residual) < len(self.weights)

    def compute_step(self, damping: float) -> Array:
        """Return the change of the weights for λ = `damping`, with geodesic acceleration."""
        solve = factorize_cholesky(add_identity(self._gram, damping), lower=True)

        def cancel_residual(residual: Array) -> Array:
            r = to_device(self.device, residual)
            return -to_numpy(solve(r) @ self.J if self._is_underdetermined else solve(r @ self.J))

        velocity = cancel_residual(self.residual)
        displaced = self.evaluate_residual(self.weights + DIFFERENCE_STEP * velocity)
        secant = (displaced - self.residual) / DIFFERENCE_STEP
        tangent = to_numpy(self.J @ to_device(self.device, velocity))
        correction = cancel_residual((secant - tangent) / DIFFERENCE_STEP)  # for r_vv/2
        is_reliable = np.linalg.norm(correction) < MAX_CORRECTION_RATIO * np.linalg.norm(velocity)
        return velocity + is_reliable * correction


def minimize_residuals(
    linearize: Callable[[Array], ResidualLinearization], weights: Array, step_count: int
) -> TrainingResult:
    """Minimize a sum of squared residuals by damped Gauss-Newton steps.

    Parameters
    ----------
    linearize : callable
        Maps weights to the residuals there.
    weights : ndarray, shape (weights,)
        The initial weights.
    step_count : int
        The maximum number of trial steps.

    Returns
    -------
    TrainingResult
        With the lowest loss before the first step and after each.
    """
    losses = []
    for iterate in islice(iterate_levenberg_marquardt(linearize, weights), step_count + 1):
        losses.append(iterate.loss)
        if not np.isfinite(iterate.loss):
            return TrainingResult(iterate.weights, losses, "diverged", {})
    reason: StopReason = "budget spent" if len(losses) > step_count else "no further descent"
    return TrainingResult(iterate.weights, losses, reason, {})
