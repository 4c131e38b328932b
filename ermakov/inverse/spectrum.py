"""Eigenstates of −ψ″/2 + Vψ between two walls, in a sine discrete variable representation."""

from typing import NamedTuple

import numpy as np

from ermakov.core.arrays import Array


class Spectrum(NamedTuple):
    """The eigenvalues and eigenvectors of a discretized Hamiltonian."""

    energies: Array  # (levels,), ascending
    vectors: Array  # (nodes, levels); each column has unit Euclidean norm


class SineBasis:
    """A grid of `size` uniform nodes between walls at `left` and `right`, with ħ = m = 1.

    V is sampled at the nodes. The kinetic energy is exact for the lowest `size` sine waves.
    """

    def __init__(self, left: float, right: float, size: int) -> None:
        self.left = left
        self.right = right
        n = np.arange(1, size + 1)
        self.nodes = left + (right - left) * n / (size + 1)
        self._wavenumbers = np.pi * n / (right - left)
        self._transform = np.sqrt(2 / (size + 1)) * np.sin(np.pi * np.outer(n, n) / (size + 1))
        self.kinetic = (self._transform * self._wavenumbers**2 / 2) @ self._transform

    def solve(self, potential: Array) -> Spectrum:
        """Diagonalize the Hamiltonian for `potential`, which is V at `nodes`."""
        return Spectrum(*np.linalg.eigh(self.kinetic + np.diag(potential)))

    def build_interpolation_matrix(self, x: Array) -> Array:
        """Return the matrix that maps an eigenvector to its normalized wavefunction at `x`."""
        waves = np.sin(np.outer(np.clip(x, self.left, self.right) - self.left, self._wavenumbers))
        return np.sqrt(2 / (self.right - self.left)) * waves @ self._transform
