"""Conversions and functions of stacks of small symmetric matrices."""

from functools import cache

import numpy as np

from ermakov.core.arrays import Array, Function


@cache
def create_symmetric_basis(size: int) -> Array:
    """Return a matrix for each entry (i, j) of the upper triangle, with 1 at (i, j) and (j, i).

    The result has shape (entries, `size`, `size`). It is cached, so it must not be modified.
    """
    rows, columns = np.triu_indices(size)
    entries = np.arange(len(rows))
    basis = np.zeros((len(rows), size, size))
    basis[entries, rows, columns] = basis[entries, columns, rows] = 1
    return basis


@cache
def _create_orthonormal_basis(size: int) -> Array:
    flat_basis = create_symmetric_basis(size).reshape(-1, size**2)
    return flat_basis / np.linalg.norm(flat_basis, axis=1, keepdims=True)


def expand_triangle(entries: Array, size: int) -> Array:
    """Return symmetric matrices of this `size` with the upper triangles `entries`, (..., k)."""
    return np.tensordot(entries, create_symmetric_basis(size), 1)


def pack_symmetric(matrices: Array) -> Array:
    """Return the symmetric part of `matrices`, shape (..., n, n), as vectors of the same norm."""
    size = matrices.shape[-1]
    return matrices.reshape(*matrices.shape[:-2], size**2) @ _create_orthonormal_basis(size).T


def unpack_symmetric(vectors: Array, size: int) -> Array:
    """Invert `pack_symmetric`: convert `vectors` to matrices of shape (..., `size`, `size`)."""
    return (vectors @ _create_orthonormal_basis(size)).reshape(*vectors.shape[:-1], size, size)


def apply_to_eigenvalues(function: Function, matrices: Array) -> Array:
    """Return `matrices` with `function` applied to their eigenvalues, shape (..., n)."""
    eigenvalues, eigenvectors = np.linalg.eigh(matrices)
    return (eigenvectors * function(eigenvalues)[..., None, :]) @ eigenvectors.mT


def get_diagonals(matrices: Array) -> Array:
    """Return the diagonals of `matrices`, shape (times, n, n), as a view of shape (times, n)."""
    return np.diagonal(matrices, axis1=1, axis2=2)
