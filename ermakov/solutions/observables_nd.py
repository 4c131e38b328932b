"""The observables of a problem in matrix form, from the moments and the coefficients.

Every array has a leading axis of times. Matrices have shape (times, N, N), and vectors (times, N).
"""

import numpy as np

from ermakov.core.arrays import Array
from ermakov.numerics.moments import Moments
from ermakov.problems.coefficients.constraints import ASYMMETRY_TOLERANCE
from ermakov.problems.equations import Problem, Schrodinger

ZERO_MODE_TOLERANCE = 1e-14  # an eigenvalue of Ω² below this fraction of the largest counts as 0
MATRIX_AXES = (-2, -1)


def compute_density_observables(
    problem: Problem, moments: Moments, heat: Array, trap: list[Array]
) -> dict[str, Array]:
    """Compute norm, means, stds and work of a density. The work is the change of ⟨U⟩ less the heat.

    Parameters
    ----------
    problem : Problem
    moments : Moments
    heat : ndarray, shape (times,)
        The integral of `compute_heat_rate` since t = 0.
    trap : list of ndarray
        D, gamma and center.
    """
    _, gamma, center = trap
    before = _get_initial_trap(problem)
    energy = _compute_potential_energy(moments, gamma, center)
    energy -= _compute_potential_energy(problem.initial.moments, before["gamma"], before["center"])
    return _tabulate_moments(moments, problem.dimension) | {"work": energy - heat}


def compute_wave_observables(
    problem: Schrodinger, moments: Moments, invariants: Array, trap: list[Array]
) -> dict[str, Array]:
    """Compute the observables of a quantum state. The work is the change of its energy.

    Parameters
    ----------
    problem : Schrodinger
    moments : Moments
    invariants : ndarray, shape (times, N)
        The symplectic eigenvalues of the covariance.
    trap : list of ndarray
        omega2, center and force.
    """
    energy = _compute_wave_energy(problem, moments, *trap)
    before = _get_initial_trap(problem)
    energy_before = _compute_wave_energy(problem, problem.initial.moments, **before)
    quanta = _compute_mode_quanta(problem, moments, *trap)
    return {
        **_tabulate_moments(moments, problem.dimension),
        "work": energy - energy_before,
        "energy": energy,
        "invariant": invariants.sum(axis=1),
        "quanta": quanta.sum(axis=1),
        **_split_columns("invariant", invariants),
        **_split_columns("quanta", quanta),
    }


def compute_heat_rate(moments: Moments, D: Array, gamma: Array, center: Array) -> Array:
    """Return ∫U u_t dx from the `moments`, where U = (x − `center`)ᵀ `gamma` (x − `center`)/2.

    It equals tr(γ (D − γ S)), where S is the second moment about `center` and `D` is the diffusion
    matrix. It is NaN where `gamma` is not symmetric.
    """
    second_moments = _compute_second_moments(moments, center)
    rate = (gamma * (D - gamma @ second_moments)).sum(axis=MATRIX_AXES)
    return rate * mask_nonconservative(gamma)


def mask_nonconservative(gamma: Array) -> Array:
    """Return 1 where `gamma` is symmetric, and NaN where the drift therefore has no potential."""
    asymmetry = np.abs(gamma - gamma.mT).max(axis=MATRIX_AXES)
    largest_entry = np.abs(gamma).max(axis=MATRIX_AXES)
    return np.where(asymmetry <= ASYMMETRY_TOLERANCE * largest_entry, 1, np.nan)


def _get_initial_trap(problem: Problem) -> dict[str, Array]:
    return {name: np.asarray(value) for name, value in problem.initial.trap.items()}


def _split_columns(name: str, table: Array) -> dict[str, Array]:
    """Return the columns of `table` under the keys `name`_1, …, `name`_N."""
    return {f"{name}_{index}": column for index, column in enumerate(table.T, start=1)}


def _tabulate_moments(moments: Moments, N: int) -> dict[str, Array]:
    std = np.sqrt(moments.covariance.diagonal(axis1=1, axis2=2)[:, :N])
    columns = _split_columns("mean", moments.mean[:, :N]) | _split_columns("std", std)
    return {"norm": moments.norm * np.ones(len(std)), **columns}


def _compute_second_moments(
    moments: Moments, origin: float | Array, coordinates: slice = slice(None)
) -> Array:
    """Return ⟨(z − origin)(z − origin)ᵀ⟩, where z holds the selected `coordinates`."""
    offset: Array = moments.mean[..., coordinates] - origin
    outer_product: Array = offset[..., None] * offset[..., None, :]
    return moments.covariance[..., coordinates, coordinates] + outer_product


def _compute_potential_energy(moments: Moments, gamma: Array, center: Array) -> Array:
    energy = (gamma * _compute_second_moments(moments, center)).sum(axis=MATRIX_AXES) / 2
    return energy * mask_nonconservative(gamma)


def _compute_wave_energy(
    problem: Schrodinger, moments: Moments, omega2: Array, center: Array, force: Array
) -> Array:
    """Return ⟨H⟩ = ⟨ħ²k²/2m + m (x − `center`)ᵀ `omega2` (x − `center`)/2 − `force`·x⟩."""
    N = problem.dimension
    kk = _compute_second_moments(moments, 0, slice(N, None))
    xx = _compute_second_moments(moments, center, slice(N))
    kinetic: Array = (problem.hbar / problem.mass) ** 2 * np.trace(kk, axis1=-2, axis2=-1)
    elastic: Array = (omega2 * xx).sum(axis=MATRIX_AXES)
    linear: Array = np.vecdot(force, moments.mean[..., :N])
    return problem.mass * (kinetic + elastic) / 2 - linear


def _compute_mode_quanta(
    problem: Schrodinger, moments: Moments, omega2: Array, center: Array, force: Array
) -> Array:
    """Return ⟨Hⱼ⟩/ħωⱼ − ½ for each normal mode j, or NaN where the mode is not confined."""
    N = problem.dimension
    hbar_over_mass = problem.hbar / problem.mass
    eigenvalues, eigenvectors = np.linalg.eigh(omega2)
    threshold = ZERO_MODE_TOLERANCE * np.abs(eigenvalues).max(axis=1, keepdims=True)
    mode_omega2: Array = np.where(eigenvalues > threshold, eigenvalues, np.nan)
    modes: Array = eigenvectors.mT  # each row is one normal mode

    minimum_offset: Array = np.vecdot(modes, force[:, None]) / (problem.mass * mode_omega2)
    mean_offset: Array = moments.mean[:, :N] - center
    displacement: Array = np.vecdot(modes, mean_offset[:, None]) - minimum_offset
    variance: Array = np.vecdot(modes, modes @ moments.covariance[:, :N, :N])
    kk: Array = np.vecdot(modes, modes @ _compute_second_moments(moments, 0, slice(N, None)))
    twice_energy_per_mass = hbar_over_mass**2 * kk + mode_omega2 * (variance + displacement**2)
    return twice_energy_per_mass / (2 * hbar_over_mass * np.sqrt(mode_omega2)) - 0.5
