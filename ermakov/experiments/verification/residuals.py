"""Measures of an exact solution's accuracy that use only the lab-frame equation.

The module imports nothing from `ermakov.frames`, so an error in a frame cannot cancel here.
"""

from collections.abc import Callable

import numpy as np

from ermakov.core.arrays import Array, Function
from ermakov.numerics.fourier import compute_wavenumbers
from ermakov.problems.equations import Problem
from ermakov.solvers.grid.harmonic import HarmonicGridSolution

type SpaceTimeFunction = Callable[[Array, Array], Array]  # (x, t) ↦ shape (len(t), len(x))

RELATIVE_TIME_STEP = 5e-4  # the finite-difference step for u_t, as a fraction of T (empirical)

# The eighth-order central difference for a first derivative.
_STENCIL_OFFSETS = np.arange(-4, 5)
_STENCIL_WEIGHTS = np.array([3, -32, 168, -672, 0, 672, -168, 32, -3]) / 840


def create_periodic_grid(half_width: float, point_count: int) -> Array:
    """Return `point_count` uniform points from −`half_width` up to, but excluding, `half_width`."""
    return np.linspace(-half_width, half_width, point_count, endpoint=False)


def differentiate_periodic(values: Array, x: Array, order: int = 1) -> Array:
    """Differentiate samples on a periodic grid by their Fourier series.

    Parameters
    ----------
    values : ndarray, shape (..., points)
        The samples.
    x : ndarray, shape (points,)
        The uniform grid.
    order : int
        The order of the derivative.

    Returns
    -------
    ndarray, shape (..., points)
        Complex, even if `values` are real.
    """
    ik = 1j * compute_wavenumbers(len(x), (x[-1] - x[0]) / (len(x) - 1))
    return np.fft.ifft(ik**order * np.fft.fft(values))


def estimate_time_derivative(f: Function, t: float, step: float) -> Array:
    """Return df/dt at `t` by finite differences of size `step`; time is the first axis of `f`."""
    return np.tensordot(_STENCIL_WEIGHTS, f(t + step * _STENCIL_OFFSETS), axes=1) / step


def compute_equation_residual(problem: Problem, u: SpaceTimeFunction, x: Array, t: Array) -> float:
    """Return the largest absolute residual of a function in a problem's equation.

    Parameters
    ----------
    problem : Problem
        A problem in one dimension.
    u : callable
        The function. It is also evaluated slightly before and after each time.
    x : ndarray, shape (points,)
        A uniform grid, at whose ends `u` is negligible.
    t : ndarray, shape (times,)
        The times to check.

    Returns
    -------
    float
    """
    max_residuals = []
    for time, values in zip(t, u(x, t), strict=True):
        u_t = estimate_time_derivative(
            lambda times: u(x, times), time, step=RELATIVE_TIME_STEP * problem.T
        )
        operator = problem.create_operator(x, np.full_like(x, time))
        residual = operator.compute_residual(
            values, u_t, differentiate_periodic(values, x), differentiate_periodic(values, x, 2)
        )
        max_residuals.append(np.abs(residual).max())
    return float(np.max(max_residuals))


def compute_grid_distance(problem: Problem, u: SpaceTimeFunction, x: Array, t: Array) -> float:
    """Return the relative L2 distance of a function from the grid solver's solution.

    Parameters
    ----------
    problem : Problem
        A harmonic problem in one dimension, which is solved in the lab frame.
    u : callable
        The function.
    x, t : ndarray
        The points of the L2 norm, and the times to check.

    Returns
    -------
    float
        The maximum over `t`.
    """
    expected = HarmonicGridSolution(problem)(x, t)
    distances = np.linalg.norm(u(x, t) - expected, axis=1)
    return float((distances / np.linalg.norm(expected, axis=1)).max())
