"""Fourier series of periodic functions that are sampled on a uniform grid."""

from math import factorial

import numpy as np

from ermakov.core.arrays import Array

OVERSAMPLING = 4  # grid angles per term of a FourierSum; it keeps each Taylor argument below π/8
TAYLOR_TERM_COUNT = 13  # the first omitted term, (π/8)¹³/13!, is of the size of rounding error
_FACTORIALS = np.array([[factorial(order)] for order in range(TAYLOR_TERM_COUNT)], float)


def compute_wavenumbers(count: int, spacing: float) -> Array:
    """Return the angular wavenumbers of `count` points at the given `spacing`, in FFT order."""
    return 2 * np.pi * np.fft.fftfreq(count, spacing)


def resample_periodic(values: Array, count: int) -> Array:
    """Resample a periodic function by trigonometric interpolation.

    Parameters
    ----------
    values : ndarray, shape (n,)
        Uniform samples of one period, without its right endpoint.
    count : int
        The new number of samples. If it differs from n, the modes at and above the Nyquist
        frequency of the coarser grid are dropped.

    Returns
    -------
    ndarray, shape (count,)
        Real if `values` is real. Complex `values` are returned without a copy if `count` is n.
    """
    if not np.iscomplexobj(values):
        return resample_periodic(values + 0j, count).real.copy()
    if count == len(values):
        return values
    return synthesize_periodic(np.fft.fft(values, norm="forward"), count)


def synthesize_periodic(coefficients: Array, count: int) -> Array:
    """Evaluate a Fourier series on a uniform grid over one period.

    Parameters
    ----------
    coefficients : ndarray, shape (n,)
        The Fourier coefficients, as ``np.fft.fft(values, norm="forward")`` returns them.
    count : int
        The number of points. Only modes j with 2|j| < min(`count`, n) contribute.

    Returns
    -------
    complex ndarray, shape (count,)
    """
    max_mode = (min(count, len(coefficients)) - 1) // 2
    spectrum = np.zeros(count, complex)
    spectrum[: max_mode + 1] = coefficients[: max_mode + 1]
    spectrum[count - max_mode :] = coefficients[len(coefficients) - max_mode :]
    return np.fft.ifft(spectrum, norm="forward")


class FourierSum:
    """The function a ↦ Σⱼ cⱼ exp(−i(j − J)a), with J = n//2, for evaluation at arbitrary angles.

    One FFT for each order gives the Taylor coefficients of the sum on a fine grid of angles. An
    evaluation expands about the nearest grid angle, so its cost does not depend on n.

    Parameters
    ----------
    coefficients : ndarray, shape (n,)
        The cⱼ.
    """

    def __init__(self, coefficients: Array) -> None:
        count = len(coefficients)
        self._grid_size = 1 << (OVERSAMPLING * count - 1).bit_length()  # the next power of 2
        modes = np.arange(count) - count // 2
        phase_steps = 2 * np.pi * modes / self._grid_size
        powers = np.vander(phase_steps, TAYLOR_TERM_COUNT, increasing=True).T
        spectra = np.zeros((TAYLOR_TERM_COUNT, self._grid_size), complex)
        spectra[:, modes] = coefficients * powers / _FACTORIALS
        self._taylor_coefficients = np.fft.fft(spectra, out=spectra)

    def __call__(self, angle: Array) -> Array:
        """Evaluate the sum at each `angle`, in radians, by Horner's rule."""
        position = angle * (self._grid_size / (2 * np.pi))
        nearest = np.rint(position)
        index = nearest.astype(int) % self._grid_size
        offset = -1j * (position - nearest)
        total = self._taylor_coefficients[-1].take(index)
        for coefficient in self._taylor_coefficients[-2::-1]:
            total *= offset
            total += coefficient.take(index)
        return total
