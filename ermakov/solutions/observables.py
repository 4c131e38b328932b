"""The observables of a scalar problem, from the moments of its solution and the coefficients.

Work is computed from the change of energy, never by integrating a power. A jump or a short pulse in
a coefficient therefore needs no special treatment.

The *field* is the potential or the drift velocity that is added to the harmonic trap. A name that
ends in `_before` refers to the trap before t = 0, which differs from that at t = 0 after a quench.
"""

from typing import NamedTuple

import numpy as np

from ermakov.core.arrays import Array
from ermakov.numerics.moments import Moments
from ermakov.problems.coefficients.scalar import ConstantCoefficient
from ermakov.problems.equations import Problem, Schrodinger
from ermakov.problems.initial_states.sampled_state import compute_initial_energy

MINIMUM_SEARCH_MARGIN = 6  # standard deviations beyond the mean and the harmonic minimum
MINIMUM_SEARCH_POINT_COUNT = 257  # each pass narrows the interval 128-fold
MINIMUM_SEARCH_PASS_COUNT = 4  # narrows it to 4e-9 of its length, where V is exact to rounding


class Window(NamedTuple):
    """The interval [`low`, `high`] of x that holds a wavefunction, and its largest |k|, `band`."""

    low: float
    high: float
    band: float


class MeasuredState(NamedTuple):
    """What a solver measures on its solution, normalized to unit norm.

    Attributes
    ----------
    moments : Moments
    heat_or_invariant : ndarray, shape (times,)
        For a density, the heat ∫∫U u_t dx dt since t = 0. For a wavefunction, the symplectic
        eigenvalue, which a frame gives more precisely than the moments in the lab do.
    added_energy : float or ndarray, shape (times,)
        The energy beyond that of the harmonic trap.
    """

    moments: Moments
    heat_or_invariant: Array
    added_energy: float | Array = 0.0


def compute_density_observables(
    problem: Problem, t: Array, state: MeasuredState, trap: list[Array]
) -> dict[str, Array]:
    """Compute norm, mean, std and work of a density. The work is the change of ⟨U⟩ less the heat.

    Parameters
    ----------
    problem : Problem
    t : ndarray, shape (times,)
    state : MeasuredState
    trap : list of ndarray
        D, gamma and center at `t`.
    """
    initial = problem.initial
    energy_before = compute_harmonic_energy(initial.moments, **initial.trap) + initial.added_energy
    if _is_trap_constant(problem, t.max()):  # only a quench at t = 0 does work
        constants = problem.schedule.evaluate_by_name(0)
        energy = compute_harmonic_energy(initial.moments, **constants)
        energy += compute_initial_energy(problem.field, constants, problem.initial_samples)
        # The energy is NaN if the potential has no minimum. The work is then taken as 0.
        work = np.full(len(t), 0.0 if np.isnan(energy_before) else energy - energy_before)
    else:
        energy = compute_harmonic_energy(state.moments, *trap) + state.added_energy
        work = energy - energy_before - state.heat_or_invariant
    return _tabulate_moments(state.moments) | {"work": work}


def compute_wave_observables(
    problem: Schrodinger, t: Array, state: MeasuredState, trap: list[Array]
) -> dict[str, Array]:
    """Compute the observables of a wavefunction. The work is the change of its energy.

    Parameters
    ----------
    problem : Schrodinger
    t : ndarray, shape (times,)
    state : MeasuredState
    trap : list of ndarray
        omega2, center and force at `t`.
    """
    moments, invariant, added_energy = state
    initial = problem.initial
    trap_before = [initial.trap[name] for name in ("omega2", "center", "force")]
    energy_before = _compute_internal_energy(problem, initial.moments, trap_before[0])
    energy_before += problem.evaluate_harmonic_potential(initial.moments.x, *trap_before)

    internal_energy = _compute_internal_energy(problem, moments, trap[0])
    energy = internal_energy + problem.evaluate_harmonic_potential(moments.x, *trap) + added_energy

    # The energy above the minimum is summed directly, since a difference would lose its digits.
    omega, minimum_position = compute_trap_minimum(problem, *trap)
    displacement_energy = problem.mass * (omega * (moments.x - minimum_position)) ** 2 / 2
    excitation = internal_energy + displacement_energy + added_energy
    if problem.field:
        excitation -= _find_minimum_shift(problem, t, moments, omega, minimum_position)
    # quanta = (⟨H⟩ − min V)/ħω − ½, with the frequency ω of the harmonic trap.
    return _tabulate_moments(moments) | {
        "work": energy - energy_before - initial.added_energy,
        "energy": energy,
        "invariant": invariant,
        "quanta": excitation / (problem.hbar * omega) - 0.5,
    }


def compute_harmonic_energy(
    moments: Moments, D: float | Array, gamma: float | Array, center: float | Array
) -> Array:
    """Return ⟨`gamma` (x − `center`)²/2⟩ from the `moments` of a density. `D` has no effect."""
    return gamma * (moments.xx + (moments.x - center) ** 2) / 2


def compute_trap_minimum(
    problem: Schrodinger, omega2: float | Array, center: float | Array, force: float | Array
) -> tuple[Array, Array]:
    """Return the frequency ω and the position of the minimum of the harmonic trap of `problem`.

    Both have the shape of `omega2`, `center` and `force`, and are NaN where `omega2` ≤ 0.
    """
    positive_omega2: Array = np.where(omega2 > 0, omega2, np.nan)
    displacement: Array = force / (problem.mass * positive_omega2)
    return np.sqrt(positive_omega2), center + displacement


def _tabulate_moments(moments: Moments) -> dict[str, Array]:
    return {"norm": np.asarray(moments.norm), "mean": moments.x, "std": np.sqrt(moments.xx)}


def _is_trap_constant(problem: Problem, end: float) -> bool:
    """Return whether a problem with a drift has a potential that is constant up to `end`."""
    field = problem.field
    harmonic_part = (problem.coefficients["gamma"], problem.coefficients["center"])
    if field is None or not all(isinstance(term, ConstantCoefficient) for term in harmonic_part):
        return False
    return field.is_static(problem.initial_samples.compute_offsets(0), 0, max(end, problem.T))


def _compute_internal_energy(
    problem: Schrodinger, moments: Moments, omega2: float | Array
) -> Array:
    """Return ⟨H⟩ of the harmonic trap, less its potential at the mean position."""
    kinetic = problem.hbar**2 * (moments.k**2 + moments.kk) / (2 * problem.mass)
    return kinetic + problem.mass * omega2 * moments.xx / 2


def _find_minimum_shift(
    problem: Schrodinger, t: Array, moments: Moments, omega: Array, minimum_position: Array
) -> Array:
    """Return how much the added potential raises the trap's minimum near the state."""
    assert problem.field
    margin = MINIMUM_SEARCH_MARGIN * np.sqrt(np.nan_to_num(moments.xx))
    low = np.fmin(moments.x, minimum_position) - margin
    high = np.fmax(moments.x, minimum_position) + margin
    rows = np.arange(len(t))
    for _ in range(MINIMUM_SEARCH_PASS_COUNT):
        x = np.linspace(low, high, MINIMUM_SEARCH_POINT_COUNT, axis=1)
        harmonic = problem.mass * (omega[:, None] * (x - minimum_position[:, None])) ** 2 / 2
        V = harmonic + problem.field(x, t)
        min_indices = np.clip(V.argmin(axis=1), 1, MINIMUM_SEARCH_POINT_COUNT - 2)
        low = x[rows, min_indices - 1]
        high = x[rows, min_indices + 1]
    return V.min(axis=1)
