"""Products and triangular solves for a batch, in which no run's rounding depends on the others.

A *run* is one training of one network. CUDA tensors go to the Triton kernels in `kernels`. CPU
tensors, which the tests use, are computed one run at a time.
"""

from collections.abc import Callable

import torch
from torch import Tensor

lazy from ermakov.nn import kernels  # Triton is installed only with torch's builds for CUDA


def matmul(A: Tensor, B: Tensor) -> Tensor:
    """Multiply matrices, for each channel and run.

    Parameters
    ----------
    A : Tensor, shape (channels, runs, m, k)
    B : Tensor, shape (channels, runs, k, n) or (runs, k, n)

    Returns
    -------
    Tensor, shape (channels, runs, m, n)
    """
    B = B.expand(len(A), -1, -1, -1)
    if A.is_cuda:
        return kernels.matmul(A, B)
    return _map_runs(torch.matmul, A.swapaxes(0, 1), B.swapaxes(0, 1)).swapaxes(0, 1)


def matvec(matrix: Tensor, v: Tensor, transposed: bool = False) -> Tensor:
    """Multiply a matrix by a vector, for each run.

    Parameters
    ----------
    matrix : Tensor, shape (runs, m, k), or (runs, k, m) if `transposed`
    v : Tensor, shape (runs, k)
    transposed : bool
        Whether to multiply by the transpose of `matrix`.

    Returns
    -------
    Tensor, shape (runs, m)
    """
    if matrix.is_cuda:
        return kernels.matvec(matrix, v, transposed)
    return _map_runs(torch.mv, matrix.mT if transposed else matrix, v)


def solve_upper(symmetric: Tensor, v: Tensor, transposed: bool) -> Tensor:
    """Solve Rx = v for each run, where R is the upper triangle of a symmetric matrix.

    Parameters
    ----------
    symmetric : Tensor, shape (runs, n, n)
        Both triangles must be filled.
    v : Tensor, shape (runs, n)
    transposed : bool
        Whether to solve Rᵀx = v instead.

    Returns
    -------
    Tensor, shape (runs, n)
    """
    if v.is_cuda:
        return kernels.solve_upper(symmetric, v, transposed)

    def solve_run(matrix: Tensor, rhs: Tensor) -> Tensor:
        return torch.linalg.solve_triangular(matrix, rhs[:, None], upper=not transposed)[:, 0]

    return _map_runs(solve_run, symmetric, v)


def _map_runs(function: Callable[[Tensor, Tensor], Tensor], A: Tensor, B: Tensor) -> Tensor:
    # BLAS's rounding depends on the alignment of its arguments. Copies are all aligned alike.
    return torch.stack([function(a.clone(), b.clone()) for a, b in zip(A, B, strict=True)])
