"""Linear least squares for a separable operator whose normal equations are banded.

The unknown matrix C minimizes ‖Σᵢ Sᵢ C Tᵢ − target‖, where the Sᵢ act in space and the Tᵢ in time.
With the columns of C stacked, the normal matrix is Σᵢⱼ (T̄ᵢTⱼᵀ) ⊗ (SᵢᵀSⱼ). Distant rows of the Tᵢ
are orthogonal, so this matrix is block-banded, and the cost of its Cholesky factorization is linear
in the number of those rows. Iterative refinement restores the digits that normal equations lose.
"""

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise, product
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy.linalg import cho_solve_banded, cholesky_banded
lazy import torch

from ermakov.core.arrays import Array, DeviceArray, Tensor, iterate_chunks
from ermakov.core.backend import get_namespace
from ermakov.numerics.dense_linalg import (
    LinearSolver,
    compute_cholesky_factor,
    solve_triangular_system,
)

# Relative increments of the diagonal. The first for which the factorization succeeds is used.
RIDGES = (1e-14, 1e-11, 1e-8, 1e-5)
PASS_COUNT = 3  # the normal equations lose half the digits, and each further pass recovers them
BLOCK_SIZE = 1024  # unknowns that torch factorizes at a time; fewer would leave a GPU idle
IMAGINARY_TOLERANCE = 1e-12  # a smaller relative imaginary part is treated as rounding error


def solve_banded_least_squares[A: (Array, Tensor, DeviceArray)](
    S: Sequence[A], T: Sequence[A], target: A, neighbor_count: int
) -> tuple[A, A]:
    """Find the matrix C that minimizes the Frobenius norm of Σᵢ Sᵢ C Tᵢ − `target`.

    Parameters
    ----------
    S : sequence of ndarray or Tensor, each of shape (points, n)
        The real spatial factors.
    T : sequence of ndarray or Tensor, each of shape (m, times)
        The temporal factors, one for each of `S`, with the dtype of `target`.
    target : ndarray or Tensor, shape (points, times)
        The real or complex matrix to approximate.
    neighbor_count : int
        The half bandwidth: rows of the Tᵢ whose indices differ by more must be orthogonal.

    Returns
    -------
    C : ndarray or Tensor, shape (n, m)
    residual : ndarray or Tensor, shape (points, times)
        Σᵢ Sᵢ C Tᵢ − `target`.

    Raises
    ------
    numpy.linalg.LinAlgError
        If the normal equations are singular even with the largest of `RIDGES`.
    """
    space_grams, time_grams = _compute_gram_matrices(S, T)
    solve_system = _factorize_normal_matrix(space_grams, time_grams, neighbor_count)
    terms = list(zip(S, T, strict=True))
    shape = S[0].shape[1], len(T[0])
    C = get_namespace(target).zeros(shape, dtype=target.dtype, device=target.device)
    residual = -target
    for _ in range(PASS_COUNT):
        gradient: Any = sum(multiply_real_matrix(s.T, residual @ t.conj().T) for s, t in terms)
        # If the normal matrix is real, the real and imaginary parts are two right-hand sides.
        step = solve_system(gradient.T.reshape(-1, 1).view(time_grams.dtype))
        C -= _view_as(step, C.dtype).reshape(shape[::-1]).T
        residual = sum(multiply_real_matrix(s, C @ t) for s, t in terms) - target
    return C, residual


def multiply_real_matrix[A: (Array, Tensor, DeviceArray)](real: A, other: A) -> A:
    """Return `real` @ `other` in real arithmetic, even if the matrix `other` is complex."""
    dtype: Any = other.dtype
    return (real @ _view_as(other, real.dtype)).view(dtype)


def _view_as[A: (Array, Tensor, DeviceArray)](array: A, dtype: Any) -> A:
    """Reinterpret the last axis as `dtype`: a complex entry is a pair of real entries."""
    if isinstance(array, np.ndarray):
        return np.ascontiguousarray(array).view(dtype)
    return array.resolve_conj().contiguous().view(dtype)


