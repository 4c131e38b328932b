"""Gaussian priors on the spline coefficients: a weak polynomial trend plus a random process.

The *trend* and the *kernel* are the factors F of their covariances FFᵀ. The amplitude that
multiplies the kernel is left to `evidence`.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from ermakov.core.arrays import Array
from ermakov.inverse.observations import BOX_RADIUS

TREND_STD = 100.0  # prior s.d. of each polynomial of the trend, in scaled energy
CORRELATION_LENGTHS = (0.3, 0.45, 0.7, 1.0, 1.5, 2.2, 3.3)  # in scaled x
MIN_PARABOLA_LENGTH = 0.7  # shortest correlation length that is also tried with a quadratic trend
MAX_LOG_VARIANCE = 7  # |log variance| at the walls of an asymmetric prior's differences; empirical


class Prior(NamedTuple):
    """The distribution of c = trend·u + amplitude·kernel·z, for standard normal u and z."""

    trend: Array  # (size, polynomial terms)
    kernel: Array  # (size, modes)
    cost: float = 0.0  # nats that are subtracted from the log evidence


def _normalize_kernel(kernel: Array) -> Array:
    """Scale `kernel` so that the mean variance of the coefficients is 1."""
    return kernel * np.sqrt(len(kernel)) / np.linalg.norm(kernel)


@cache
def _create_trend(size: int, term_count: int) -> Array:
    polynomials, _ = np.linalg.qr(np.vander(np.linspace(-1, 1, size), term_count))
    return TREND_STD * np.sqrt(size) * polynomials


@cache
def create_difference_prior(size: int, order: int) -> Prior:
    """Create the prior under which `size` coefficients have independent differences of `order`."""
    integration = np.linalg.pinv(np.diff(np.eye(size), order, axis=0))
    return Prior(_create_trend(size, order), _normalize_kernel(integration))


def reweight_prior(prior: Prior, variances: Array, cost: float = 0) -> Prior:
    """Return `prior` with a new `cost`, and these relative `variances` for its differences.

    A locally large variance admits an edge in V.
    """
    return Prior(prior.trend, _normalize_kernel(prior.kernel * np.sqrt(variances)), cost)


@cache
def create_smooth_priors(size: int) -> list[Prior]:
    """Create the squared-exponential and the asymmetric priors on `size` coefficients."""
    x = np.linspace(-BOX_RADIUS, BOX_RADIUS, size)
    squared_distances = np.subtract.outer(x, x) ** 2
    priors = []
    for length in CORRELATION_LENGTHS:
        variances, modes = np.linalg.eigh(np.exp(-squared_distances / (2 * length**2)))
        is_above_rounding = variances > 1e-13 * variances[-1]
        kernel = modes[:, is_above_rounding] * np.sqrt(variances[is_above_rounding])
        priors.append(Prior(_create_trend(size, 1), kernel, cost=2))
        if length >= MIN_PARABOLA_LENGTH:  # the difference priors cover shorter lengths
            priors.append(Prior(_create_trend(size, 3), kernel))
    # Differences that grow toward one side, as they do at the wall of a molecular potential.
    for order in (3, 4):
        for log_variance in (-MAX_LOG_VARIANCE, MAX_LOG_VARIANCE):
            variances = np.exp(np.linspace(-log_variance, log_variance, size - order))
            priors.append(reweight_prior(create_difference_prior(size, order), variances))
    return priors
