"""Bayesian linear regression under Gaussian priors of unknown amplitude.

The model is y = Rc + ε with the prior c = Fu + aKz, where ε, u and z are standard normal. A
*factor* F describes the prior covariance FFᵀ. F has a fixed scale (a trend, for example), and the
factor K, the *kernel*, has the amplitude a.

One QR factorization integrates out u for all kernels. One SVD for each kernel then diagonalizes the
problem, which gives the evidence p(y | a) and the posterior of c at every amplitude.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.linalg import svd

from ermakov.core.arrays import Array
from ermakov.numerics.least_squares import LinearSystem, triangularize_system


class MarginalSystem:
    """A linear system in the kernel part aKz of c, with the fixed part Fu integrated out.

    Parameters
    ----------
    system
        The system for the n coefficients c.
    fixed_factor
        F, shape (n, k).

    Attributes
    ----------
    R, y
        The reduced system, shapes (n + 1, n) and (n + 1,).
    log_determinant
        Half the log determinant of the posterior precision of u given z.
    fixed_directions, coupling, fixed_target
        Shapes (n, k), (k, n) and (k,). Given the kernel part w, the posterior of Fu is that of
        `fixed_directions @ (fixed_target - coupling @ w + e)` for a standard normal e.
    """

    def __init__(self, system: LinearSystem, fixed_factor: Array) -> None:
        k = fixed_factor.shape[1]
        T = triangularize_system(system.R @ fixed_factor, np.column_stack(system))
        self.R = T[k:, k:-1]
        self.y = T[k:, -1]
        self.log_determinant = np.log(np.abs(T.diagonal()[:k])).sum()
        self.fixed_directions = fixed_factor @ np.linalg.inv(T[:k, :k])
        self.coupling = T[:k, k:-1]
        self.fixed_target = T[:k, -1]


class EvidenceScan:
    """The evidence and the posterior for one kernel at each amplitude.

    Parameters
    ----------
    system
        The system for n coefficients, with the fixed part of the prior integrated out.
    kernel
        K, shape (n, m) with m ≤ n.
    amplitudes
        The values of a, shape (amplitudes,).
    log_prior
        The log prior weight of this kernel: a scalar, or one for each amplitude.

    Attributes
    ----------
    log_evidence
        Shape (amplitudes,). It is `log_prior` + log p(y | a), without the term in log 2π.
    """

    def __init__(
        self, system: MarginalSystem, kernel: Array, amplitudes: Array, log_prior: float | Array = 0
    ) -> None:
        self.system = system
        self.kernel = kernel
        self.amplitudes = amplitudes
        design = system.R @ kernel
        try:
            decomposition = np.linalg.svd(design, full_matrices=False)
        except np.linalg.LinAlgError:  # LAPACK's faster driver fails on a few finite matrices
            decomposition = svd(design, full_matrices=False, lapack_driver="gesvd")
        self.U, self.singular_values, self.Vt = decomposition
        self.projections = system.y @ self.U
        self.residual = system.y - self.U @ self.projections  # unexplained at any amplitude
        # The posterior variance of each mode over its prior variance, shape (amplitudes, m).
        self.shrinkage = 1 / (1 + np.outer(amplitudes, self.singular_values) ** 2)
        misfit = self.shrinkage @ self.projections**2 + self.residual @ self.residual
        deviance = misfit - np.log(self.shrinkage).sum(axis=1)
        self.log_evidence = log_prior - deviance / 2 - system.log_determinant

    @property
    def best_index(self) -> int:
        """The index of the amplitude with the largest evidence."""
        return int(self.log_evidence.argmax())

    @cached_property
    def directions(self) -> Array:
        """The directions of c that are independent in the posterior, shape (n, m + k)."""
        fixed_directions = self.system.fixed_directions
        absorbed = fixed_directions @ (self.system.coupling @ self.kernel)
        return np.hstack([(self.kernel - absorbed) @ self.Vt.T, fixed_directions])

    @cached_property
    def variances(self) -> Array:
        """The posterior variances along `directions`, shape (amplitudes, m + k)."""
        fixed_variances = np.ones((len(self.amplitudes), len(self.system.fixed_target)))
        return np.hstack([self.amplitudes[:, None] ** 2 * self.shrinkage, fixed_variances])

    @cached_property
    def means(self) -> Array:
        """The posterior means of c, shape (amplitudes, n)."""
        scores = np.append(self.singular_values * self.projections, self.system.fixed_target)
        return (self.variances * scores) @ self.directions.T


def select_best_scan[Scan: EvidenceScan](scans: Sequence[Scan]) -> Scan:
    """Return the element of `scans` with the largest evidence at any amplitude."""
    return max(scans, key=lambda scan: scan.log_evidence.max())


def compute_mixture_covariance(
    scans: Sequence[EvidenceScan], weights: Array, center: Array
) -> Array:
    """Compute E[(c − center)(c − center)ᵀ] under a mixture of posteriors.

    Parameters
    ----------
    scans
        One scan for each kernel. The mixture has a component for each scan and amplitude.
    weights
        The probabilities of the components, shape (scans, amplitudes).
    center
        The reference point, shape (n,). For the mixture's mean, the result is its covariance.

    Returns
    -------
    Array
        Shape (n, n).
    """
    covariance = np.zeros((len(center), len(center)))
    for scan, scan_weights in zip(scans, weights, strict=True):
        deviations = scan.means - center
        covariance += (scan.directions * (scan_weights @ scan.variances)) @ scan.directions.T
        covariance += (deviations.T * scan_weights) @ deviations
    return covariance