def _compute_gram_matrices[A: (Array, Tensor, DeviceArray)](
    S: Sequence[A], T: Sequence[A]
) -> tuple[A, A]:
    """Return the transposes of SᵢᵀSⱼ and of T̄ᵢTⱼᵀ, each stacked over the pairs (i, j)."""
    xp = get_namespace(S[0])
    pairs = list(product(range(len(S)), repeat=2))
    space_grams = xp.stack([S[j].T @ S[i] for i, j in pairs])
    time_grams = xp.stack([T[j] @ T[i].conj().T for i, j in pairs])
    is_real = abs(time_grams - time_grams.real).max() < IMAGINARY_TOLERANCE * abs(time_grams).max()
    return space_grams, time_grams.real if is_real else time_grams


def _factorize_normal_matrix(
    space_grams: DeviceArray, time_grams: DeviceArray, neighbor_count: int
) -> LinearSolver:
    factorize: Any = _factorize_band if isinstance(space_grams, np.ndarray) else _factorize_blocks
    for ridge in RIDGES:
        with suppress(np.linalg.LinAlgError):
            return factorize(space_grams, time_grams, neighbor_count, ridge)
    raise np.linalg.LinAlgError(f"the normal equations are singular even with ridge={RIDGES[-1]}")


def _factorize_band(
    space_grams: Array, time_grams: Array, neighbor_count: int, ridge: float
) -> LinearSolver[Array]:
    """Assemble the normal matrix in LAPACK's storage for the lower band, and factorize it."""
    n = space_grams.shape[1]
    m = time_grams.shape[1]
    block_count = neighbor_count + 1
    band = np.empty((m, n, block_count * n), time_grams.dtype)
    # Each row of `strip` is a column of the matrix, from the top of its diagonal block downward.
    # Skewing the strides starts each column at its diagonal entry, as LAPACK requires.
    strip = np.empty((n, block_count + 1, n), time_grams.dtype)
    skewed_strides = strip.strides[0] + strip.itemsize, strip.itemsize
    skewed_strip = as_strided(strip, band.shape[1:], skewed_strides)
    time_grams = np.pad(time_grams, ((0, 0), (0, 0), (0, block_count)))
    for k in range(m):
        overlaps = time_grams[:, k, k : k + block_count + 1]
        np.matmul(overlaps.T, space_grams.swapaxes(0, 1), out=strip)
        band[k] = skewed_strip
    band[..., 0] *= 1 + ridge
    lower_band = band.reshape(m * n, -1).T
    factor = cholesky_banded(lower_band, overwrite_ab=True, lower=True, check_finite=False)
    return lambda rhs: cho_solve_banded((factor, True), rhs, check_finite=False)


def _factorize_blocks(
    space_grams: Tensor, time_grams: Tensor, neighbor_count: int, ridge: float
) -> LinearSolver[Tensor]:
    """Factorize the normal matrix as block-tridiagonal, since torch has no banded solver."""
    space_grams = space_grams.to(time_grams.dtype)
    chunk_size = max(neighbor_count, BLOCK_SIZE // space_grams.shape[1])
    chunks = list(iterate_chunks(time_grams.shape[1], chunk_size))

    def build_block(rows: slice, columns: slice) -> Tensor:
        # p indexes the pairs (i, j), k and l the rows of Tᵢ, and a and b the columns of Sᵢ.
        entries = torch.einsum("pkl,pab->lbka", time_grams[:, columns, rows], space_grams)
        return entries.flatten(2).flatten(0, 1)

    def build_diagonal_block(chunk: slice) -> Tensor:
        block = build_block(chunk, chunk)
        block.diagonal().mul_(1 + ridge)
        return block

    # The factor has the blocks L on its diagonal, and the adjoints of the blocks U below it.
    L = [compute_cholesky_factor(build_diagonal_block(chunks[0]))]
    U = []
    for previous, chunk in pairwise(chunks):
        U.append(solve_triangular_system(L[-1], build_block(previous, chunk), lower=True))
        L.append(compute_cholesky_factor(build_diagonal_block(chunk) - U[-1].mH @ U[-1]))

    def solve_system(rhs: Tensor) -> Tensor:
        x = list(rhs.split(len(L[0])))
        for k in range(len(L)):
            remainder = x[k] - U[k - 1].mH @ x[k - 1] if k > 0 else x[k]
            x[k] = solve_triangular_system(L[k], remainder, lower=True)
        for k in reversed(range(len(L))):
            remainder = x[k] - U[k] @ x[k + 1] if k < len(U) else x[k]
            x[k] = solve_triangular_system(L[k].mH, remainder)
        return torch.cat(x)

    return solve_system
