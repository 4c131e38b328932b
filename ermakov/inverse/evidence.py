"""Select and average the priors of a linearized fit by their marginal likelihood (evidence).

A *scan* evaluates one prior at each amplitude of its kernel (see `priors`). A difference prior can
also adapt its variance along x, by the fixed-point updates of MacKay, Neural Computation 4, 415
(1992). The *baseline* is the lower bound of these local variances, and is updated with them.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import softmax

from ermakov.core.arrays import Array
from ermakov.inverse.priors import Prior, create_difference_prior, reweight_prior
from ermakov.numerics.bayesian_regression import (
    EvidenceScan,
    MarginalSystem,
    compute_mixture_covariance,
)
from ermakov.numerics.least_squares import LinearSystem, triangularize_system

AMPLITUDES = np.logspace(-3, 6, 37)  # scaled energy, four per decade
EVIDENCE_TEMPERATURE = 2.0  # no prior is exact, so each is weighted by √evidence
LOCAL_WIDTH = 1.5  # s.d., in splines, of the Gaussian window that pools a local variance
LOCAL_PRIOR_DOF = 0.25  # degrees of freedom that shrink a local variance toward the baseline
LOCAL_ITERATION_COUNT = 8  # empirical
LOCAL_PRIOR_COST = 3  # nats subtracted from the log evidence of an adapted prior; empirical
MIN_BASELINE_RATIO = 1e-5  # lower bound on the baseline, relative to its initial value; empirical


class PriorScan(EvidenceScan):
    """The evidence and the posterior for `prior` at each of `AMPLITUDES`.

    Parameters
    ----------
    system, prior
        The likelihood and the prior of the coefficients.
    marginal
        `system` with the trend of `prior` integrated out, if it is already available.
    """

    def __init__(
        self, system: LinearSystem, prior: Prior, marginal: MarginalSystem | None = None
    ) -> None:
        marginal = marginal or MarginalSystem(system, prior.trend)
        super().__init__(marginal, prior.kernel, AMPLITUDES, -prior.cost)
        self.prior = prior

    @property
    def best_penalty(self) -> Array:
        """The matrix P with log prior −|Pc|²/2 at the best amplitude, shape (size, size).

        It exists only if the trend and the kernel together form a basis of the coefficients.
        """
        kernel = AMPLITUDES[self.best_index] * self.kernel
        return np.linalg.inv(np.hstack([self.prior.trend, kernel]))


def scan_priors(
    system: LinearSystem,
    orders: Sequence[int],
    local_orders: Sequence[int],
    other_priors: Sequence[Prior] = (),
) -> list[PriorScan]:
    """Scan several priors, integrating out each distinct trend only once.

    Parameters
    ----------
    system
        The likelihood of the coefficients.
    orders
        The orders of the difference priors with a uniform variance.
    local_orders
        Those of `orders` that are also scanned with a locally adapted variance.
    other_priors
        Further priors. Each has the trend of one of `orders`.

    Returns
    -------
    list of PriorScan
        In the order of the arguments.
    """
    size = system.R.shape[1]
    uniform = {order: PriorScan(system, create_difference_prior(size, order)) for order in orders}
    priors = [_adapt_prior(system, uniform[order]) for order in local_orders] + [*other_priors]
    scans = [PriorScan(system, prior, uniform[prior.trend.shape[1]].system) for prior in priors]
    return [*uniform.values(), *scans]


def _adapt_prior(system: LinearSystem, uniform: PriorScan) -> Prior:
    """Estimate a variance for each difference of the prior of `uniform`, by MacKay's updates."""
    trend = uniform.prior.trend
    term_count = trend.shape[1]
    indices = np.arange(uniform.kernel.shape[1])
    window = np.exp(-(np.subtract.outer(indices, indices) ** 2) / (2 * LOCAL_WIDTH**2))
    design = system.R @ np.hstack([trend, uniform.kernel])
    baseline = AMPLITUDES[uniform.best_index] ** 2
    min_baseline = MIN_BASELINE_RATIO * baseline
    variances: Array = np.full(len(indices), baseline)
    for _ in range(LOCAL_ITERATION_COUNT):
        stds = np.sqrt(np.append(np.ones(term_count), variances))
        T = triangularize_system(design * stds, system.y[:, None])
        # The standardized differences have the posterior covariance root·rootᵀ. Each new variance
        # is the sum of the nearby squared posterior means over their degrees of freedom.
        root = solve_triangular(T[:-1, :-1], np.eye(len(stds)), check_finite=False)[term_count:]
        squares = window @ (variances * (root @ T[:-1, -1]) ** 2)
        dof = window @ np.maximum(1 - (root**2).sum(axis=1), 0)
        variances = (squares + LOCAL_PRIOR_DOF * baseline) / (dof + LOCAL_PRIOR_DOF)
        baseline = max(1 / np.average(1 / variances, weights=dof + 1e-9), min_baseline)
        variances = np.maximum(variances, baseline)
    ratios = variances / baseline
    # The negative log density of the variances under an inverse-gamma prior about the baseline.
    deviation = (np.log(ratios) + 1 / ratios - 1).sum() / window[len(indices) // 2].sum()
    return reweight_prior(uniform.prior, variances, LOCAL_PRIOR_COST + LOCAL_PRIOR_DOF * deviation)


def average_posteriors(scans: Sequence[PriorScan]) -> tuple[Array, Array]:
    """Return the mean and the covariance of the evidence-weighted mixture of all `scans`."""
    log_evidence = np.array([scan.log_evidence for scan in scans])
    prior_weights = softmax(np.logaddexp.reduce(log_evidence, axis=1) / EVIDENCE_TEMPERATURE)
    weights = prior_weights[:, None] * softmax(log_evidence, axis=1)
    mean = weights.ravel() @ np.concatenate([scan.means for scan in scans])
    return mean, compute_mixture_covariance(scans, weights, mean)
