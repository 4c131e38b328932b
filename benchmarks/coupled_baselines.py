"""Baseline solvers for harmonic traps in N dimensions with ħ = m = 1, each optimized for speed.

As in `benchmarks.baselines`, a factory returns the call that is timed. The grid solvers return ψ
with one axis for time and one for each dimension.
"""

from collections.abc import Callable
from functools import reduce
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
from scipy.fft import fftn, ifftn
from scipy.integrate import solve_ivp

from benchmarks.baselines import KINETIC_WEIGHTS, POTENTIAL_WEIGHTS, STAGE_COUNT, SolverCall
from ermakov.core.arrays import Array
from ermakov.problems.equations import Problem


class CoupledBaselineProblem(NamedTuple):
    """A constructed problem, and the points at which to evaluate its solution.

    Attributes
    ----------
    problem : Problem
        It supplies the trap and the initial state.
    x : ndarray
        The output positions along each axis.
    t : ndarray
        The output times, uniformly spaced from 0.
    """

    problem: Problem
    x: Array
    t: Array


def create_mesh(x: Array, N: int) -> Array:
    """Return the product grid of `x` along `N` axes, with shape (len(x), ..., len(x), N)."""
    return np.stack(np.meshgrid(*[x] * N, indexing="ij"), axis=-1)


def create_split_step_solver(
    task: CoupledBaselineProblem, points: int, spacing: float, steps: int
) -> SolverCall:
    """Create a fourth-order split-step Fourier solver.

    The potential's phase factor is a product over axes and pairs of axes, which avoids evaluating
    an exponential at every grid point.

    Parameters
    ----------
    task : CoupledBaselineProblem
    points : int
        The number of grid points along each axis.
    spacing : float
        The distance between grid points.
    steps : int
        The number of time steps between output times.
    """
    N = task.problem.dimension
    h = (task.t[1] - task.t[0]) / steps

    def solve_problem() -> Array:
        x, k = _create_periodic_axis(points, spacing)
        axes = np.ix_(*[x] * N)
        states = [task.problem.initial(create_mesh(x, N)) + 0j]
        axis_factors = [np.exp(-0.5j * h * weight * k**2) for weight in KINETIC_WEIGHTS]
        kinetic_factors = [reduce(np.multiply.outer, [factor] * N) for factor in axis_factors]
        weights = h * np.append(np.tile(POTENTIAL_WEIGHTS[:-1], steps), POTENTIAL_WEIGHTS[-1])
        weights[STAGE_COUNT:-1:STAGE_COUNT] *= 2  # merges consecutive potential substeps
        for start, end in pairwise(task.t):
            times = np.minimum(start + h * np.cumsum([0, *np.tile(KINETIC_WEIGHTS, steps)]), end)
            omega2, center, _ = task.problem.schedule(times)
            # A substep's phase is xᵀ·hessian·x/2 − impulse·x + impulse·center/2.
            hessian = weights[:, None, None] * omega2
            impulse = (hessian @ center[..., None])[..., 0]
            diagonal = hessian.diagonal(0, 1, 2)[..., None]
            separable_factors = np.exp(-1j * x * (diagonal * x / 2 - impulse[..., None]))
            separable_factors[:, 0] *= np.exp(-0.5j * np.vecdot(impulse, center))[:, None]
            psi = states[-1].copy()
            for n in range(len(times)):
                psi *= reduce(np.multiply.outer, separable_factors[n])
                for i, j in combinations(range(N), 2):
                    # On a uniform grid, exp(−i·hessian·xᵢ·xⱼ) is a cumulative product along xᵢ.
                    ratios = np.tile(np.exp(-1j * hessian[n, i, j] * spacing * x), (points, 1))
                    ratios[0] = np.exp(-1j * hessian[n, i, j] * x[0] * x)
                    psi *= ratios.cumprod(axis=0).reshape(np.broadcast(axes[i], axes[j]).shape)
                if n + 1 < len(times):
                    factor = kinetic_factors[n % STAGE_COUNT]
                    psi = ifftn(factor * fftn(psi, overwrite_x=True), overwrite_x=True)
            states.append(psi)
        return _interpolate_states(np.array(states), x, k, task.x)

    return solve_problem


