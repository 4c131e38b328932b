"""Sums over sample points: Hermite series in N dimensions, and the trapezoidal rule in one."""

from collections.abc import Sequence
from math import prod

import numpy as np

from ermakov.core.arrays import Array
from ermakov.numerics.hermite import tabulate_hermite

MAX_GRID_SIZE_RATIO = 2  # grid points per requested point up to which a grid is used; empirical
WORKSPACE_SIZE = 2**17  # entries of a table of Hermite functions that fit in the CPU cache
PARTIAL_SUM_RATIO = 8  # the partial sums may have this many times WORKSPACE_SIZE entries; empirical


class PointSet:
    """Points in N dimensions, as N coordinate arrays that broadcast together.

    If the points fill at least half of a tensor-product grid, the arrays span that grid, so that a
    separable function is evaluated once for each distinct coordinate.

    Parameters
    ----------
    x : ndarray, shape (points, N)

    Attributes
    ----------
    lines : tuple of ndarray
        The sorted distinct values of each coordinate.
    is_grid : bool
        Whether `axes` span the tensor product of `lines`.
    axes : tuple of ndarray
        ``np.ix_(*lines)`` on a grid, and otherwise the columns of `x` with shape (points, 1, …, 1).
    """

    def __init__(self, x: Array) -> None:
        N = x.shape[1]
        unique_columns = [np.unique(column, return_inverse=True) for column in x.T]
        self.lines, line_indices = zip(*unique_columns, strict=True)
        grid_shape = tuple(map(len, self.lines))
        self.is_grid = prod(grid_shape) <= MAX_GRID_SIZE_RATIO * len(x)
        if self.is_grid:
            self.axes = np.ix_(*self.lines)
            self._flat_indices = np.asarray(np.ravel_multi_index(line_indices, grid_shape))
        else:
            self.axes = tuple(x.T.reshape(N, -1, *[1] * (N - 1)))
            self._flat_indices = np.arange(len(x))

    def gather_rows(self, values: Array) -> Array:
        """Return an entry for each row of `x`, from `values` with the broadcast shape of `axes`."""
        return values.ravel()[self._flat_indices]


def sum_hermite_series(amplitudes: Array, eta: Sequence[Array], squared: bool = False) -> Array:
    """Evaluate Σ cₖ Πⱼ h_kⱼ(ηⱼ) by contracting one axis of the amplitudes at a time.

    A lower triangular map of a grid gives coordinates of the required form, and each partial sum
    is then reused for a whole row of points.

    Parameters
    ----------
    amplitudes : ndarray, shape (count,) * N
        The cₖ, real or complex.
    eta : sequence of ndarray
        The coordinates ηⱼ. Each has the shape of the last along its first j + 1 axes, and length 1
        along the others. There must be N of them, unless `squared` is true.
    squared : bool
        Whether to return the squared modulus, integrated over the coordinates that `eta` omits.

    Returns
    -------
    ndarray, with the shape of ``eta[-1]``
    """
    batch = np.ascontiguousarray(amplitudes)[None]
    sums = _contract_axes(batch, [coordinate[None] for coordinate in eta], squared)
    return sums.reshape(eta[-1].shape)


def _contract_axes(batch: Array, eta: Sequence[Array], squared: bool) -> Array:
    """Sum the series recursively. `batch` has a tensor of amplitudes for each row of `eta[0]`."""
    if not eta:
        flat = batch.reshape(len(batch), -1)
        return np.vecdot(flat, flat).real if squared else flat[:, 0]
    row_count, column_count = eta[0].shape[:2]
    point_count = row_count * column_count
    level_count = batch.shape[1]
    sums_per_point = batch[0, 0].size
    workspace_size = point_count * max(level_count, sums_per_point // PARTIAL_SUM_RATIO)
    if workspace_size > WORKSPACE_SIZE and point_count > 1:
        # Bisect the rows or, if there is only one, its columns.
        axis = 1 if row_count == 1 else 0
        first_eta, second_eta = zip(*(np.array_split(part, 2, axis) for part in eta), strict=True)
        first_batch, second_batch = (batch, batch) if axis else np.array_split(batch, 2)
        first_sums = _contract_axes(first_batch, first_eta, squared)
        return np.concatenate([first_sums, _contract_axes(second_batch, second_eta, squared)])
    table = tabulate_hermite(eta[0].reshape(row_count, column_count), level_count)
    real_amplitudes = batch.reshape(row_count, level_count, sums_per_point).view(float)
    sums = (table.transpose(1, 2, 0) @ real_amplitudes).view(batch.dtype)
    remaining_eta = [part.reshape(point_count, *part.shape[2:]) for part in eta[1:]]
    return _contract_axes(sums.reshape(point_count, *batch.shape[2:]), remaining_eta, squared)


def compute_trapezoid_weights(x: Array) -> Array:
    """Return the weights wᵢ of the trapezoidal rule ∫f ≈ Σ wᵢ f(xᵢ), for distinct `x` in any order.

    Examples
    --------
    >>> compute_trapezoid_weights(np.array([3.0, 0.0, 1.0]))
    array([1. , 0.5, 1.5])
    """
    order = np.argsort(x)
    spacings = np.diff(x[order])
    weights = np.empty(len(x))
    weights[order] = (np.append(0, spacings) + np.append(spacings, 0)) / 2
    return weights
