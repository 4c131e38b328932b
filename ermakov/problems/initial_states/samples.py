"""A state on the line as a Fourier series through uniformly spaced samples, and its moments.

The *band* is the range of wavenumbers that the grid resolves.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ermakov.core.arrays import Array
from ermakov.numerics.fourier import FourierSum, compute_wavenumbers, resample_periodic
from ermakov.numerics.moments import Moments

# A negative density is rounding error if its magnitude, relative to the peak, is below this.
ROUNDING_TOLERANCE = 1e-13
MAX_SMOOTH_ERROR = 1e-6  # samples with a smaller error have no discontinuity
# ⟨k²⟩ counts as divergent if the outer half of the band holds this fraction of the variance of k.
MAX_SPECTRAL_TAIL_FRACTION = 0.05


@dataclass(frozen=True)
class Samples:
    """The Fourier series through `values` at origin + j·spacing, and zero outside.

    Attributes
    ----------
    origin, spacing : float
        The first position, and the distance between adjacent samples.
    values : ndarray, shape (points,)
        Real for a density, and complex for a wavefunction.
    error : float
        The relative distance from the profile that was sampled.
    tails : ndarray, shape (2, nodes)
        The positions and the weights of a quadrature of u or |ψ|² outside the grid.
    """

    origin: float
    spacing: float
    values: Array
    error: float = 0.0
    tails: Array = field(default_factory=lambda: np.zeros((2, 0)))

    @property
    def length(self) -> float:
        """The period of the series."""
        return self.spacing * len(self.values)

    def compute_offsets(self, point: float) -> Array:
        """Return x − `point` at each sample, without the rounding error of a large x."""
        return (self.origin - point) + self.spacing * np.arange(len(self.values))

    def oversample(self, factor: int) -> tuple[Array, Array]:
        """Return uniform x and the series there, on `factor` times as many points."""
        count = factor * len(self.values)
        x = self.origin + self.length * np.arange(count) / count
        return x, resample_periodic(self.values, count)

    @cached_property
    def k(self) -> Array:
        """The wavenumbers, in the order of `numpy.fft.fft`."""
        return compute_wavenumbers(len(self.values), self.spacing)

    @cached_property
    def _series(self) -> FourierSum:
        return FourierSum(np.fft.fftshift(np.fft.fft(self.values, norm="forward")))

    def __call__(self, x: Array) -> Array:
        """Evaluate the series at `x`, of any shape."""
        fraction = (x - self.origin) / self.length
        is_inside = (fraction >= 0) & (fraction < 1)
        values = np.zeros(np.shape(x), complex)
        values[is_inside] = self._series(-2 * np.pi * fraction[is_inside])
        return values if np.iscomplexobj(self.values) else values.real

    @cached_property
    def position_moments(self) -> tuple[float, float, float]:
        """The norm of u or |ψ|², and the mean and the variance of x. It needs no FFT."""
        middle = self.origin + self.length / 2
        density = np.abs(self.values) ** 2 if np.iscomplexobj(self.values) else self.values
        y = np.append(self.compute_offsets(middle), self.tails[0] - middle)
        weights = np.append(density * self.spacing, self.tails[1])
        norm = weights.sum()
        shift = weights @ y / norm
        return norm, middle + shift, weights @ (y - shift) ** 2 / norm

    @property
    def norm(self) -> float:
        """∫u or ∫|ψ|²."""
        return self.position_moments[0]

    @property
    def variance(self) -> float:
        """The variance of x."""
        return self.position_moments[2]

    @cached_property
    def moments(self) -> Moments:
        """The moments of x, and for a wavefunction of k too, which costs two FFTs."""
        norm, mean, xx = self.position_moments
        if not np.iscomplexobj(self.values):
            return Moments.from_entries(norm, [mean], [[xx]])
        psi = self.values / np.linalg.norm(self.values)
        spectrum = np.fft.fft(psi, norm="ortho")
        k = self.k @ np.abs(spectrum) ** 2
        k_psi = np.fft.ifft((self.k - k) * spectrum, norm="ortho")
        xk = np.vdot(self.compute_offsets(mean) * psi, k_psi).real
        kk = np.vdot(k_psi, k_psi).real
        return Moments.from_entries(norm, [mean, k], [[xx, xk], [xk, kk]])

    @property
    def is_positive(self) -> bool:
        """Whether a density has no negative value beyond its error."""
        return self.values.min() >= -max(self.error, ROUNDING_TOLERANCE) * self.values.max()

    @property
    def has_finite_momentum(self) -> bool:
        """Whether ⟨p²⟩ converges. For a discontinuous wavefunction it grows with the band."""
        if self.error < MAX_SMOOTH_ERROR:
            return True
        distance = np.abs(self.k - self.moments.k)
        terms = np.abs(distance * np.fft.fft(self.values)) ** 2
        return terms[distance > distance.max() / 2].sum() < MAX_SPECTRAL_TAIL_FRACTION * terms.sum()
