"""Gaussians and stationary states on the line.

A harmonic trap has closed forms: Hermite functions, a normal density or Barenblatt's profile. With
a potential or an interaction the Hamiltonian is diagonalized, and with a drift the Boltzmann
density is integrated from (ln u)_x = velocity / D.

A *level* is an eigenstate of the Hamiltonian, and the *field* is the added potential or drift.
*Hints* are positions near which the trap may have a narrow well.
"""

from dataclasses import replace
from functools import partial
from math import sqrt

import numpy as np

from ermakov.core.arrays import Array, Function
from ermakov.core.errors import InputError
from ermakov.numerics import gauss_legendre
from ermakov.numerics.hermite import compute_support_radius, evaluate_hermite
from ermakov.problems.coefficients.fields import Field
from ermakov.problems.coefficients.integral import RunningIntegral
from ermakov.problems.initial_states import barenblatt, stationary
from ermakov.problems.initial_states.adaptive_sampling import sample_profile
from ermakov.problems.initial_states.base import ProblemParameters, create_unconfined_error
from ermakov.problems.initial_states.named import Gaussian
from ermakov.problems.initial_states.profiles import create_log_probes
from ermakov.problems.initial_states.samples import Samples
from ermakov.problems.initial_states.stationary import NoStationaryStateError, TrapLevels

SUPPORT_PROBE_COUNT = 256  # points across the known support of a closed form; empirical
MAX_LEVEL_ERROR = 1e-2  # largest error estimate of a level that is used as an initial state
MAX_LOG_RANGE = 45.0  # e-foldings below its peak at which a Boltzmann density is truncated


def compute_stationary_state(
    problem: ProblemParameters, trap: dict[str, float], field: Field | None, n: int
) -> tuple[Function, Samples]:
    """Compute a level, or the equilibrium density, with unit norm.

    Parameters
    ----------
    problem : ProblemParameters
        Gives the equation and its constants.
    trap : dict of str to float
        The coefficients just before t = 0.
    field : Field or None
        The potential or the drift just before t = 0.
    n : int
        The index of the level. A density ignores it.

    Returns
    -------
    profile : callable
        The closed form if there is one, and otherwise `samples`.
    samples : Samples

    Raises
    ------
    InputError
        If the trap has no such state.
    """
    g = trap.get("g", 0)
    if g < 0 and not field and trap["omega2"] == 0:
        raise InputError(
            f"a soliton (g={g:g}, omega2=0) is stationary at any position; "
            "pass it as a formula, such as sech(x)"
        )
    for name in ["D"] if field else ["omega2", "gamma", "D"]:
        if name in trap and trap[name] <= 0:
            raise create_unconfined_error(name, f"{name}={trap[name]:g}")
    if not problem.is_complex:
        return _compute_equilibrium_density(problem.exponent, field, **trap)
    if g and n:
        raise InputError(
            f"only a condensate's ground state can be computed; got n={n} with g={g:g}. "
            "Pass n=0, or g=0 for a level without the interaction."
        )
    if field or g:
        samples = _extract_level(compute_trap_levels(problem, trap, field, 0, n + 1), n)
        return samples, samples
    mass = problem.constants["mass"]
    minimum = trap["center"] + trap["force"] / (mass * trap["omega2"])
    length = sqrt(problem.constants["hbar"] / (mass * sqrt(trap["omega2"])))
    return _sample_harmonic_level(n, minimum, length)


def compute_trap_levels(
    problem: ProblemParameters,
    trap: dict[str, float],
    field: Field | None,
    t: float,
    count: int,
    may_stretch: bool = False,
) -> TrapLevels:
    """Compute the lowest levels of a harmonic trap with an added potential or an interaction.

    Parameters
    ----------
    problem : ProblemParameters
        Gives the mass and ħ.
    trap : dict of str to float
        `omega2`, `center`, `force` and optionally `g`.
    field : Field or None
        The added potential.
    t : float
        The time at which `field` is evaluated.
    count, may_stretch
        As for `stationary.find_lowest_levels`, which also lists the errors.

    Returns
    -------
    TrapLevels
    """
    mass = problem.constants["mass"]

    def evaluate_potential(x: Array) -> Array:
        harmonic = mass * trap["omega2"] * (x - trap["center"]) ** 2 / 2 - trap["force"] * x
        return harmonic + (field.evaluate_unchecked(x, t).real if field else 0)

    hints = np.append(field.find_breakpoints(t) if field else [], trap["center"])
    kinetic_factor = problem.constants["hbar"] ** 2 / (2 * mass)
    return stationary.find_lowest_levels(
        evaluate_potential, hints, count, kinetic_factor, trap.get("g", 0), may_stretch
    )


def sample_gaussian(problem: ProblemParameters, gaussian: Gaussian) -> tuple[Function, Samples]:
    """Return the profile and the samples of a `gaussian`, as a state of `problem`."""
    std = sqrt(gaussian.covariance)
    if not problem.is_complex:
        return _sample_normal_density(gaussian.mean, std)
    wavenumber = gaussian.momentum / problem.constants["hbar"]
    return _sample_harmonic_level(0, gaussian.mean, sqrt(2) * std, wavenumber)


