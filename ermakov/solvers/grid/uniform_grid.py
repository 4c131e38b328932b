"""A uniform periodic grid in N dimensions, Fourier series on it, and the choice of its size.

In a harmonic trap, the ellipsoid that contains the initial state moves and deforms as the moments
do. The grid is the smallest that contains this ellipsoid at all times, in x and in k.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import prod

import numpy as np
from scipy.fft import fftn, ifftn, next_fast_len
from scipy.integrate import solve_ivp

from ermakov.core.arrays import Array, iterate_chunks
from ermakov.core.errors import InputError
from ermakov.numerics.fourier import compute_wavenumbers, resample_periodic
from ermakov.numerics.moments import Moments
from ermakov.numerics.points import PointSet
from ermakov.problems.coefficients.schedule import Schedule
from ermakov.problems.equations import Problem, Schrodinger

MAX_POINT_COUNT = 2**22  # 64 MiB for each array of a wavefunction
MAX_DIMENSION = 4  # five axes would have only 21 points each
CHUNK_VALUE_COUNT = 2**20  # limits the memory of the partial sums at scattered points
ELLIPSOID_RTOL = 1e-6  # the ellipsoids only size the grid, so they need little accuracy
ELLIPSOID_ATOL = 1e-9  # in units of the initial ellipsoid


@dataclass(frozen=True)
class UniformGrid:
    """The Cartesian product of N evenly spaced axes.

    Attributes
    ----------
    axes : tuple of ndarray
        The coordinates along each axis.
    """

    axes: tuple[Array, ...]

    @cached_property
    def x(self) -> tuple[Array, ...]:
        """The coordinates along each axis, shaped to broadcast with values on the grid."""
        return np.ix_(*self.axes)

    @cached_property
    def k(self) -> tuple[Array, ...]:
        """The wavenumbers along each axis, shaped to broadcast with the result of `fftn`."""
        return np.ix_(*(compute_wavenumbers(len(axis), axis[1] - axis[0]) for axis in self.axes))

    @property
    def points(self) -> Array:
        """All points, with shape (n₁, …, n_N, N)."""
        return np.stack(np.broadcast_arrays(*self.x), axis=-1)

    @property
    def cell_volume(self) -> float:
        """The product of the spacings."""
        return prod(axis[1] - axis[0] for axis in self.axes)

    def compute_offsets(self, center: Array) -> list[Array]:
        """Return the components of x − `center`, shaped like `x`."""
        return [x_j - center_j for x_j, center_j in zip(self.x, center, strict=True)]

    def evaluate_modes(self, axis: int, x: Array) -> Array:
        """Return the Fourier modes of `axis`, in a row for each `x`; zero outside the grid."""
        nodes = self.axes[axis]
        is_inside = (nodes[0] <= x) & (x <= nodes[-1])
        angles = np.outer(np.where(is_inside, x - nodes[0], 0), self.k[axis])
        return is_inside[:, None] * np.exp(1j * angles) / len(nodes)


@dataclass(frozen=True)
class SamplesND:
    """The Fourier series through values on a grid, and zero outside the grid.

    Attributes
    ----------
    grid : UniformGrid
    values : ndarray of shape (n₁, …, n_N)
        Real for a density, and complex for a wavefunction.
    error : float
        The accumulated relative L2 error.
    """

    grid: UniformGrid
    values: Array
    error: float = 0.0

    def __call__(self, x: Array) -> Array:
        """Evaluate the series at `x` of shape (points, N). The result has the type of `values`."""
        points = PointSet(x)
        sums = fftn(self.values)
        if points.is_grid:
            for axis, coordinates in enumerate(points.lines):
                modes = self.grid.evaluate_modes(axis, coordinates)
                sums = np.moveaxis(np.tensordot(modes, sums, (1, axis)), 0, axis)
            values = points.gather_rows(sums)
        else:
            chunks = iterate_chunks(len(x), CHUNK_VALUE_COUNT // sums[0].size)
            values = np.concatenate([self._sum_series(sums, x[chunk]) for chunk in chunks])
        return values if np.iscomplexobj(self.values) else values.real

    def _sum_series(self, spectrum: Array, x: Array) -> Array:
        """Sum the series at scattered points, one axis after another."""
        sums = np.tensordot(self.grid.evaluate_modes(0, x[:, 0]), spectrum, 1)
        for axis in range(1, spectrum.ndim):
            sums = np.einsum("pk,pk...->p...", self.grid.evaluate_modes(axis, x[:, axis]), sums)
        return sums

    def compute_marginal(self, axes: Sequence[int]) -> SamplesND:
        """Integrate u or |ψ|² over all axes but `axes`, which the result has in that order."""
        kept_axes = [self.grid.axes[axis] for axis in axes]
        weight = self.grid.cell_volume / UniformGrid(tuple(kept_axes)).cell_volume
        values = np.moveaxis(self.values, axes, range(len(axes)))
        if np.iscomplexobj(values):  # |ψ|² has twice the band of ψ
            for index, nodes in enumerate(kept_axes):
                values = np.apply_along_axis(resample_periodic, index, values, 2 * len(nodes))
                kept_axes[index] = nodes[0] + (nodes[1] - nodes[0]) / 2 * np.arange(2 * len(nodes))
            values = np.abs(values) ** 2
        density = weight * values.sum(axis=tuple(range(len(axes), values.ndim)))
        return SamplesND(UniformGrid(tuple(kept_axes)), density)

    def compute_moments(self) -> Moments:
        """Return the moments of x for a density, and of (x, k) for a wavefunction."""
        grid = self.grid
        if np.isrealobj(self.values):
            total = self.values.sum()
            weights = self.values.ravel() / total
            points = grid.points.reshape(-1, self.values.ndim)
            mean = weights @ points
            offsets = points - mean
            return Moments(total * grid.cell_volume, mean, weights * offsets.T @ offsets)
        norm = np.linalg.norm(self.values)
        psi = self.values / norm
        spectrum = fftn(psi)
        products = [x * psi for x in grid.x] + [ifftn(k * spectrum) for k in grid.k]
        rows = np.reshape(products, (len(products), -1))  # each operator applied to ψ
        mean = (rows @ psi.conj().ravel()).real
        rows -= np.outer(mean, psi)
        return Moments(float(norm**2 * grid.cell_volume), mean, (rows.conj() @ rows.T).real)

    def compute_boundary_fraction(self) -> float:
        """Return the relative norm on the faces of the grid, in x or in k, whichever is larger."""
        fractions = []
        for array in (self.values, np.fft.fftshift(fftn(self.values))):
            face_norms = [np.linalg.norm(array.take([0, -1], axis)) for axis in range(array.ndim)]
            fractions.append(np.linalg.norm(face_norms) / np.linalg.norm(array))
        return float(max(fractions))


def create_enclosing_grid(problem: Problem, schedule: Schedule, tolerance: float) -> UniformGrid:
    """Create a grid that contains the solution of a harmonic problem at all times.

    Parameters
    ----------
    problem : Problem
    schedule : Schedule
        The coefficients of `problem` up to the last time.
    tolerance : float
        The relative norm that may lie outside the grid.

    Raises
    ------
    InputError
        If the grid has more than `MAX_DIMENSION` axes or `MAX_POINT_COUNT` points.
    """
    N = problem.dimension
    series = problem.initial_series
    if N > MAX_DIMENSION:
        raise InputError(
            f"a grid in {N} dimensions does not fit in memory: the limit is {MAX_DIMENSION}; "
            'use method="exact"'
        )
    centers, shapes = _integrate_ellipsoid(problem, schedule, series.center, series.to_lab)
    radius = series.compute_support_radius(tolerance)
    half_widths = radius * np.sqrt(shapes.diagonal(axis1=1, axis2=2))
    low = (centers - half_widths).min(axis=0)
    high = (centers + half_widths).max(axis=0)
    if problem.is_complex:  # the ellipsoid lies in phase space, (x, k)
        max_k = np.maximum(-low[N:], high[N:])
    else:
        precisions = np.linalg.inv(shapes).diagonal(axis1=1, axis2=2)
        max_k = radius * np.sqrt(np.abs(precisions)).max(axis=0)
    # The spacing π/max_k resolves the largest wavenumber along each axis.
    counts = np.ceil((high - low)[:N] * max_k / np.pi) + 2
    if not counts.prod() <= MAX_POINT_COUNT:  # also rejects NaN
        raise InputError(
            f"a grid of {' × '.join(f'{count:,.0f}' for count in counts)} points does not fit in "
            f'memory: the limit is {MAX_POINT_COUNT:,}; use method="exact"'
        )
    fast_counts = [next_fast_len(int(count), real=True) for count in counts]
    return UniformGrid(tuple(np.linspace(low[j], high[j], fast_counts[j]) for j in range(N)))


def _integrate_ellipsoid(
    problem: Problem, schedule: Schedule, initial_center: Array, initial_axes: Array
) -> tuple[Array, Array]:
    """Return the centers z and the shapes Σ along z′ = Az + b and Σ′ = AΣ + ΣAᵀ + 2D.

    The initial shape is `initial_axes` times its transpose, and sets the units of the integration.
    """
    size = len(initial_center)
    units = np.linalg.norm(initial_axes, axis=1)
    shape_units = np.outer(units, units)
    zero = np.zeros((problem.dimension, problem.dimension))

    def compute_rate(t: float, state: Array, start: float, end: float) -> Array:
        z = state[:size] * units
        Sigma = state[size:].reshape(size, size) * shape_units
        trap = schedule(np.clip(t, np.nextafter(start, end), np.nextafter(end, start)))
        if isinstance(problem, Schrodinger):
            omega2, center, force = trap
            kappa = problem.hbar / problem.mass
            A = np.block([[zero, kappa * np.eye(len(zero))], [-omega2 / kappa, zero]])
            b = np.append(zero[0], omega2 @ center / kappa + force / problem.hbar)
            D = np.zeros_like(A)
        else:
            D, gamma, center = trap
            A = -gamma
            b = gamma @ center
        return np.append((A @ z + b) / units, (A @ Sigma + Sigma @ A.T + 2 * D) / shape_units)

    paths = [np.append(initial_center / units, initial_axes @ initial_axes.T / shape_units)[None]]
    for panel in pairwise(schedule.edges):
        result = solve_ivp(
            compute_rate, panel, paths[-1][-1], args=panel, rtol=ELLIPSOID_RTOL, atol=ELLIPSOID_ATOL
        )
        paths.append(result.y.T)
    centers, shapes = np.split(np.concatenate(paths), [size], axis=1)
    return centers * units, shapes.reshape(-1, size, size) * shape_units
