"""Dense factorizations for Gauss-Newton steps: LAPACK's for NumPy arrays, torch's for tensors.

The inputs are not checked for non-finite entries. With either library, the Cholesky factorization
of a matrix that is not positive definite raises `numpy.linalg.LinAlgError`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg
from scipy.linalg.blas import dsyrk
lazy import torch

from ermakov.core.arrays import Array, DeviceArray, Tensor
from ermakov.core.backend import cast_array, get_namespace

type LinearSolver[A] = Callable[[A], A]  # maps a right-hand side b to the solution of Ax = b


def compute_gram_matrix[A: (Array, Tensor, DeviceArray)](J: A) -> A:
    """Return JᵀJ for the real matrix `J`. Only its lower triangle is guaranteed to be filled."""
    return dsyrk(1.0, J.T, lower=True) if isinstance(J, np.ndarray) else J.T @ J


def add_identity[A: (Array, Tensor, DeviceArray)](matrix: A, multiple: float | DeviceArray) -> A:
    """Return a copy of the square `matrix` with the scalar `multiple` added to its diagonal."""
    # LAPACK factorizes a matrix in Fortran order without a further copy.
    result: Any = matrix.copy(order="F") if isinstance(matrix, np.ndarray) else matrix.clone()
    diagonal = get_namespace(matrix).arange(len(matrix), device=matrix.device)
    result[diagonal, diagonal] += multiple
    return result


def factorize_cholesky(matrix: DeviceArray, lower: bool = False) -> LinearSolver[DeviceArray]:
    """Factorize a Hermitian positive definite matrix.

    Parameters
    ----------
    matrix : ndarray or Tensor, shape (n, n)
        The matrix to factorize, which may be overwritten.
    lower : bool
        Whether to read the lower triangle or the upper one. The other is ignored.

    Returns
    -------
    callable
        The map v ↦ `matrix`⁻¹v, for v of shape (n,) on the device of `matrix`.

    Raises
    ------
    numpy.linalg.LinAlgError
        If `matrix` is not positive definite.
    """
    if isinstance(matrix, np.ndarray):
        factor = scipy.linalg.cho_factor(matrix, lower, overwrite_a=True, check_finite=False)
        return lambda v: scipy.linalg.cho_solve(factor, v, check_finite=False)
    L = compute_cholesky_factor(matrix if lower else matrix.mH)

    def solve_system(v: DeviceArray) -> DeviceArray:
        forward_solution = solve_triangular_system(L, v[:, None], lower=True)
        return solve_triangular_system(L.mH, forward_solution)[:, 0]

    return solve_system


def compute_cholesky_factor(matrix: Tensor) -> Tensor:
    """Return the lower triangular L with LLᴴ = `matrix`, or raise `numpy.linalg.LinAlgError`."""
    L, minor_order = torch.linalg.cholesky_ex(matrix)
    if minor_order:
        raise np.linalg.LinAlgError(f"leading minor {minor_order} is not positive definite")
    return L


def factorize_qr[A: DeviceArray](matrix: A) -> tuple[A, A]:
    """Return Q and R of the reduced QR factorization of `matrix`, which may be overwritten."""
    if isinstance(matrix, np.ndarray):
        return scipy.linalg.qr(matrix, mode="economic", overwrite_a=True, check_finite=False)
    return torch.linalg.qr(matrix)


def solve_triangular_system[A: DeviceArray](matrix: DeviceArray, rhs: A, lower: bool = False) -> A:
    """Solve `matrix` @ X = `rhs` by substitution.

    Parameters
    ----------
    matrix : ndarray or Tensor, shape (n, n)
        A triangular matrix. It may be real where `rhs` is complex.
    rhs : ndarray or Tensor, shape (n, k)
        The right-hand sides, on the same device.
    lower : bool
        Whether `matrix` is lower triangular or upper triangular.

    Returns
    -------
    ndarray or Tensor, shape (n, k)
    """
    if isinstance(matrix, np.ndarray):
        return scipy.linalg.solve_triangular(matrix, rhs, lower=lower, check_finite=False)
    return torch.linalg.solve_triangular(cast_array(matrix, rhs.dtype), rhs, upper=not lower)
