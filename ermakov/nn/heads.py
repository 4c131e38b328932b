"""Heads: the bases bₖ(θ) in time that multiply a network's outputs, F = Σₖ gₖ(ξ) bₖ(θ).

ξ and θ are the position and the time of the reduced equation (see `ermakov.frames`). Each basis
consists of differences of orthogonal functions, so that over the training times a term overlaps
only its neighbors, and at most the first two terms are nonzero at θ = 0. That makes the normal
equations for the network's output layer banded.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import override

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.special import roots_legendre

from ermakov.core.arrays import Array


@dataclass(frozen=True)
class TimeBasis(ABC):
    """A basis of `term_count` functions of θ, which is trained on 0 ≤ θ ≤ `theta_end`."""

    term_count: int
    theta_end: float

    @property
    @abstractmethod
    def neighbor_count(self) -> int:
        """The number of terms on either side that a term overlaps, over the training times."""

    @abstractmethod
    def __call__(self, theta: Array) -> tuple[Array, Array]:
        """Return bₖ and dbₖ/dθ at `theta`, each with shape (terms, len(theta))."""

    @abstractmethod
    def compute_nodes(self) -> tuple[Array, Array]:
        """Return the training times, and their weights in the loss."""


class HarmonicBasis(TimeBasis):
    """The basis for a wavefunction, which changes sign when θ advances by 2π.

    With eₖ = exp(−i(k + ½)θ), it is b₀ = e₀ and bₖ = eₖ − eₖ₋₁.
    """

    @property
    @override
    def neighbor_count(self) -> int:
        # The exponentials are orthogonal only over the full 2π.
        return 1 if self.theta_end == 2 * np.pi else self.term_count - 1

    @override
    def __call__(self, theta: Array) -> tuple[Array, Array]:
        exponents = -1j * (np.arange(self.term_count)[:, None] + 0.5)
        modes = np.exp(exponents * np.remainder(theta, 4 * np.pi))  # each eₖ has the period 4π
        return np.diff(modes, axis=0, prepend=0), np.diff(exponents * modes, axis=0, prepend=0)

    @override
    def compute_nodes(self) -> tuple[Array, Array]:
        count = self.term_count + 4  # the midpoint rule, with a few more nodes than terms
        return self.theta_end * (np.arange(count) + 0.5) / count, np.full(count, 1 / count)


class PolynomialBasis(TimeBasis):
    """Polynomials in θ, which do not extrapolate far beyond the training interval.

    With the Legendre polynomials Pₖ(y) of a variable y that maps that interval to [−1, 1], it is
    bₖ = Pₖ − Pₖ₋₂, whose derivative by y is (2k − 1) Pₖ₋₁.
    """

    @property
    @override
    def neighbor_count(self) -> int:
        return 2

    def map_to_reference(self, theta: Array) -> tuple[Array, Array]:
        """Return y and dy/dθ at `theta`."""
        return 2 * theta / self.theta_end - 1, np.full_like(theta, 2 / self.theta_end)

    def map_from_reference(self, y: Array) -> Array:
        """Return θ at `y`, as the inverse of `map_to_reference`."""
        return self.theta_end * (y + 1) / 2

    @override
    def __call__(self, theta: Array) -> tuple[Array, Array]:
        y, y_theta = self.map_to_reference(theta)
        # The rows of P start with P₋₂ = P₋₁ = 0.
        P = np.vstack([np.zeros((2, len(y))), legvander(y, self.term_count - 1).T])
        k = np.arange(self.term_count)[:, None]
        return P[2:] - P[:-2], (2 * k - 1) * P[1:-1] * y_theta

    @override
    def compute_nodes(self) -> tuple[Array, Array]:
        y, weights = roots_legendre(self.term_count + 2)
        return self.map_from_reference(y), weights / 2


@dataclass(frozen=True)
class RelaxationBasis(PolynomialBasis):
    """The basis for a density: polynomials in w = 1/(1 + pole − s), where s = exp(−θ).

    A narrow initial state changes fastest just after θ = 0. A small `pole` gives that period a
    large part of the range of w.
    """

    pole: float

    @property
    @override
    def neighbor_count(self) -> int:
        return 4  # dy/dθ is quadratic in y, which widens the band of `PolynomialBasis`

    @property
    def _w_endpoints(self) -> tuple[float, float]:
        """The values of w at the start and at the end of the training interval."""
        return 1 / self.pole, 1 / (self.pole - np.expm1(-self.theta_end))

    @override
    def map_to_reference(self, theta: Array) -> tuple[Array, Array]:
        w = 1 / (self.pole - np.expm1(-theta))
        w_start, w_end = self._w_endpoints
        scale = 2 / (w_start - w_end)
        return scale * (w_start - w) - 1, scale * w**2 * np.exp(-theta)

    @override
    def map_from_reference(self, y: Array) -> Array:
        w_start, w_end = self._w_endpoints
        return -np.log1p(self.pole - 1 / (w_start - (w_start - w_end) * (y + 1) / 2))

    @override
    def compute_nodes(self) -> tuple[Array, Array]:
        times, weights = super().compute_nodes()
        return times, weights * self.pole  # most nodes lie within θ ≈ pole
