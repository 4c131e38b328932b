"""Gauss-Newton minimization of χ² plus a penalty whose strength is selected by the evidence.

A *spurious* level is an unmeasured one below the highest measured level: see `spurious`.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from ermakov.core.arrays import Array
from ermakov.inverse.evidence import PriorScan, scan_priors
from ermakov.inverse.forward import ForwardModel, Prediction
from ermakov.inverse.priors import create_difference_prior
from ermakov.inverse.spurious import find_spurious_levels, raise_spurious_levels
from ermakov.numerics.bayesian_regression import select_best_scan
from ermakov.numerics.least_squares import LinearSystem

# Thresholds on the decrease in the penalized χ² that is predicted for a full step.
MIN_DECREASE = 0.5  # a step with a smaller decrease is far inside the 95% band
MAX_CONVERGED_DECREASE = 25.0  # a larger remaining decrease invalidates the band
MIN_COARSE_DECREASE = 50  # a smaller decrease ends `minimize_coarsely`; empirical
MAX_COARSE_STEP_COUNT = 15  # empirical
MAX_FINE_STEP_COUNT = 10  # empirical
STEP_LENGTHS = 0.4 ** np.arange(8)  # backtracking to about a thousandth of a Gauss-Newton step


class Linearization(NamedTuple):
    """The linear model of the residuals about `prediction`."""

    prediction: Prediction
    jacobian: Array
    step_system: LinearSystem  # |residuals − jacobian·δ|² as a function of the step δ

    def build_system(self, inflation: float = 1) -> LinearSystem:
        """Return the system for the coefficients, with the noise variance times `inflation`."""
        R = self.step_system.R / np.sqrt(inflation)
        y = self.step_system.y / np.sqrt(inflation)
        return LinearSystem(R, y + R @ self.prediction.coefficients)


def linearize_misfit(forward: ForwardModel, prediction: Prediction) -> Linearization:
    """Linearize the residuals of `forward` about `prediction`."""
    J = forward.compute_jacobian(prediction)
    return Linearization(prediction, J, LinearSystem.from_matrix(J, prediction.residuals.ravel()))


def take_step(
    forward: ForwardModel, current: Linearization, penalty: Array
) -> tuple[Linearization, float]:
    """Take one Gauss-Newton step on χ² + |penalty·c|² that adds no spurious level.

    Parameters
    ----------
    forward
        The model and the data.
    current
        The linearization at the current coefficients c.
    penalty
        The penalty matrix, shape (size, size).

    Returns
    -------
    Linearization
        At the new coefficients, or `current` itself if no step decreases the objective.
    float
        The decrease that the linear model predicts for a full step.
    """
    prediction = current.prediction
    J = current.jacobian
    R, y = current.step_system

    def compute_objective(point: Prediction) -> float:
        return point.chi_square + np.sum((penalty @ point.coefficients) ** 2)

    def count_spurious_levels(point: Prediction) -> int:
        return len(find_spurious_levels(forward, point.spectrum, point))

    def rank_trial(point: Prediction) -> tuple[int, float]:
        return count_spurious_levels(point), compute_objective(point)

    root, rhs = LinearSystem.from_matrix(
        np.vstack([R, penalty]), np.append(y, -penalty @ prediction.coefficients)
    )
    direction = solve_triangular(root, rhs)
    predicted_decrease = float(rhs @ rhs)
    objective = compute_objective(prediction)
    spurious_count = count_spurious_levels(prediction)
    states = prediction.states
    for length in STEP_LENGTHS if predicted_decrease > MIN_DECREASE else ():
        trial = forward.predict(prediction.coefficients + length * direction, states)
        if len(find_spurious_levels(forward, trial.spectrum, prediction)):
            covariance = cho_solve((root, False), np.eye(len(root)))
            raised = raise_spurious_levels(forward, trial.coefficients, prediction, covariance)
            trial = min(trial, forward.predict(raised, states), key=rank_trial)
        if compute_objective(trial) > objective - 0.5 * length * predicted_decrease:
            # A second-order correction for the part of the misfit that the linear model omits.
            remainder = (trial.residuals - prediction.residuals).ravel() + length * J @ direction
            correction = cho_solve((root, False), J.T @ remainder)
            corrected = forward.predict(trial.coefficients + correction, states)
            trial = min(trial, corrected, key=rank_trial)
        if compute_objective(trial) < objective and count_spurious_levels(trial) <= spurious_count:
            return linearize_misfit(forward, trial), predicted_decrease
    return current, predicted_decrease


def minimize_coarsely(forward: ForwardModel, guess: Prediction) -> Prediction:
    """Move `guess` near a minimum for `forward`. A large misfit counts as noise, to smooth V."""
    current = linearize_misfit(forward, guess)
    prior = create_difference_prior(forward.model.size, 2)
    for _ in range(MAX_COARSE_STEP_COUNT):
        inflation = max(1, current.prediction.chi_square / current.prediction.residuals.size)
        penalty = PriorScan(current.build_system(inflation), prior).best_penalty
        updated, predicted_decrease = take_step(forward, current, np.sqrt(inflation) * penalty)
        if updated is current or predicted_decrease < MIN_COARSE_DECREASE * inflation:
            break
        current = updated
    return updated.prediction


def minimize_misfit(
    forward: ForwardModel, guess: Prediction, inflation: float
) -> tuple[Linearization, bool]:
    """Minimize χ² plus the difference penalty with the largest evidence at `guess`.

    Parameters
    ----------
    forward, guess
        The model with its data, and the first iterate.
    inflation
        The factor on the noise variance.

    Returns
    -------
    Linearization
        At the last iterate.
    bool
        Whether the iteration has converged.
    """
    current = linearize_misfit(forward, forward.predict(guess.coefficients, guess.states))
    scans = scan_priors(current.build_system(inflation), orders=(1, 2, 3), local_orders=(1,))
    penalty = np.sqrt(inflation) * select_best_scan(scans).best_penalty
    for _ in range(MAX_FINE_STEP_COUNT):
        updated, predicted_decrease = take_step(forward, current, penalty)
        if updated is current:
            break
        current = updated
    return current, predicted_decrease < MAX_CONVERGED_DECREASE * inflation
