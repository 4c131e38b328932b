"""Estimate the noise of a density from its finite differences, which suppress the signal."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import uniform_filter1d
from scipy.optimize import nnls

from ermakov.core.arrays import Array
from ermakov.core.errors import InputError

MIN_LOG_LIKELIHOOD_GAIN = 12.0  # nats by which noise that grows with the density must fit better
MIN_NOISE_RATIO = 0.05  # relative to the noise at the peak; counts near zero are not normal
MIN_CLIPPING_COUNT = 12  # fewer transitions to or from zero do not indicate clipping


def _compute_differences(x: Array, values: Array, order: int) -> Array:
    """Return divided differences, scaled so that white noise keeps its variance on any grid."""
    windows = sliding_window_view(x, order + 1)
    offsets: Array = windows - windows[:, :1]
    windows = offsets / offsets[:, -1:]
    gaps = windows[:, :, None] - windows[:, None, :] + np.eye(order + 1)
    products = gaps.prod(axis=2)
    underflows = ~(np.abs(products) > 1e-150).all(axis=1)  # as next to an overload value, 9.9e37
    if underflows.any():
        first, last = x[underflows.argmax() + np.array([0, order])]
        raise InputError(f"x is spaced too unevenly from {first:g} to {last:g}; remove outliers")
    weights = 1 / products
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    return (weights * sliding_window_view(values, order + 1)).sum(axis=1)


def estimate_noise(x: Array, values: Array, density: Array, order: int) -> Array:
    """Fit the variance a + bρ + cρ² of additive, counting and gain noise.

    Parameters
    ----------
    x, values
        Ascending positions and the noisy values there, shape (points,).
    density
        A smooth estimate of ρ at `x`. It is ignored if a constant variance fits about as well.
    order
        The order of the finite differences of `values`.

    Returns
    -------
    Array
        The standard deviation at `x`, in the unit of `values`.
    """
    squares = _compute_differences(x, values, order) ** 2
    mean_square = squares.mean()
    if mean_square == 0:
        return np.zeros_like(x)
    squares /= mean_square
    powers = np.vander(np.maximum(density, 0) / density.max(), 3)
    design = sliding_window_view(powers, order + 1, axis=0).mean(axis=-1)
    variance = np.ones_like(squares)
    for _ in range(4):  # iteratively reweighted least squares
        coefficients, _ = nnls(design / variance[:, None], squares / variance)
        min_variance = MIN_NOISE_RATIO**2 * coefficients.sum()
        variance = np.maximum(design @ coefficients, min_variance)
    # Adjacent differences have points in common, which reduces their effective number.
    log_likelihood_gain = np.sum(1 - np.log(variance) - squares / variance) / 2 / np.sqrt(order)
    if log_likelihood_gain < MIN_LOG_LIKELIHOOD_GAIN:
        return np.full_like(x, np.sqrt(mean_square))
    return np.sqrt(mean_square * np.maximum(powers @ coefficients, min_variance))


def correct_clipping(density: Array) -> Array:
    """Restore the mean of the noisy tails of `density` if they were clipped at zero.

    Clipping would bias the fit like a background. Clipped tails are zero at half of the points and
    otherwise continuous, unlike counts or exact zeros.
    """
    is_zero = density == 0
    zero_fraction = uniform_filter1d(is_zero.astype(float), 15)
    tail_values = density[~is_zero & (zero_fraction > 0.3)]  # nonzero values among many zeros
    is_discrete = 2 * len(np.unique(tail_values)) < max(len(tail_values), MIN_CLIPPING_COUNT)
    if density.min() < 0 or is_discrete or np.count_nonzero(np.diff(is_zero)) < MIN_CLIPPING_COUNT:
        return density
    # Half-normal values have the median 0.674σ, and the clipped values had the mean −0.798σ.
    return np.where(is_zero, -np.median(tail_values) * 0.798 / 0.674, density)


def apply_noise_floor(noise: Array, density: Array) -> Array:
    """Bound the user's `noise` of `density` from below, since √counts is zero in an empty bin."""
    noise = np.where(noise > 0, noise, noise[noise > 0].min())
    return np.maximum(noise, MIN_NOISE_RATIO * np.median(noise[density > density.max() / 2]))
