"""The norm, mean and covariance of a density or a wavefunction, in any dimension."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from ermakov.core.arrays import Array


class Moments(NamedTuple):
    """The moments up to second order, of one state or of a state at each of several times.

    A density in N dimensions has the M = N coordinates x. A wavefunction has the M = 2N coordinates
    (x, k), where k = p/ħ is the wavenumber. The properties assume that N = 1.

    Attributes
    ----------
    norm : float or ndarray, shape (...)
        ∫u or ∫|ψ|². The other moments are divided by it.
    mean : ndarray, shape (..., M)
    covariance : ndarray, shape (..., M, M)
    """

    norm: float | Array
    mean: Array
    covariance: Array

    @classmethod
    def from_entries(cls, norm: float | Array, mean: list, covariance: list[list]) -> Self:
        """Assemble the entries of `mean` and of the symmetric `covariance`.

        Each entry is a number, or an array of shape (times,).
        """
        return cls(norm, np.array(mean).T, np.array(covariance).T)

    @classmethod
    def from_sequence(cls, sequence: Iterable[Moments]) -> Self:
        """Stack a `sequence` of moments along a new first axis."""
        return cls(*map(np.array, zip(*sequence, strict=True)))

    def apply_affine_map(self, offset: Array, matrix: Array) -> Moments:
        """Return the moments of `offset` + `matrix`·z, where these are the moments of z.

        The arguments have shapes (..., M) and (..., M, M), and broadcast with the moments.
        """
        mean = offset + (matrix @ self.mean[..., None])[..., 0]
        return Moments(self.norm, mean, matrix @ self.covariance @ matrix.mT)

    @property
    def x(self) -> Array:
        """The mean position."""
        return self.mean.T[0]

    @property
    def k(self) -> Array:
        """The mean wavenumber."""
        return self.mean.T[1]

    @property
    def xx(self) -> Array:
        """The variance of the position."""
        return self.covariance.T[0, 0]

    @property
    def xk(self) -> Array:
        """The symmetrized covariance of the position and the wavenumber."""
        return self.covariance.T[0, 1]

    @property
    def kk(self) -> Array:
        """The variance of the wavenumber."""
        return self.covariance.T[1, 1]

    @property
    def symplectic_eigenvalue(self) -> Array:
        """The area of the state in phase space, in units of ħ; ½ for a Gaussian."""
        return np.sqrt(self.xx * self.kk - self.xk**2)