def create_collocation_solver(
    task: CoupledBaselineProblem, points: int, spacing: float, tolerance: float
) -> SolverCall:
    """Create a solver that uses Fourier derivatives and SciPy's DOP853.

    Parameters
    ----------
    task : CoupledBaselineProblem
    points : int
        The number of grid points along each axis.
    spacing : float
        The distance between grid points.
    tolerance : float
        The relative tolerance of DOP853.
    """
    N = task.problem.dimension

    def solve_problem() -> Array:
        x, k = _create_periodic_axis(points, spacing)
        axes = np.ix_(*[x] * N)
        kinetic = reduce(np.add.outer, [k**2 / 2] * N)

        def compute_rate(t: float, state: Array) -> Array:
            omega2, center, _ = task.problem.schedule(t)
            psi = state.reshape(kinetic.shape)
            y = [axis - offset for axis, offset in zip(axes, center, strict=True)]
            V = sum(omega2[i, i] / 2 * y[i] ** 2 for i in range(N))
            V = sum((omega2[i, j] * y[i] * y[j] for i, j in combinations(range(N), 2)), V)
            return -1j * (ifftn(kinetic * fftn(psi), overwrite_x=True) + V * psi).ravel()

        initial_state = task.problem.initial(create_mesh(x, N)).ravel() + 0j
        states = _integrate_dop853(compute_rate, initial_state, task.t, tolerance)
        return _interpolate_states(states.reshape(-1, *kinetic.shape), x, k, task.x)

    return solve_problem


def create_covariance_solver(
    omega2: Callable[[float], Array], initial_covariance: Array, t: Array, tolerance: float
) -> SolverCall:
    """Create a solver that propagates a Cholesky factor of the covariance along the classical flow.

    Parameters
    ----------
    omega2 : callable
        Maps a time to Ω², of shape (N, N).
    initial_covariance : ndarray of shape (2N, 2N)
        The covariance of positions and velocities at ``t[0]``.
    t : ndarray
        The output times.
    tolerance : float
        The relative tolerance of DOP853.

    Returns
    -------
    callable
        It returns the covariances, of shape (len(t), 2N, 2N).
    """
    N = len(initial_covariance) // 2

    def compute_rate(time: float, state: Array) -> Array:
        x, v = state.reshape(2, N, -1)
        return np.append(v, -omega2(time) @ x)

    def solve_problem() -> Array:
        initial_factor = np.linalg.cholesky(initial_covariance).ravel()
        states = _integrate_dop853(compute_rate, initial_factor, t, tolerance)
        factors = np.ascontiguousarray(states).reshape(len(t), 2 * N, 2 * N)
        return factors @ factors.mT

    return solve_problem


def _create_periodic_axis(point_count: int, spacing: float) -> tuple[Array, Array]:
    """Return the positions and the wavenumbers of a centered grid."""
    x = spacing * (np.arange(point_count) - point_count // 2)
    return x, 2 * np.pi * np.fft.fftfreq(point_count, spacing)


def _interpolate_states(states: Array, x: Array, k: Array, output_x: Array) -> Array:
    """Interpolate each axis of `states` but the first from `x` to `output_x`, by Fourier series."""
    modes = np.exp(1j * np.outer(output_x - x[0], k))
    interpolation = modes @ np.fft.fft(np.eye(len(x))) / len(x)
    for _ in range(states.ndim - 1):
        states = np.tensordot(states, interpolation, (1, 1))
    return states


def _integrate_dop853(
    compute_rate: Callable[[float, Array], Array], state: Array, t: Array, rtol: float
) -> Array:
    """Return one row for each time in `t`, starting from `state`."""
    return solve_ivp(compute_rate, t[[0, -1]], state, "DOP853", t, rtol=rtol, atol=rtol / 100).y.T
