"""Baseline solvers for one-dimensional harmonic traps, each optimized for speed.

A factory takes a problem and numerical settings, and returns the call that is timed. That call
solves the problem and returns u or ψ with shape (len(t), len(x)). The names of the settings appear
in the stored results.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.integrate import odeint
lazy import pde
lazy import qutip

from ermakov.core.arrays import Array

type SolverCall = Callable[[], Array]

# The symmetric splitting method of order four of Blanes and Moan (2002), for a kinetic term in p².
# A step alternates seven potential substeps with six kinetic ones. The weights are their lengths.
STAGE_COUNT = 6
_OUTER_POTENTIAL = np.array([0.0829844064174052, 0.396309801498368, -0.0390563049223486])
_OUTER_KINETIC = np.array([0.245298957184271, 0.604872665711080])
POTENTIAL_WEIGHTS = np.r_[_OUTER_POTENTIAL, 1 - 2 * _OUTER_POTENTIAL.sum(), _OUTER_POTENTIAL[::-1]]
KINETIC_WEIGHTS = np.r_[_OUTER_KINETIC, [0.5 - _OUTER_KINETIC.sum()] * 2, _OUTER_KINETIC[::-1]]


@dataclass(frozen=True)
class BaselineProblem:
    """A harmonic trap with ħ = m = 1, and the points at which to evaluate the solution.

    Attributes
    ----------
    stiffness : callable
        ω²(t) for a wavefunction, or γ(t) for a density. It accepts scalars and arrays.
    initial_state : callable
        u or ψ at t = 0, as a function of x.
    x, t : ndarray
        The output positions and times. The first time is 0.
    D : callable
        The diffusion coefficient D(t) of a density.
    static_time : float
        The time from which `stiffness` is constant.
    center : callable, optional
        The position of the trap at a time. Only `create_collocation_solver` supports it.
    """

    stiffness: Callable[[Any], Any]
    initial_state: Callable[[Array], Array]
    x: Array
    t: Array
    D: Callable[[Any], Any] = np.ones_like
    static_time: float = np.inf
    center: Callable[[float], float] | None = None


def create_qutip_solver(
    problem: BaselineProblem, levels: int, omega: float, tolerance: float
) -> SolverCall:
    """Create a solver for ψ that uses QuTiP's `sesolve` in a truncated Fock basis.

    Parameters
    ----------
    problem : BaselineProblem
    levels : int
        The number of basis states.
    omega : float
        The angular frequency of the oscillator that defines the basis.
    tolerance : float
        The absolute and relative tolerance of the time integrator.
    """

    def solve_problem() -> Array:
        a = qutip.destroy(levels)
        x_squared = (a + a.dag()) ** 2 / (2 * omega)
        p_squared = -omega * (a - a.dag()) ** 2 / 2
        nodes, spacing = np.linspace(-8, 8, 161, retstep=True)  # to project the initial state
        xi = np.sqrt(omega) * np.append(nodes, problem.x)
        basis = omega**0.25 * _evaluate_hermite_functions(xi, levels)
        initial_state = qutip.Qobj(basis[:, : len(nodes)] @ problem.initial_state(nodes) * spacing)
        options = {
            "method": "vern7",
            "atol": tolerance,
            "rtol": tolerance,
            "nsteps": 10**7,
            "normalize_output": False,
        }
        H = [p_squared / 2, [x_squared / 2, lambda t: problem.stiffness(t)]]
        states = qutip.sesolve(H, initial_state, problem.t, options=options).states
        return np.array([state.full()[:, 0] for state in states]) @ basis[:, len(nodes) :]

    return solve_problem


def create_split_step_solver(
    problem: BaselineProblem, points: int, spacing: float, longest_step: float
) -> SolverCall:
    """Create a fourth-order split-step Fourier solver for ψ.

    Parameters
    ----------
    problem : BaselineProblem
    points : int
        The number of grid points, which must be even.
    spacing : float
        The distance between grid points.
    longest_step : float
        The maximum time step before `problem.static_time`. After it, one step spans each interval
        between output times.
    """

    def solve_problem() -> Array:
        x = spacing * (np.arange(points) - points // 2)
        k = 2 * np.pi * np.fft.fftfreq(points, spacing)
        psi = problem.initial_state(x) + 0j
        left_potential = x[: points // 2 + 1] ** 2 / 2  # the right half is its mirror image
        states = [psi]
        kinetic_cache: dict[float, Array] = {}  # both by step size
        potential_cache: dict[float, Array] = {}
        stop_times = np.union1d(problem.t, min(problem.static_time, problem.t[-1]))
        for start, end in pairwise(stop_times):
            is_static = start >= problem.static_time
            step_count = 1 if is_static else int(np.ceil((end - start) / longest_step))
            h = (end - start) / step_count
            key = round(h, 10)
            if key not in kinetic_cache:
                kinetic_cache[key] = np.exp(-0.5j * h * np.outer(KINETIC_WEIGHTS, k**2))
            if not is_static or key not in potential_cache:
                stage_offsets = np.append(0, np.cumsum(KINETIC_WEIGHTS))
                times = start + h * np.add.outer(np.arange(step_count), stage_offsets)
                strengths = h * POTENTIAL_WEIGHTS * problem.stiffness(times)
                strengths[1:, 0] += strengths[:-1, -1]  # merges consecutive potential substeps
                strengths = np.append(strengths[:, :-1], strengths[-1, -1])
                left_factors = np.exp(-1j * np.outer(strengths, left_potential))
                potential_cache[key] = np.hstack([left_factors, left_factors[:, -2:0:-1]])
            kinetic_factors = kinetic_cache[key]
            potential_factors = potential_cache[key]
            for n, factor in enumerate(potential_factors[:-1]):
                psi = np.fft.ifft(kinetic_factors[n % STAGE_COUNT] * np.fft.fft(factor * psi))
            psi = potential_factors[-1] * psi
            if end in problem.t:
                states.append(psi)
        indices = (problem.x - x[0]) / spacing
        if np.allclose(indices, np.rint(indices)):
            return np.array(states)[:, np.rint(indices).astype(int)]
        return _evaluate_fourier_series(np.fft.fft(states), k, x[0], problem.x)

    return solve_problem


def create_collocation_solver(
    problem: BaselineProblem, points: int, half_width: float, tolerance: float
) -> SolverCall:
    """Create a solver for u that uses Fourier differentiation matrices and LSODA with a Jacobian.

    Parameters
    ----------
    problem : BaselineProblem
    points : int
        The number of grid points.
    half_width : float
        Half the length of the periodic domain.
    tolerance : float
        The absolute and relative tolerance of LSODA.
    """
    center = problem.center

    def solve_problem() -> Array:
        x, spacing = np.linspace(-half_width, half_width, points, endpoint=False, retstep=True)
        k = 2 * np.pi * np.fft.fftfreq(points, spacing)
        fourier_matrix = np.fft.fft(np.eye(points))
        diffusion = np.fft.ifft(-(k**2) * fourier_matrix).real.T
        gradient = np.fft.ifft(1j * k * fourier_matrix).real.T
        drift = gradient * x

        def compute_rate(u: Array, t: float) -> Array:
            flux = drift @ u if center is None else gradient @ ((x - center(t)) * u)
            return problem.D(t) * (diffusion @ u) + problem.stiffness(t) * flux

        def compute_jacobian(_: Array, t: float) -> Array:
            advection = drift if center is None else drift - center(t) * gradient
            return problem.D(t) * diffusion + problem.stiffness(t) * advection

        u0 = problem.initial_state(x)
        u = odeint(
            compute_rate, u0, problem.t, Dfun=compute_jacobian, rtol=tolerance, atol=tolerance
        )
        return _evaluate_fourier_series(np.fft.fft(u), k, x[0], problem.x).real

    return solve_problem


def create_quantum_collocation_solver(
    problem: BaselineProblem, points: int, half_width: float, tolerance: float
) -> SolverCall:
    """Create a solver for ψ that uses a Fourier differentiation matrix and the Adams method.

    The parameters are those of `create_collocation_solver`.
    """

    def solve_problem() -> Array:
        x, spacing = np.linspace(-half_width, half_width, points, endpoint=False, retstep=True)
        k = 2 * np.pi * np.fft.fftfreq(points, spacing)
        kinetic = -0.5j * np.fft.ifft(k**2 * np.fft.fft(np.eye(points))).real
        potential = -0.5j * x**2

        def compute_rate(components: Array, t: float) -> Array:
            psi = components.view(complex)
            return (kinetic @ psi + problem.stiffness(t) * potential * psi).view(float)

        initial = (problem.initial_state(x) + 0j).view(float)
        components = odeint(
            compute_rate, initial, problem.t, rtol=tolerance, atol=tolerance, mxstep=10**5
        )
        return _evaluate_fourier_series(np.fft.fft(components.view(complex)), k, x[0], problem.x)

    return solve_problem


def create_py_pde_solver(
    problem: BaselineProblem, cells: int, half_width: float, tolerance: float
) -> SolverCall:
    """Create a solver for u that uses py-pde's compiled finite differences and banded LSODA.

    The operators are created outside the returned call, so their compilation is not timed.

    Parameters
    ----------
    problem : BaselineProblem
    cells : int
        The number of grid cells.
    half_width : float
        Half the length of the domain, at whose ends u = 0.
    tolerance : float
        The absolute and relative tolerance of LSODA.
    """
    grid = pde.CartesianGrid([(-half_width, half_width)], cells)
    laplace = grid.make_operator("laplace", {"value": 0})
    gradient = grid.make_operator("d_dx", {"value": 0})
    x = grid.axes_coords[0]

    def compute_rate(u: Array, t: float) -> Array:
        return problem.D(t) * laplace(u) + problem.stiffness(t) * gradient(x * u)

    def solve_problem() -> Array:
        u0 = problem.initial_state(x)
        u = odeint(compute_rate, u0, problem.t, ml=1, mu=1, rtol=tolerance, atol=tolerance)
        return np.array([np.interp(problem.x, x, row) for row in u])

    return solve_problem


def _evaluate_hermite_functions(xi: Array, count: int) -> Array:
    h = np.zeros((count + 1, len(xi)))  # the extra row is h[-1] = 0 in the recurrence
    h[0] = np.pi**-0.25 * np.exp(-(xi**2) / 2)
    for n in range(1, count):
        scaled_xi = np.sqrt(2 / n) * xi
        second_weight = np.sqrt(1 - 1 / n)
        h[n] = scaled_xi * h[n - 1] - second_weight * h[n - 2]
    return h[:count]


def _evaluate_fourier_series(coefficients: Array, k: Array, origin: float, x: Array) -> Array:
    return coefficients @ np.exp(1j * np.outer(k, x - origin)) / len(k)
