"""Seeded random input for `invert`: a smooth well, a grid, a system of units and 1% noise.

The reference eigenstates come from three-point finite differences. Only type aliases are imported
from the package. The rules of a draw:

- The seed selects the kind of well in turn, and all other choices at random.
- There are 1 to 8 states. Each is bound: its density vanishes within the reference box.
- There are 80 to 1,000 points, with at least four across the half maximum of each density's
  tallest lobe. One grid in five is jittered.
- The window is the measured range of x. Each of its ends lies at 0.8 to 2 times the distance from
  the center to the last point where a density exceeds 1% of its peak. In one draw of ten, the
  factor is 0.6 to 0.8, so that the data are truncated.
- The window holds at least half of each state's probability.
- The noise is Gaussian: 1% of each density's peak, and 1% of the mean level spacing. Each of the
  two is passed to `invert` in half of the draws.
- The units are natural, random over six decades, or SI, with an offset in x and in the energies.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.constants import atomic_mass, hbar
from scipy.interpolate import CubicSpline
from scipy.linalg import eigh_tridiagonal

from ermakov.core.arrays import Array, Function

RELATIVE_NOISE = 0.01
STATE_COUNTS = (1, 2, 2, 3, 3, 3, 4, 4, 5, 6, 8)  # repeats make the usual counts more likely
POINT_COUNT_RANGE = (80, 1000)
MIN_POINTS_PER_LOBE = 4  # fewer do not resolve a density
SUPPORT_THRESHOLD = 0.01  # relative to the peak density: the level of the noise
MIN_MEASURED_PROBABILITY = 0.5  # a state that lies mostly outside the window was not measured
JITTERED_FRACTION = 0.2
TRUNCATED_FRACTION = 0.1
REFERENCE_GRID: Array = np.linspace(-20, 20, 5001)  # ten points per s.d. of the narrowest dimple
MAX_POTENTIAL = 1e4  # keeps exponential walls finite; no state reaches it
MAX_BOUNDARY_DENSITY = 1e-7  # relative to the peak density, in the outer 2% of the box at each end


class WellDraw(NamedTuple):
    """One input of `invert` and its reference solution.

    Attributes
    ----------
    kind
        A key of `POTENTIAL_SAMPLERS`.
    arguments
        The keyword arguments of `invert`.
    potential
        The true V at `arguments["x"]`, in the units of the energies.
    mean_density
        The mean of the true normalized densities at the same points, in arbitrary units.
    level_spacing
        The mean spacing of the true levels up to the first unmeasured one, in the same units as V.
    """

    kind: str
    arguments: dict[str, Any]
    potential: Array
    mean_density: Array
    level_spacing: float


def _evaluate_gaussian(x: Array, center: float, width: float) -> Array:
    z: Array = (x - center) / width
    return np.exp(-(z**2) / 2)


def _sum_gaussians(x: Array, parameters: Array) -> Array:
    """Add a Gaussian for each row (height, center, width) of `parameters`."""
    total: Array = np.zeros(np.shape(x))
    for height, center, width in parameters.tolist():
        total += height * _evaluate_gaussian(x, center, width)
    return total


def _sample_harmonic(rng: Generator) -> Function:
    frequency = rng.uniform(0.5, 3)
    return lambda x: frequency**2 * x**2 / 2


def _sample_quartic(rng: Generator) -> Function:
    quadratic, cubic, quartic = rng.uniform([-0.3, -0.2, 0.05], [1, 0.2, 1])
    return lambda x: quadratic * x**2 + cubic * x**3 + quartic * x**4


def _sample_morse(rng: Generator) -> Function:
    depth, decay_rate = rng.uniform([4, 0.25], [40, 1])
    return lambda x: depth * (1 - np.exp(-decay_rate * x)) ** 2


def _sample_double_well(rng: Generator) -> Function:
    barrier, distance, tilt = rng.uniform([0.5, 1, -0.5], [8, 2.5, 0.5])
    tilt *= rng.choice([0, 1, 1])
    return lambda x: barrier * ((x / distance) ** 2 - 1) ** 2 + tilt * x


def _sample_asymmetric(rng: Generator) -> Function:
    decay_rate, slope = rng.uniform([0.5, 1], [3, 5])
    return lambda x: slope * (np.exp(decay_rate * x) / decay_rate - x)


def _sample_gaussian(rng: Generator) -> Function:
    depth, width = rng.uniform([2, 0.4], [40, 2.5])
    return lambda x: -depth * _evaluate_gaussian(x, 0, width)


def _sample_dimple(rng: Generator) -> Function:
    frequency, depth, center, width = rng.uniform([0.5, 1, -1.5, 0.08], [1.5, 12, 1.5, 0.5])
    return lambda x: frequency**2 * x**2 / 2 - depth * _evaluate_gaussian(x, center, width)


def _sample_two_gaussians(rng: Generator) -> Function:
    wells = rng.uniform([4, -2, 0.4], [15, 2, 1.2], (2, 3))
    return lambda x: -_sum_gaussians(x, wells)


def _sample_lattice(rng: Generator) -> Function:
    stiffness, depth, wavenumber, phase = rng.uniform([0.3, 0.5, 1.5, 0], [1.5, 4, 4, 2 * np.pi])
    return lambda x: stiffness * x**2 / 2 + depth * np.cos(wavenumber * x + phase)


def _sample_rugged(rng: Generator) -> Function:
    bumps = rng.uniform([-4, -3, 0.25], [4, 3, 1], (5, 3))
    return lambda x: 0.4 * x**2 + _sum_gaussians(x, bumps)


POTENTIAL_SAMPLERS: dict[str, Callable[[Generator], Function]] = {
    "harmonic": _sample_harmonic,
    "quartic": _sample_quartic,
    "morse": _sample_morse,
    "double-well": _sample_double_well,
    "asymmetric": _sample_asymmetric,
    "gaussian": _sample_gaussian,
    "dimple": _sample_dimple,
    "two-gaussians": _sample_two_gaussians,
    "lattice": _sample_lattice,
    "rugged": _sample_rugged,
}


def solve_reference(potential: Function, state_count: int) -> tuple[Array, Array]:
    """Solve for the lowest eigenstates with ħ = m = 1.

    Parameters
    ----------
    potential
        V as a function of x.
    state_count
        The number of states.

    Returns
    -------
    energies
        Shape (state_count,).
    densities
        Normalized, with shape (state_count, len(REFERENCE_GRID)).
    """
    step: float = REFERENCE_GRID[1] - REFERENCE_GRID[0]
    diagonal = 1 / step**2 + np.minimum(potential(REFERENCE_GRID), MAX_POTENTIAL)
    off_diagonal = np.full(len(diagonal) - 1, -0.5 / step**2)
    energies, vectors = eigh_tridiagonal(
        diagonal, off_diagonal, select="i", select_range=(0, state_count - 1)
    )
    return energies, vectors.T**2 / step


def _sample_grid(rng: Generator, profiles: Array) -> Array | None:
    """Sample x for densities with unit peaks. Return None if it does not measure them."""
    support = REFERENCE_GRID[profiles.max(axis=0) > SUPPORT_THRESHOLD]
    is_truncated = rng.random() < TRUNCATED_FRACTION
    factors = rng.uniform(0.6, 0.8, 2) if is_truncated else rng.uniform(0.8, 2, 2)
    extents: Array = factors * np.ptp(support)
    left = float(support[0] + support[-1] - extents[0]) / 2
    right = float(support[0] + support[-1] + extents[1]) / 2
    log_point_count: float = rng.uniform(*np.log(POINT_COUNT_RANGE))
    point_count = round(np.exp(log_point_count))
    x, step = np.linspace(left, right, point_count, retstep=True)
    is_measured = np.abs(REFERENCE_GRID - x.mean()) <= (right - left) / 2
    for profile in profiles:
        if profile[is_measured].sum() < MIN_MEASURED_PROBABILITY * profile.sum():
            return None
        distances = REFERENCE_GRID[profile < 0.5] - REFERENCE_GRID[profile.argmax()]
        lobe_width = distances[distances > 0].min() - distances[distances < 0].max()
        if lobe_width < MIN_POINTS_PER_LOBE * step:
            return None
    if rng.random() < JITTERED_FRACTION:
        return x + step * rng.uniform(-0.4, 0.4, point_count)
    return x


def _sample_units(rng: Generator) -> Array:
    """Sample the unit of length, the mass and ħ."""
    natural = np.ones(3)
    arbitrary = 10 ** rng.uniform(-3, 3, 3)
    si = np.array([10 ** rng.uniform(-10, -5), rng.uniform(1, 200) * atomic_mass, hbar])
    return rng.choice([natural, arbitrary, si])


def sample_draw(seed: int) -> WellDraw:
    """Sample one input of `invert` by the rules in this module's docstring.

    Parameters
    ----------
    seed
        A non-negative integer that determines the draw.

    Returns
    -------
    WellDraw
        The input and its reference solution.
    """
    rng = np.random.default_rng(seed)
    kind = list(POTENTIAL_SAMPLERS)[seed % len(POTENTIAL_SAMPLERS)]
    is_boundary = np.abs(REFERENCE_GRID) > 0.96 * REFERENCE_GRID[-1]
    x = None
    while x is None:
        potential = POTENTIAL_SAMPLERS[kind](rng)
        state_count = rng.choice(STATE_COUNTS)
        levels, reference = solve_reference(potential, state_count + 1)
        reference = reference[:state_count]
        peaks = reference.max(axis=1, keepdims=True)
        if (reference / peaks)[:, is_boundary].max() < MAX_BOUNDARY_DENSITY:
            x = _sample_grid(rng, reference / peaks)

    densities = CubicSpline(REFERENCE_GRID, reference, axis=1)(np.clip(x, *REFERENCE_GRID[[0, -1]]))
    length_unit, mass, planck_constant = _sample_units(rng)
    energy_unit = (planck_constant / length_unit) ** 2 / mass
    x_offset, energy_offset = rng.uniform(-10, 10, 2)
    level_spacing = energy_unit * np.ptp(levels) / state_count
    density_noise = RELATIVE_NOISE * peaks / length_unit
    energy_noise = RELATIVE_NOISE * level_spacing
    arguments = {
        "x": length_unit * (x + x_offset),
        "densities": rng.normal(densities / length_unit, density_noise),
        "energies": rng.normal(energy_unit * (levels[:state_count] + energy_offset), energy_noise),
        "density_noise": density_noise[:, 0] if rng.random() < 0.5 else None,
        "energy_noise": energy_noise if rng.random() < 0.5 else None,
        "mass": mass,
        "hbar": planck_constant,
    }
    true_potential = energy_unit * (potential(x) + energy_offset)
    return WellDraw(kind, arguments, true_potential, densities.mean(axis=0), level_spacing)
