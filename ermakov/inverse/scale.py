"""Compare the scale of x with that of the energies, without fitting V.

Two or more densities fix their own level spacings, in units of ħ²/(m·length²). If x is a row index,
a time stamp or in other units than `mass` and `hbar`, these differ from the measured spacings.
The *span* is the highest energy minus the lowest.
"""

import numpy as np
from scipy.linalg import block_diag

from ermakov.inverse.evidence import PriorScan
from ermakov.inverse.observations import MIN_Z_SCORE, Observations
from ermakov.inverse.priors import Prior, create_difference_prior
from ermakov.inverse.weak_equation import WeakEquation
from ermakov.numerics.least_squares import LinearSystem

MIN_SPAN_RATIO = 1.2  # the weak form's own bias stays below this on resolved data
BIAS_PER_NOISE = 10.0  # log(ratio) allowed per unit of density noise, which shrinks the span
SPAN_PRIOR_STD = 1e4  # scaled energy: above any span that the splines can resolve


def find_energy_scale_error(equation: WeakEquation, data: Observations) -> float | None:
    """Estimate the factor by which the measured level spacings exceed those of the densities.

    Parameters
    ----------
    equation
        The weak form for `data`.
    data
        The observations.

    Returns
    -------
    float or None
        The ratio of the measured span of the energies to the implied one. None if it is consistent
        with 1, or if the densities do not determine a span.
    """
    measured_span = np.ptp(data.energies)
    if measured_span == 0:
        return None
    # Solve the weak form with the span as a last unknown, and the ratios of the spacings fixed.
    size = equation.matrix.shape[-1]
    span_terms = equation.energy_terms * (data.energies / measured_span)[:, None]
    matrix = np.column_stack([equation.matrix.reshape(-1, size), -span_terms.ravel()])
    target = equation.kinetic_terms.ravel()
    prior = create_difference_prior(size, 2)
    prior = Prior(block_diag(prior.trend, SPAN_PRIOR_STD), np.pad(prior.kernel, ((0, 1), (0, 0))))
    scan = PriorScan(LinearSystem.from_matrix(matrix, target), prior)
    mean = scan.means[scan.best_index]
    variance = scan.directions[-1] ** 2 @ scan.variances[scan.best_index]
    span_std = np.sqrt(variance * max(1, np.mean((matrix @ mean - target) ** 2)))
    implied_span = mean[-1]
    difference_std = np.hypot(span_std, np.sqrt(2) * data.energy_noise.max())
    if abs(measured_span - implied_span) < MIN_Z_SCORE * difference_std:
        return None
    if implied_span < MIN_Z_SCORE * span_std:  # only an upper bound is known
        implied_span = abs(implied_span) + MIN_Z_SCORE * span_std
        if measured_span < implied_span:
            return None
    ratio = float(measured_span / implied_span)
    density_noise = np.median(data.density_noise, axis=1).max()
    tolerance = np.log(MIN_SPAN_RATIO) + BIAS_PER_NOISE * density_noise
    return ratio if abs(np.log(ratio)) > tolerance else None