def _extract_level(levels: TrapLevels, n: int) -> Samples:
    """Return level `n`. Like a Hermite function, it is positive on the far right."""
    x = levels.x
    if n >= len(levels.errors) or levels.errors[n] > MAX_LEVEL_ERROR:
        raise NoStationaryStateError(
            f"{len(x):,} points do not find level {n}: it is unbound, degenerate or unresolved; "
            "pass a lower n or another initial state"
        )
    psi = levels.states[:, n]
    is_significant = np.abs(psi) > 0.01 * np.abs(psi).max()
    psi = psi * np.sign(psi[is_significant][-1])
    return Samples(x[0], (x[-1] - x[0]) / (len(x) - 1), psi + 0j, levels.errors[n])


def _compute_equilibrium_density(
    exponent: float, drift: Field | None, D: float, gamma: float, center: float
) -> tuple[Function, Samples]:
    if drift:

        def compute_log_slope(x: Array) -> Array:
            restoring_term: Array = gamma * (x - center)
            return (drift.evaluate_unchecked(x, 0).real - restoring_term) / D

        hints = np.append(drift.find_breakpoints(0), center)
        samples = _sample_boltzmann_density(compute_log_slope, hints)
        return samples, samples
    if exponent == 1:
        return _sample_normal_density(center, sqrt(D / gamma))
    rho = (D / gamma) ** (1 / (exponent + 1))  # the width at which the trap balances diffusion
    density = partial(_evaluate_barenblatt, exponent, center, rho)
    radius = rho * barenblatt.compute_half_width(exponent, 1)
    probes = center + radius * np.linspace(-1, 1, SUPPORT_PROBE_COUNT)
    return density, sample_profile(density, is_complex=False, probes=probes)


def _sample_boltzmann_density(log_slope: Function, hints: Array) -> Samples:
    """Return the density u of unit mass with (ln u)_x = `log_slope`, probed also at `hints`."""
    x = np.union1d(create_log_probes(stationary.PROBE_COUNT), hints)
    with np.errstate(all="ignore"):
        slopes = log_slope(gauss_legendre.compute_nodes(x[:-1], x[1:])) @ gauss_legendre.WEIGHTS
        increments = np.nan_to_num(np.diff(x) * slopes)
        middle = np.searchsorted(x, 0)  # sum outward, so huge distant terms absorb no small ones
        left = -np.cumsum(increments[:middle][::-1])[::-1]
        log_values = np.concatenate([left, [0], np.cumsum(increments[middle:])])
    inside = np.flatnonzero(log_values >= log_values.max() - MAX_LOG_RANGE)
    if not len(inside) or inside[0] == 0 or inside[-1] == len(x) - 1:
        raise NoStationaryStateError(
            "Equilibrium() requires a confining trap; the total drift at t=0 does not point "
            "inward at large |x|. Pass a confining drift or gamma, or another initial state."
        )
    low, high = x[[inside[0] - 1, inside[-1] + 1]]
    log_density = RunningIntegral(log_slope, high, low)
    probes = np.linspace(low, high, 4096)
    log_peak = log_density(probes).max()

    def evaluate_unnormalized(x: Array) -> Array:
        values: Array = np.exp(log_density(np.clip(x, low, high)) - log_peak)
        return values * (low <= x) * (x <= high)

    samples = sample_profile(evaluate_unnormalized, is_complex=False, probes=probes)
    return replace(samples, values=samples.values / samples.norm)


def _sample_harmonic_level(
    n: int, center: float, length: float, wavenumber: float = 0
) -> tuple[Function, Samples]:
    psi = partial(_evaluate_level, n, center, length, wavenumber)
    probes = center + length * compute_support_radius(n) * np.linspace(-1, 1, SUPPORT_PROBE_COUNT)
    return psi, sample_profile(psi, is_complex=True, probes=probes)


def _sample_normal_density(mean: float, std: float) -> tuple[Function, Samples]:
    density = partial(_evaluate_normal, mean, std)
    probes = mean + std * np.linspace(-10, 10, SUPPORT_PROBE_COUNT)
    return density, sample_profile(density, is_complex=False, probes=probes)


# The profiles are partial applications of module-level functions, so that they can be pickled.
def _evaluate_barenblatt(exponent: float, center: float, rho: float, x: Array) -> Array:
    return barenblatt.evaluate_steady_state(exponent, 1, (x - center) / rho) / rho


def _evaluate_level(n: int, center: float, length: float, wavenumber: float, x: Array) -> Array:
    y = x - center
    return evaluate_hermite(n, y / length) * np.exp(1j * wavenumber * y) / sqrt(length)


def _evaluate_normal(mean: float, std: float, x: Array) -> Array:
    z: Array = (x - mean) / std
    return np.exp(-(z**2) / 2) / (std * sqrt(2 * np.pi))
