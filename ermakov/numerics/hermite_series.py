"""Functions on N-dimensional space as Hermite series, and the factorizations that fit their frames.

A series has its own *frame*, the coordinates η = L⁻¹(x − q) for a center q and a width L, so that
few terms represent a function of any position, size and orientation. The *lab* coordinates are x.
`ermakov.numerics.fock` operates on the amplitudes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ermakov.core.arrays import Array
from ermakov.numerics import fock
from ermakov.numerics.hermite import compute_support_radius, tabulate_hermite
from ermakov.numerics.moments import Moments
from ermakov.numerics.points import PointSet, sum_hermite_series

MAX_GAUSSIAN_ETA = 100  # a Gaussian underflows well before this, and a larger η could overflow
RADIUS_SAMPLE_COUNT = 400  # radii at which a series is bounded to find its support; empirical


@dataclass(frozen=True)
class HermiteSeries:
    """A density or a wavefunction, expanded in products hₖ of Hermite functions of η = L⁻¹(x − q).

    Real amplitudes represent the density Σ cₖ hₖ(η) / det L. Complex ones represent the
    wavefunction exp(i(k·(x − q) + ηᵀ·chirp·η/2)) Σ cₖ hₖ(η) / √det L.

    Attributes
    ----------
    amplitudes : ndarray, shape (levels,) * N or ()
        The cₖ. A Gaussian has one amplitude and no axes, so its N is not limited by memory.
    q : ndarray, shape (N,)
        The center.
    L : ndarray, shape (N, N)
        The width, which is lower triangular.
    k : ndarray, shape (N,)
        The mean wavenumber of the envelope.
    chirp : ndarray, shape (N, N)
        The symmetric matrix of the quadratic phase. A density ignores `k` and `chirp`.
    """

    amplitudes: Array
    q: Array
    L: Array
    k: Array
    chirp: Array

    @classmethod
    def from_normal(cls, mean: Array, L: Array) -> HermiteSeries:
        """Return the normal density of unit mass with this `mean` and the covariance `L` Lᵀ."""
        N = len(mean)  # along each of the N axes, ∫h₀ dη = (4π)^(1/4)
        return cls(np.array((4 * np.pi) ** (-N / 4)), mean, L, np.zeros(N), np.zeros((N, N)))

    @property
    def is_complex(self) -> bool:
        """Whether the series is a wavefunction."""
        return np.iscomplexobj(self.amplitudes)

    @property
    def is_gaussian(self) -> bool:
        """Whether the series has only its lowest term."""
        return self.amplitudes.ndim == 0

    @property
    def center(self) -> Array:
        """The origin of the frame: q for a density, and (q, k) for a wavefunction."""
        return np.append(self.q, self.k) if self.is_complex else self.q

    @property
    def to_lab(self) -> Array:
        """The matrix from η to x − q. For a wavefunction it acts on the wavenumbers too."""
        if not self.is_complex:
            return self.L
        dual = np.linalg.inv(self.L).T
        return np.block([[self.L, 0 * dual], [dual @ self.chirp, dual]])

    @cached_property
    def reduced(self) -> Moments:
        """The moments in the frame: of η, and for a wavefunction also of its wavenumber."""
        N = len(self.q)
        if self.is_gaussian and self.is_complex:
            return Moments(abs(self.amplitudes) ** 2, np.zeros(2 * N), np.eye(2 * N) / 2)
        if self.is_gaussian:
            return Moments(self.amplitudes * (4 * np.pi) ** (N / 4), np.zeros(N), np.eye(N))
        if self.is_complex:
            return Moments(*fock.compute_wavefunction_moments(self.amplitudes))
        return Moments(*fock.compute_density_moments(self.amplitudes))

    def __call__(self, x: Array) -> Array:
        """Evaluate the function at the points `x`, of shape (points, N)."""
        if not self.is_gaussian:
            return self.evaluate_on_points(PointSet(x))
        eta = np.linalg.solve(self.L, (x - self.q).T).T
        eta = np.clip(eta, -MAX_GAUSSIAN_ETA, MAX_GAUSSIAN_ETA)
        exponent = self._log_scale - (len(self.q) * np.log(np.pi) / 2 + np.vecdot(eta, eta)) / 2
        if self.is_complex:
            exponent = exponent + 1j * np.vecdot(eta, self.k @ self.L + eta @ self.chirp / 2)
        return self.amplitudes * np.exp(exponent)

    def evaluate_on_points(self, points: PointSet) -> Array:
        """Evaluate a series that is not `is_gaussian` at `points`, with shape (points,)."""
        eta = self._compute_eta(points.axes)
        return points.gather_rows(
            sum_hermite_series(self.amplitudes, eta) * self.compute_envelope(eta)
        )

    def compute_envelope(self, eta: Sequence[Array]) -> float | Array:
        """Return the factor of the sum Σ cₖ hₖ, at N coordinate arrays `eta` that broadcast."""
        if not self.is_complex:
            return np.exp(self._log_scale)
        phase: Array = np.zeros(())
        for j, k in enumerate(self.k @ self.L):
            cross_terms = sum(self.chirp[j, i] * eta[i] for i in range(j))
            phase = phase + eta[j] * (k + cross_terms + self.chirp[j, j] / 2 * eta[j])
        return compute_unit_phasor(phase) * np.exp(self._log_scale)

    def evaluate_marginal(self, points: PointSet, axes: Sequence[int]) -> Array:
        """Evaluate u or |ψ|², integrated over all other axes, for a series that is not Gaussian.

        Parameters
        ----------
        points : PointSet
            Points with a coordinate for each of `axes`.
        axes : sequence of int
            The axes to keep.

        Returns
        -------
        ndarray, shape (points,)
        """
        # In a frame that is triangular with `axes` first, the first few η depend only on those.
        order = [*axes, *(axis for axis in range(len(self.q)) if axis not in axes)]
        L, rotation = factorize_triangular_unitary(self.L[order])
        amplitudes = fock.apply_unitary(self.amplitudes[None], rotation[None])[0]
        if not self.is_complex:
            for _ in order[len(axes) :]:
                amplitudes = amplitudes @ fock.compute_moment_integrals(len(amplitudes))[0]
        eta = replace(self, q=self.q[order], L=L)._compute_eta(points.axes)
        density = sum_hermite_series(amplitudes, eta, squared=self.is_complex)
        return points.gather_rows(density) / L.diagonal()[: len(axes)].prod()

    def compute_support_radius(self, fraction: float) -> float:
        """Return the radius, in η or its wavenumber, past which the sum is below `fraction`·‖c‖."""
        norms = fock.compute_level_norms(self.amplitudes)[: self._level_count]
        radii = np.linspace(0, compute_support_radius(len(norms)), RADIUS_SAMPLE_COUNT)
        bound = norms @ np.abs(tabulate_hermite(radii, len(norms))) / np.linalg.norm(norms)
        return float(radii[np.flatnonzero(bound > fraction)[-1]])

    @property
    def _level_count(self) -> int:
        return 1 if self.is_gaussian else len(self.amplitudes)

    @property
    def _log_scale(self) -> float:
        """The logarithm of 1/det L for a density, or of 1/√det L for a wavefunction."""
        return -np.log(self.L.diagonal()).sum() / (2 if self.is_complex else 1)

    def _compute_eta(self, axes: Sequence[Array]) -> list[Array]:
        """Solve Lη = x − q for the leading `axes` of x; clip η where the series is negligible."""
        eta: list[Array] = []
        max_eta = 2 * compute_support_radius(self._level_count)
        for j, x in enumerate(axes):
            cross_terms = sum(self.L[j, i] * eta[i] for i in range(j))
            eta.append(np.clip((x - self.q[j] - cross_terms) / self.L[j, j], -max_eta, max_eta))
        return eta


def compute_unit_phasor(phase: Array) -> Array:
    """Return exp(i·`phase`) for a real `phase`, faster than the complex exponential does."""
    phasor = np.empty(phase.shape, complex)
    phasor.real = np.cos(phase)
    phasor.imag = np.sin(phase)
    return phasor


def factorize_triangular_unitary(Q: Array) -> tuple[Array, Array]:
    """Factorize Q = LU.

    Parameters
    ----------
    Q : ndarray, shape (..., N, N)
        Real or complex matrices for which QQᴴ is real.

    Returns
    -------
    L : ndarray, shape (..., N, N)
        Real and lower triangular, with a positive diagonal.
    U : ndarray, shape (..., N, N)
        Unitary, and real if `Q` is.
    """
    N = Q.shape[-1]
    is_complex = np.iscomplexobj(Q)
    rows = np.concatenate([Q.real, Q.imag], axis=-1) if is_complex else Q
    orthogonal, upper = np.linalg.qr(rows.mT)
    signs = np.sign(upper.diagonal(axis1=-2, axis2=-1))[..., None]
    U = signs * orthogonal.mT
    return (signs * upper).mT, (U[..., :N] + 1j * U[..., N:] if is_complex else U)


def decompose_williamson(covariance: Array) -> tuple[Array, Array]:
    """Decompose a covariance of (x, k) as Re(Z diag(ν) Zᴴ), in any units and also for equal ν.

    Parameters
    ----------
    covariance : ndarray, shape (..., 2N, 2N)

    Returns
    -------
    nu : ndarray, shape (..., N)
        The symplectic eigenvalues, ascending. They are at least ½ for a quantum state.
    Z : ndarray, shape (..., 2N, N)
        The complex frame [Q; P], with the rows Q for x and P for k.
    """
    N = covariance.shape[-1] // 2
    C = np.linalg.cholesky(covariance)
    overlap = C[..., :N, :].mT @ C[..., N:, :]
    nu, eigenvectors = np.linalg.eigh(-1j * (overlap - overlap.mT))
    squared_scales = 2 / nu[..., None, N:]
    return nu[..., N:], (C @ eigenvectors[..., N:]) * np.sqrt(squared_scales)


def decompose_frame(Z: Array) -> tuple[Array, Array, Array]:
    """Return the width L, the unitary clock U and the chirp of the frame `Z` = [Q; P].

    They satisfy Q = LU and chirp = Re(LᵀPUᴴ). `Z` has shape (..., 2N, N), and each result has
    shape (..., N, N).
    """
    Q, P = np.split(Z, 2, axis=-2)
    L, U = factorize_triangular_unitary(Q)
    chirp = (L.mT @ P @ U.conj().mT).real
    return L, U, (chirp + chirp.mT) / 2
