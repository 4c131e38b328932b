"""The exact solution of the reduced Fokker-Planck equation, by a filter in Fourier space.

    v̂(k, θ) = v̂₀(k e^(−θ)) exp(−(1 − e^(−2θ)) k²/2)

That is, ξ contracts by e^(−θ) and gains Gaussian noise of variance 1 − e^(−2θ). Unlike the kernel
in real space, this form is regular at θ = 0. The density is the inverse transform, by the midpoint
rule in k, with a period that covers its support and a cutoff where its spectrum is negligible.
"""

import numpy as np

from ermakov.core.arrays import Array, iterate_chunks
from ermakov.frames.diffusive import DiffusiveState
from ermakov.numerics.fourier import FourierSum
from ermakov.problems.initial_states.samples import Samples

GAUSSIAN_RADIUS = 8.3  # in standard deviations; exp(−8.3²/2) is at the level of rounding errors
WORKSPACE_SIZE = 2**19  # complex numbers in one table of Fourier coefficients: 8 MiB
PHASOR_WORKSPACE_SIZE = 2**16  # complex numbers in one table of phase factors: 1 MiB
MIN_BANDWIDTH_PRODUCT = 512  # `_group_times` raises a smaller max_k·length to this; empirical


class Relaxation:
    """The density that evolves from the initial `samples`, as a function of the frame's state."""

    def __init__(self, samples: Samples) -> None:
        _, mean, variance = samples.position_moments
        xi = samples.compute_offsets(mean) / np.sqrt(variance)
        self._xi_step = samples.spacing / np.sqrt(variance)
        self._xi_origin = xi[len(xi) // 2]  # the origin of the phases of `_spectrum`
        self._xi_bounds = np.vstack([xi[0], xi[-1] + self._xi_step])
        self._spectrum = FourierSum(samples.values * samples.spacing)
        self._is_positive = samples.is_positive

    def __call__(self, state: DiffusiveState, x: Array) -> Array:
        """Return u with shape (times, points), for the frame's `state` and the positions `x`."""
        q = state.q
        rho = state.rho
        theta = np.maximum(state.theta, 0)
        contraction: Array = np.exp(-theta)
        noise_std: Array = np.sqrt(-np.expm1(-2 * theta))
        margins: Array = np.array([[-GAUSSIAN_RADIUS], [GAUSSIAN_RADIUS]]) * noise_std
        # The lower and upper bounds on x − q, with shape (2, times).
        support: Array = rho * (self._xi_bounds * contraction + margins)
        # The spectrum ends at the samples' Nyquist wavenumber, or where the noise has damped it.
        sample_scale = contraction * self._xi_step / np.pi
        resolution = np.maximum(sample_scale, noise_std / GAUSSIAN_RADIUS)
        max_k: Array = 1 / (rho * resolution)
        u = np.zeros((len(q), len(x)))
        for group in _group_times(q, support[1] - support[0], max_k):
            low = (q[group] + support[0, group]).min()
            high = (q[group] + support[1, group]).max()
            midpoint = (low + high) / 2
            dk = 2 * np.pi / (high - low)
            k: Array = dk * (np.arange(int(max_k[group].max() / dk) + 1) + 0.5)
            inside = np.flatnonzero((low <= x) & (x <= high))
            for chunk in iterate_chunks(len(group), WORKSPACE_SIZE // len(k)):
                rows = group[chunk]
                row, column = np.nonzero(k < max_k[rows, None])
                time_index = rows[row]
                k_xi: Array = k[column] * rho[time_index]
                initial_k: Array = k_xi * contraction[time_index]
                phase: Array = initial_k * self._xi_origin + k[column] * (q[time_index] - midpoint)
                exponent: Array = -((k_xi * noise_std[time_index]) ** 2) / 2 - 1j * phase
                spectra = np.zeros((len(rows), len(k)), complex)
                spectra[row, column] = self._spectrum(initial_k * self._xi_step) * np.exp(exponent)
                indices = rows if len(inside) == len(x) else np.ix_(rows, inside)
                angles = dk * (x[inside] - midpoint)
                u[indices] = _sum_fourier_series(spectra * (dk / np.pi), angles)
        return np.maximum(u, 0, out=u) if self._is_positive else u


def _group_times(q: Array, length: Array, max_k: Array) -> list[Array]:
    """Return the indices of groups of times that are similar enough to share a grid in k.

    The `length` of the support and the number of wavenumbers are binned by powers of 4, and the
    center `q` in units of the binned length.
    """
    length_bin: Array = np.rint(np.log2(length / length[0]) / 2)
    center_bin: Array = np.rint((q - q[0]) / (length[0] * 4**length_bin))
    relative_count = (max_k * length / MIN_BANDWIDTH_PRODUCT).clip(min=1)
    count_bin = np.floor(np.log2(relative_count) / 2)
    bins = np.array([length_bin, center_bin, count_bin])
    order = np.lexsort(bins)
    return np.split(order, np.flatnonzero(np.diff(bins[:, order]).any(axis=0)) + 1)


def _sum_fourier_series(coefficients: Array, angles: Array) -> Array:
    """Return Re Σⱼ cⱼ exp(i(j + ½)·angle), with a row for each row of `coefficients`."""
    count = coefficients.shape[1]
    sums = []
    for chunk in iterate_chunks(len(angles), PHASOR_WORKSPACE_SIZE // count):
        exponents = 0.5j * angles[chunk]
        first_row = np.exp(exponents)
        phasors: Array = np.empty((count, len(first_row)), complex)
        phasors[0] = first_row
        filled = 1
        while filled < count:  # each pass doubles the number of filled rows
            factor = phasors[filled - 1] * phasors[0]
            source = phasors[: min(filled, count - filled)]
            target = phasors[filled : 2 * filled]
            np.multiply(source, factor, out=target)
            filled *= 2
        cos_and_sin = phasors.view(float).reshape(count, -1, 2).transpose(0, 2, 1)
        sums.append(coefficients.conj().view(float) @ cos_and_sin.reshape(2 * count, -1))
    return np.concatenate(sums, axis=1)
