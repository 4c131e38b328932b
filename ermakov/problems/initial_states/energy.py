"""The energy that an added potential, a drift or an interaction gives a state.

A drift fixes its potential U = −∫velocity dx only up to a function of time, which adds to the work.
U is taken as zero at its lowest minimum, as γ(x − center)²/2 is, so no origin of x enters.

The *velocity* is drift − γ(x − center), and its magnitude is the *speed*. A *lattice* is a
potential U with many minima. A *pole* is a sign change at which the speed diverges.
"""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from ermakov.core.arrays import Array, Function, iterate_chunks
from ermakov.numerics import gauss_legendre
from ermakov.problems.coefficients.fields import Field
from ermakov.problems.coefficients.integral import RunningIntegral

SEARCH_RADIUS = 1e9  # distance of the scan from the mean, in standard deviations
SCAN_POINT_COUNT = 2049  # adjacent points are about 2% of their distance from the mean apart
SECTION_COUNT = 32  # subintervals into which each pass divides the bracket of a root
SECTION_PASS_COUNT = 7  # narrows a bracket to 3e-11 of its length
# Factor by which the speed grows at a pole while its bracket narrows; at a root or a jump it does
# not grow.
POLE_GROWTH = 1e3
# Deviation from a line, relative to the largest speed, within which a drift counts as linear in x.
LINEARITY_TOLERANCE = 1e-9
INTEGRAL_TOLERANCE = 1e-10  # the finest tolerance that a solve reaches
# Number of minima nearest to the state whose depths decide whether a lattice is periodic.
LATTICE_MINIMUM_COUNT = 6
# A lattice that extends more periods than this from the state counts as infinite.
MAX_LATTICE_PERIOD_COUNT = 1e4
# Difference within which two minima are equally deep, relative to the barrier height.
DEPTH_TOLERANCE = 1e-7
# A minimum is rounding noise if the speed beside it is below this fraction of the largest one.
NOISE_FRACTION = 1e-8


class PotentialReference(NamedTuple):
    """Where a drift's potential is zero, and the interval of x that decides it."""

    position: float
    interval: tuple[float, float]


def compute_added_energy(
    field: Field | None, trap: Mapping[str, float], t: float, x: Array, values: Array
) -> float:
    """Compute a state's mean energy beyond that of the harmonic trap, for unit norm.

    Parameters
    ----------
    field : Field or None
        The potential of a wavefunction, or the drift of a density.
    trap : mapping
        The coefficients at the time `t`: `g`, or `gamma` and `center`.
    t : float
    x : ndarray, shape (points,)
        Uniformly spaced positions.
    values : ndarray, shape (points,)
        The complex wavefunction or the real density at `x`.

    Returns
    -------
    float
        NaN if the potential of a drift has no reference point; see `find_reference_point`.
    """
    if np.iscomplexobj(values):
        density = np.abs(values) ** 2
        potential = trap.get("g", 0) * density / 2 + (field.evaluate_at_time(x, t) if field else 0)
        return float(potential @ density / density.sum())
    if field is None:
        return 0.0
    weights = values / values.sum()
    mean = weights @ x
    std = np.sqrt(weights @ (x - mean) ** 2)
    reference = find_reference_point(field, trap, t, mean, std).position
    if np.isnan(reference):
        return np.nan
    # Two integrals, so that a distant reference leaves enough nodes within the state.
    nearest = float(np.clip(reference, x[0], x[-1]))
    velocity = partial(_compute_velocity, field, trap, t)
    integral = RunningIntegral(velocity, x[-1], x[0], INTEGRAL_TOLERANCE)
    energy = integral(np.array(nearest)) - weights @ integral(x)
    if nearest != reference:
        low, high = sorted((nearest, reference))
        integral = RunningIntegral(velocity, high, low, INTEGRAL_TOLERANCE)
        energy += np.sign(reference - nearest) * integral(np.array(high))
    return float(energy - trap["gamma"] * (weights @ (x - trap["center"]) ** 2) / 2)


def find_reference_point(
    drift: Field, trap: Mapping[str, float], t: float, mean: float, std: float
) -> PotentialReference:
    """Find the position at which the potential of a drift and its harmonic trap is zero.

    Parameters
    ----------
    drift : Field
    trap : mapping
        `gamma` and `center` at the time `t`.
    t : float
    mean, std : float
        The mean and standard deviation of the density, which center and scale the search.

    Returns
    -------
    PotentialReference
        Its position is the lowest minimum, the vertex of an inverted parabola, or `mean` if the
        potential is flat. Otherwise it is NaN, as for a uniform force or a tilted lattice.
    """
    velocity = partial(_compute_velocity_or_nan, drift, trap, t)
    offsets = np.sinh(np.arcsinh(SEARCH_RADIUS) * np.linspace(-1, 1, SCAN_POINT_COUNT))
    x = np.unique(np.clip(mean + std * offsets, *drift.x_range))
    velocities = velocity(x)
    is_connected = _find_connected_points(x, x[np.isnan(velocities)], mean)
    x = x[is_connected]
    velocities = velocities[is_connected]
    if len(x) < 2:
        return PotentialReference(np.nan, (mean, mean))
    minima, maxima, speeds = _find_stationary_points(velocity, x, velocities, mean)
    if not len(minima):
        if len(maxima) == 1 and _is_linear(x, velocities):
            return PotentialReference(float(maxima[0]), (maxima[0], maxima[0]))
        return PotentialReference(np.nan if velocities.any() else mean, (mean, mean))

    wells = minima[speeds > NOISE_FRACTION * speeds.max()]
    if len(wells) >= LATTICE_MINIMUM_COUNT:
        distances: Array = np.abs(wells - mean)
        nearest_indices = np.argsort(distances)[:LATTICE_MINIMUM_COUNT]
        nearest = np.sort(wells[nearest_indices])
        period = np.diff(nearest).min()
        interval = (nearest[0] - period, nearest[-1] + period)
        is_infinite = distances.max() > MAX_LATTICE_PERIOD_COUNT * period
        # A fitted drift is known on a finite range, which an infinite lattice fills.
        low, high = drift.x_range
        gaps = np.array([wells[0] - low, high - wells[-1]])
        fills_range = np.isfinite(gaps).all() and (gaps < period + (high - low) / 10).all()
        if is_infinite or fills_range:
            depth_steps = _compute_depth_steps(velocity, nearest)
            if np.abs(depth_steps).max() < DEPTH_TOLERANCE:  # periodic: any minimum is the lowest
                return PotentialReference(float(nearest[0]), interval)
            if is_infinite or np.ptp(depth_steps) < DEPTH_TOLERANCE:  # infinite or uniformly tilted
                return PotentialReference(np.nan, interval)
    lowest = _select_lowest_minimum(velocity, minima, mean)
    # The interval includes the neighboring minima and a margin, so that a fitted drift
    # distinguishes a finite lattice from an infinite one.
    margin = 2 * np.diff(wells).min() if len(wells) >= LATTICE_MINIMUM_COUNT else 0
    return PotentialReference(lowest, (lowest - margin, lowest + margin))


