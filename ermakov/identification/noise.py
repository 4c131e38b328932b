"""Estimate the noise of the covariances, expressed in the frames of the fitted trajectory.

A harmonic trap transforms the whole distribution linearly. In frames that move with it, even the
fourth moments of a non-Gaussian state are therefore constant, and one matrix describes the noise at
all times, up to a weight for each time. `shooting` defines frames, defects and components.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ermakov.core.arrays import Array
from ermakov.identification.measurement import CovarianceMeasurement
from ermakov.identification.shooting import ShootingPath

MIN_INITIAL_STD = 3e-3  # even exact data start with this noise, which keeps the first steps short
MAX_STD_REDUCTION = 30  # in one iteration, so that events are found before their ringing is fitted
MIN_STD = 1e-7  # lower bound on a component's standard deviation: the accuracy of the time steps


@dataclass(frozen=True)
class CovarianceNoise:
    """A noise model that factors into a weight for each time and a matrix for the components."""

    weights: Array  # (times,)
    whitening: Array  # (components, components): decorrelates the components of a residual

    @property
    def std(self) -> float:
        """The typical standard deviation of one component."""
        precision = np.mean(self.weights) * np.sum(self.whitening**2) / len(self.whitening)
        return float(precision) ** -0.5

    def whiten_values(self, values: Array) -> Array:
        """Transform `values`, shape (..., times, components), so that the noise is standard."""
        return np.sqrt(self.weights)[:, None] * values @ self.whitening

    def whiten_residuals(self, path: ShootingPath) -> Array:
        """Return the whitened residuals of `path`, shape (times, components)."""
        return self.whiten_values(path.compute_residuals(self.weights))


def compute_min_variance(data: CovarianceMeasurement) -> float:
    """Return the least weighted variance that the sample counts of `data` and `MIN_STD` allow."""
    return max(float(data.sample_counts is not None), MIN_STD**2 * data.weights.mean())


def estimate_initial_noise(data: CovarianceMeasurement, defects: Array) -> CovarianceNoise:
    """Estimate isotropic noise in `data` from `defects`. Each contains the noise of two times."""
    variance = np.mean(data.weights[1:] @ defects**2) / len(defects) / 2
    variance = max(variance, compute_min_variance(data), MIN_INITIAL_STD**2 * data.weights.mean())
    return CovarianceNoise(data.weights, np.eye(defects.shape[1]) / np.sqrt(variance))


def estimate_noise(
    data: CovarianceMeasurement, residuals: Array, degrees_of_freedom: float, previous_std: float
) -> CovarianceNoise:
    """Estimate the noise from the residuals of a fit.

    Parameters
    ----------
    data
        The measurement.
    residuals
        The unwhitened residuals, shape (times, components).
    degrees_of_freedom
        The number of residuals minus the number of parameters that were fitted to them.
    previous_std
        The `std` of the previous estimate, which limits how far this one may decrease.
    """
    # Reduce the weights where the local variance is more than twice its median.
    min_variance = compute_min_variance(data)
    squares = data.weights * np.mean(residuals**2, axis=1) + min_variance / 100
    local_variances = gaussian_filter1d(squares, 1 + 8 / residuals.shape[1])
    weights = data.weights / np.maximum(1, local_variances / (2 * np.median(local_variances)))
    r = residuals * np.sqrt(weights * residuals.size / degrees_of_freedom)[:, None]
    covariance = r.T @ r / len(r)
    variances, directions = np.linalg.eigh(covariance)
    mean = variances.mean()

    # Ledoit-Wolf shrinkage keeps only the anisotropy that sampling error does not explain.
    sampling_error = (np.mean(np.sum(r**2, axis=1) ** 2) - np.sum(covariance**2)) / len(r)
    anisotropy = np.sum((variances - mean) ** 2)
    retained_fraction = 1 - sampling_error / anisotropy if anisotropy > sampling_error else 0
    # A variance may be small only because the fit absorbs its direction, so none is below the mean.
    floor = max(mean, min_variance, weights.mean() * (previous_std / MAX_STD_REDUCTION) ** 2)
    variances = np.maximum(mean + retained_fraction * (variances - mean), floor)
    return CovarianceNoise(weights, directions / np.sqrt(variances))
