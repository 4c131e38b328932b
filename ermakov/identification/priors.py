"""Candidate Gaussian priors for the spline coefficients of one entry of Ω².

A prior is represented by a factor F: the coefficients are Fz, with z standard normal. A kernel
describes variation over the whole record, and an event is a step function, a pulse or a periodic
drive. An entry is one distinct element of the matrix Ω².
"""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ermakov.core.arrays import Array
from ermakov.identification.splines import SplineBasis
from ermakov.numerics.least_squares import compute_matrix_root

LENGTH_RATIO = 1.5  # ratio of the correlation lengths of consecutive kernels
MIN_LENGTH_IN_SPLINES = 1.5  # the basis does not resolve a shorter correlation length
MIN_DRIVE_CYCLES = 4  # cycles in the whole record; the kernels describe slower drives
FREQUENCIES_PER_CYCLE = 6  # candidate drives from one whole number of cycles to the next
MIN_RELATIVE_VARIANCE = 1e-4  # shapes with less of the largest variance are omitted from a prior


def create_kernels(splines: SplineBasis) -> list[Array]:
    """Return prior factors of order 1 for the basis `splines`, each of shape (splines, rank).

    They are a random walk, its integral, and squared-exponential processes of decreasing length.
    """
    t = splines.centers
    walk = np.tri(len(t))[:, 1:] * np.sqrt(np.diff(t))
    integral = np.cumsum(walk * np.gradient(t)[:, None], axis=0)
    # The integral is a line plus a part that vanishes at the last time.
    integrated_walk = np.column_stack([t, 4 * (integral - np.outer(t, integral[-1]))])
    kernels = [2 * (factor - factor.mean(axis=0)) for factor in (walk, integrated_walk)]
    length = 1.0
    while length > MIN_LENGTH_IN_SPLINES / splines.size:
        root, _ = compute_matrix_root(_evaluate_gaussians(t, t, length))
        kernels.append(splines.interpolate_values(root.T))
        length /= LENGTH_RATIO
    return kernels


def create_probe_sinusoids(splines: SplineBasis, frequency: float) -> Array:
    """Return the coefficients of unit sinusoids from half to twice `frequency`, (splines, 16).

    `frequency` is first clipped to the range that `splines` can represent.
    """
    frequencies = np.clip(frequency, 2 * np.pi, splines.size) * np.linspace(0.5, 2, 16)
    return _create_sinusoids(splines, frequencies)


def _create_sinusoids(splines: SplineBasis, frequencies: Array) -> Array:
    """Return a column of coefficients for each frequency, in quadrature with its neighbors."""
    phases = np.outer(splines.centers - 0.5, frequencies) + np.arange(len(frequencies)) * np.pi / 2
    return splines.interpolate_values(np.cos(phases))


def _evaluate_gaussians(points: Array, centers: Array, width: float) -> Array:
    return np.exp(-(np.subtract.outer(points, centers) ** 2) / (2 * width**2))


class EventDictionary:
    """Steps and pulses at every position and drives at every frequency, in the basis `splines`.

    Attributes
    ----------
    shapes
        The coefficients of each event at unit height, shape (splines, events). The steps come
        first, then the pulses by width, then the drives.
    steps
        The columns of `shapes` that are steps.
    log_prior
        Shape (events,). Steps, pulses and drives each have a total probability of 1/3.
    """

    def __init__(self, splines: SplineBasis) -> None:
        indices = np.arange(splines.size)
        self.steps = np.greater.outer(indices, indices[:-1]) - 0.5
        pulses = []
        for width in 2 ** np.arange(np.log2(splines.size / 12)):
            pulses.append(_evaluate_gaussians(indices, indices[:: max(1, int(width / 2))], width))
        # The drives have multiples/FREQUENCIES_PER_CYCLE cycles: up to one for every three splines.
        multiples = np.arange(MIN_DRIVE_CYCLES * FREQUENCIES_PER_CYCLE, 2 * splines.size)
        drives = _create_sinusoids(splines, multiples * 2 * np.pi / FREQUENCIES_PER_CYCLE)
        groups = [self.steps, *pulses, drives]
        self.shapes = np.hstack(groups)
        self._group_sizes = [group.shape[1] for group in groups]
        probabilities = np.array([1, *[1 / len(pulses)] * len(pulses), 1]) / 3
        self.log_prior = np.repeat(np.log(probabilities / self._group_sizes), self._group_sizes)

    def create_prior_factor(self, variances: Array) -> Array:
        """Return a prior factor that gives the events these `variances`, shape (events,).

        Each variance is smoothed over the neighboring events, because a real event lies between
        the tabulated positions and has none of the shapes exactly.
        """
        groups = np.split(variances, np.cumsum(self._group_sizes)[:-1])
        smoothed = np.concatenate([gaussian_filter1d(group, 1.0, truncate=3) for group in groups])
        # Add steps at the edges of each pulse, which may be sharper than those of a Gaussian.
        pulses = slice(self._group_sizes[0], -self._group_sizes[-1])
        pulse_slopes: Array = np.diff(self.shapes[:, pulses], axis=0)
        edge_variances = np.abs(pulse_slopes) @ variances[pulses]
        smoothed[: pulses.start] += edge_variances / 4
        is_included = smoothed > MIN_RELATIVE_VARIANCE * smoothed.max()
        return self.shapes[:, is_included] * np.sqrt(smoothed[is_included])
