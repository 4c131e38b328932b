"""Linear least squares in square-root form.

A QR factorization of the matrix replaces the normal equations, whose condition number is its
square. This keeps the digits that noiseless data need.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.linalg.lapack import dpstrf, dtpqrt

from ermakov.core.arrays import Array

PIVOT_TOLERANCE = 2e-15  # about ten rounding errors of a matrix with unit diagonal
SINGULAR_VALUE_TOLERANCE = 1e-13  # relative to the largest; smaller ones are rounding error
QR_BLOCK_SIZE = 16  # columns per block in LAPACK's QR; it affects only speed and rounding


class LinearSystem(NamedTuple):
    """The model y = Rc + ε for coefficients c, with standard normal noise ε."""

    R: Array  # (rows, coefficients)
    y: Array  # (rows,)

    @classmethod
    def from_matrix(cls, matrix: Array, target: Array) -> Self:
        """Reduce |`target` − `matrix` @ c|² to a triangular system, up to an additive constant."""
        augmented = np.column_stack([matrix, target])
        triangle = np.asarray(np.linalg.qr(augmented, mode="r"))[: matrix.shape[1]]
        return cls(triangle[:, :-1], triangle[:, -1])


def compute_matrix_root(matrix: Array) -> tuple[Array, Array]:
    """Factor a positive semidefinite matrix by the pivoted Cholesky method.

    Parameters
    ----------
    matrix
        Shape (n, n).

    Returns
    -------
    R : Array
        Shape (rank, n), with RᵀR = `matrix`.
    pivots : Array
        Shape (rank,). The column indices for which `R[:, pivots]` is upper triangular.
    """
    # The offset keeps the product of two scales positive where the diagonal is zero.
    scales = np.sqrt(np.diagonal(matrix)) + np.finfo(float).tiny ** 0.25
    R, order, rank, _ = dpstrf(matrix / np.outer(scales, scales), tol=PIVOT_TOLERANCE)
    return np.triu(R[:rank])[:, np.argsort(order)] * scales, order[:rank] - 1  # `order` is 1-based


def triangularize_system(design: Array, columns: Array) -> Array:
    """Triangularize a least-squares problem whose first unknowns have a standard normal prior.

    Parameters
    ----------
    design
        Shape (rows, k). The columns of the unknowns with that prior.
    columns
        Shape (rows, m). The columns of the other unknowns, and the right-hand sides.

    Returns
    -------
    Array
        Shape (k + m, k + m). The triangular factor T of the QR factorization of
        [[I, 0], [design, columns]]. `T[k:, k:]` is `columns` with the k unknowns integrated out.
    """
    prior_rows = np.diag(np.repeat([1.0, 0.0], [design.shape[1], columns.shape[1]]))
    block_size = min(QR_BLOCK_SIZE, len(prior_rows))
    return dtpqrt(0, block_size, prior_rows, np.hstack([design, columns]))[0]


def marginalize_columns(design: Array, columns: Array) -> Array:
    """Integrate out the standard normal unknowns of `design`; return `columns` as a triangle."""
    count = design.shape[1]
    return triangularize_system(design, columns)[count:, count:]


def compress_factor(factor: Array) -> Array:
    """Return F with FFᵀ = `factor` @ `factor`ᵀ and no more columns than its numerical rank."""
    U, s, _ = np.linalg.svd(factor, full_matrices=False)
    return (U * s)[:, s > SINGULAR_VALUE_TOLERANCE * s[0]]
