"""Low-rank factorization of a matrix whose rows arrive in blocks.

The method is Gram-Schmidt orthogonalization with pivoting: the row with the largest residual joins
the basis, until every residual is below the tolerance.
"""

from collections.abc import Iterable

import numpy as np

from ermakov.core.arrays import Array
from ermakov.core.errors import InputError

MAX_BASIS_SIZE = 2**25  # entries in all the vectors of one basis, which then takes 256 MiB


def factorize_rows(
    blocks: Iterable[Array], scales: Array, tolerance: float = 1e-14
) -> tuple[Array, Array]:
    """Find a small orthonormal basis that spans the rows of a matrix.

    Parameters
    ----------
    blocks : iterable of ndarray
        Consecutive rows. Each row has as many entries as `scales`.
    scales : ndarray, shape (columns,)
        The scale of each column, by which it is divided.
    tolerance : float
        The largest error of a scaled entry, relative to max(1, the block's largest entry).

    Returns
    -------
    basis : ndarray, shape (rank, columns)
        Orthonormal rows or, for a zero matrix, one row of zeros.
    weights : ndarray, shape (rows, rank)
        The matrix is ``weights @ basis * scales``.

    Raises
    ------
    InputError
        If the basis would have more than `MAX_BASIS_SIZE` entries.
    """
    basis = np.zeros((0, scales.size))
    weights = []
    for block in blocks:
        rows = block.reshape(-1, scales.size) / scales
        residual = rows - rows @ basis.T @ basis
        if np.abs(residual).max() > tolerance:  # a second pass removes the rounding of the first
            residual -= residual @ basis.T @ basis
        allowed = tolerance * max(1, np.abs(rows).max())
        while len(basis) < scales.size and (errors := np.abs(residual).max(axis=1)).max() > allowed:
            vector = residual[errors.argmax()]
            vector = vector - vector @ basis.T @ basis
            vector /= np.linalg.norm(vector)
            basis = np.vstack([basis, vector])
            residual -= np.outer(residual @ vector, vector)
            if basis.size > MAX_BASIS_SIZE:
                raise InputError(
                    f"its entries vary in at least {len(basis):,} independent ways, which is too "
                    "many; remove any noise from the function"
                )
        weights.append(rows @ basis.T)
    rank = max(len(basis), 1)
    # Earlier blocks have zero weight on the basis vectors that were added later.
    weights = [np.pad(block, ((0, 0), (0, rank - block.shape[1]))) for block in weights]
    return np.pad(basis, ((0, rank - len(basis)), (0, 0))), np.concatenate(weights)
