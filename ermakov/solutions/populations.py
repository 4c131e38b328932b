"""The projection of a wavefunction on the energy levels of its instantaneous trap.

Each overlap is a sum on a uniform grid that resolves the product of the level and ψ, where the
trapezoidal rule converges exponentially. The *field* is the potential added to the harmonic trap.
"""

from contextlib import suppress

import numpy as np

from ermakov.core.arrays import Array, Function
from ermakov.core.errors import InputError
from ermakov.numerics.fourier import resample_periodic
from ermakov.numerics.hermite import compute_support_radius, iterate_hermite_blocks
from ermakov.problems.coefficients.fields import Field
from ermakov.problems.coefficients.fitted_field import FittedField
from ermakov.problems.equations import Schrodinger
from ermakov.problems.fingerprints import FunctionChangedError
from ermakov.problems.initial_states.equilibrium import compute_trap_levels
from ermakov.problems.initial_states.stationary import USABLE_ERROR, NoStationaryStateError
from ermakov.solutions.observables import Window, compute_trap_minimum

MAX_POINT_COUNT = 2**21  # points in the quadrature grid: 32 MiB for ψ
# The largest probability that a level may have outside the range on which its potential is known.
NEGLIGIBLE_WEIGHT = 1e-12


def compute_level_weights(
    problem: Schrodinger,
    psi: Function,
    window: Window,
    trap: dict[str, float],
    t: float,
    level_count: int,
) -> Array:
    """Compute |⟨n|ψ⟩|² for the lowest levels of the trap at one time, without the interaction g.

    Parameters
    ----------
    problem : Schrodinger
    psi : callable
        Evaluates ψ at that time, on an array of x.
    window : Window
        The positions and wavenumbers that ψ occupies.
    trap : dict
        The coefficients at that time, by name.
    t : float
        That time.
    level_count : int
        The number of levels.

    Returns
    -------
    ndarray, shape (level_count,)
        NaN for a level that is unbound, or that rounding mixes with a neighbor.
    """
    if problem.field:
        return _project_on_anharmonic_levels(problem, psi, window, trap | {"g": 0}, t, level_count)

    omega, center = compute_trap_minimum(problem, trap["omega2"], trap["center"], trap["force"])
    if np.isnan(omega):
        return np.full(level_count, np.nan)
    oscillator_length = float(np.sqrt(problem.hbar / (problem.mass * omega)))
    radius = compute_support_radius(level_count)  # in units of `oscillator_length`
    low = max(window.low, float(center) - radius * oscillator_length)
    high = min(window.high, float(center) + radius * oscillator_length)
    if high <= low:
        return np.zeros(level_count)
    point_count = _count_points(high - low, window.band + radius / oscillator_length)
    x, spacing = np.linspace(low, high, point_count, retstep=True)
    weighted_psi = psi(x) * (spacing / np.sqrt(oscillator_length))
    blocks = iterate_hermite_blocks((x - center) / oscillator_length, level_count)
    overlaps = np.concatenate([block @ (scale * weighted_psi) for _, block, scale in blocks])
    return np.abs(overlaps) ** 2


def _project_on_anharmonic_levels(
    problem: Schrodinger,
    psi: Function,
    window: Window,
    trap: dict[str, float],
    t: float,
    level_count: int,
) -> Array:
    """Project on numerical eigenstates, whose grid is uniform in s for a stretched map x(s)."""
    weights = np.full(level_count, np.nan)
    field = _extend_field(problem)
    try:
        levels = compute_trap_levels(problem, trap, field, t, level_count, may_stretch=True)
    except NoStationaryStateError:
        return weights
    usable_levels = np.flatnonzero(levels.errors < USABLE_ERROR)
    s = levels.x
    spacing = s[1] - s[0]
    x, jacobian = levels.stretch(s)

    low, high = field.x_range
    tails = levels.states[(x < low) | (x > high)][:, usable_levels]
    uncovered = usable_levels[(tails**2).sum(axis=0) * spacing > NEGLIGIBLE_WEIGHT]
    if len(uncovered) and not (isinstance(field, FittedField) and field.is_flat_at_ends(t)):
        raise InputError(
            f"the potential was a function, and is now known only from x = {low:.6g} to "
            f"{high:.6g}, which holds {uncovered[0]} levels; got levels={level_count}"
        )

    # Refine the grid in s to resolve ψ too, whose wavenumbers in s are k·dx/ds.
    length = spacing * len(s)
    max_jacobian = np.interp([window.low, window.high], x, jacobian).max()
    point_count = len(s) + _count_points(length, max_jacobian * window.band)
    x, jacobian = levels.stretch(s[0] + length * np.arange(point_count) / point_count)
    weighted_psi = psi(x) * np.sqrt(jacobian) * (length / point_count)
    for n in usable_levels:
        weights[n] = abs(resample_periodic(levels.states[:, n], point_count) @ weighted_psi) ** 2
    return weights


def _extend_field(problem: Schrodinger) -> Field:
    """Return the potential on the whole line, if the user's function is available and unchanged."""
    field = problem.field
    assert field is not None
    if isinstance(field, FittedField) and field.source:
        with suppress(FunctionChangedError):
            problem.require_unchanged([field.name])
            return field.extend_with_source()
    return field


def _count_points(length: float, max_wavenumber: float) -> int:
    """Return the number of points on which a sum over `length` integrates without aliasing."""
    point_count = int(length * max_wavenumber / (2 * np.pi)) + 2
    if point_count > MAX_POINT_COUNT:
        raise InputError(
            f"ψ oscillates too fast: its populations would need {point_count:,} points, and the "
            f"limit is {MAX_POINT_COUNT:,}. Use the observable quanta instead"
        )
    return point_count