def _compute_velocity(drift: Field, trap: Mapping[str, float], t: float, x: Array) -> Array:
    return drift.evaluate_at_time(x, t) - trap["gamma"] * (x - trap["center"])


def _compute_velocity_or_nan(drift: Field, trap: Mapping[str, float], t: float, x: Array) -> Array:
    """Return the velocity, with NaN where the drift raises or is not finite and real."""
    points = x.ravel()
    try:
        values = drift.evaluate_unchecked(points, t)
    except Exception:  # retry in chunks, since an interpolant raises only outside its range
        values = np.full(points.shape, np.nan)
        if len(points) > SECTION_COUNT:
            no_trap = {"gamma": 0, "center": 0}
            for chunk in iterate_chunks(len(points), SECTION_COUNT):
                values[chunk] = _compute_velocity_or_nan(drift, no_trap, t, points[chunk])
    values = np.where(np.isfinite(values) & (values.imag == 0), values.real, np.nan)
    return values.reshape(x.shape) - trap["gamma"] * (x - trap["center"])


def _find_connected_points(x: Array, barriers: Array, mean: float) -> Array:
    """Return a mask of the `x` that none of the `barriers` separates from `mean`."""
    low = barriers.max(where=barriers < mean, initial=-np.inf)
    high = barriers.min(where=barriers >= mean, initial=np.inf)
    return (low < x) & (x < high)


def _find_stationary_points(
    velocity: Function, x: Array, values: Array, mean: float
) -> tuple[Array, Array, Array]:
    """Return the minima and the maxima of U that no pole separates from `mean`.

    A flat interval that U descends to counts as a minimum. The third array has the magnitude of the
    velocity at the scan's points beside each minimum.
    """
    signs = np.sign(values)
    is_isolated_zero = (signs == 0) & (np.roll(signs, 1) != 0) & (np.roll(signs, -1) != 0)
    x, values, signs = (part[~is_isolated_zero] for part in (x, values, signs))
    index = np.flatnonzero(np.diff(signs))
    if not len(index):
        return np.empty(0), np.empty(0), np.empty(0)
    left = x[index]
    right = x[index + 1]
    rows = np.arange(len(index))
    for _ in range(SECTION_PASS_COUNT):
        points = np.linspace(left, right, SECTION_COUNT + 1, axis=1)
        sampled = velocity(points)
        has_crossed = np.sign(sampled) != signs[index, None]
        crossed_index = np.maximum(has_crossed.argmax(axis=1), 1)
        left = points[rows, crossed_index - 1]
        right = points[rows, crossed_index]
    speeds: Array = np.abs(values)
    bracket_speed: Array = np.maximum(speeds[index], speeds[index + 1])
    # NaN counts as a pole.
    is_pole = ~(np.abs(sampled[rows, crossed_index]) <= POLE_GROWTH * bracket_speed)
    is_reachable = _find_connected_points(right, right[is_pole], mean)
    is_minimum = signs[index] > signs[index + 1]
    minima = is_reachable & is_minimum
    return right[minima], right[is_reachable & ~is_minimum], bracket_speed[minima]


def _select_lowest_minimum(velocity: Function, minima: Array, mean: float) -> float:
    if len(minima) == 1:
        return float(minima[0])
    integral = _integrate_between(velocity, minima)
    # The scan may have stepped over minima, which the adaptive nodes resolve.
    nodes = gauss_legendre.compute_nodes(integral.edges[:-1], integral.edges[1:]).ravel()
    inner_minima, *_ = _find_stationary_points(velocity, nodes, velocity(nodes), mean)
    candidates = np.union1d(minima, inner_minima)
    return float(candidates[integral(candidates).argmax()])  # the integral is −U


def _compute_depth_steps(velocity: Function, minima: Array) -> Array:
    """Return the differences of U between consecutive `minima`, relative to its variation."""
    integral = _integrate_between(velocity, minima)
    return -np.diff(integral(minima)) / np.ptp(integral(integral.edges))


def _integrate_between(velocity: Function, minima: Array) -> RunningIntegral:
    return RunningIntegral(
        lambda x: np.nan_to_num(velocity(x)), minima[-1], minima[0], INTEGRAL_TOLERANCE
    )


def _is_linear(x: Array, values: Array) -> bool:
    line = np.interp(x, x[[0, -1]], values[[0, -1]])
    return bool(np.abs(values - line).max() <= LINEARITY_TOLERANCE * np.abs(values).max())
