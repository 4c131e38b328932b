"""Adaptive subdivision of an interval into panels on which a function is a polynomial.

On each panel the function is interpolated at 16 Gauss-Legendre nodes. The misfit is the largest
difference between the function and this polynomial at other points of the panel. A panel whose
misfit exceeds the tolerance is split, until the remaining misfit is rounding error, noise of the
function itself, or a jump that is located to the precision of t.

The ends of the panels are their *edges*. The *horizon* is the length of the whole range that the
interval is part of. A *scan* tests an accepted panel at many more points, to find narrow pulses.
"""

import math
from functools import cache

import numpy as np

from ermakov.core.arrays import Array, Function, iterate_chunks
from ermakov.core.errors import InputError
from ermakov.numerics.gauss_legendre import (
    NODE_COUNT,
    NODE_FRACTIONS,
    compute_interpolation_weights,
)
from ermakov.problems.coefficients.breakpoints import SCAN_POINT_COUNT

INITIAL_PANEL_COUNT = 16  # panels across the horizon before any split; empirical
SPLIT_COUNT = 4  # the number of panels that replace a rejected one; empirical
MISFIT_TOLERANCE = 1e-13  # relative to the function's magnitude; slightly above rounding error
# Fraction of the largest magnitude that is added to each panel's scale, which relaxes the tolerance
# near a zero.
SCALE_FLOOR_FRACTION = 0.01
MIN_SCALE = 1e-280  # near underflow there are no digits to resolve
# In a panel narrower than this fraction of the horizon, the allowed misfit grows as 1/width.
NARROW_FRACTION = 2**-12
NOISE_TOLERANCE = 1e-5  # a smaller relative misfit that splitting does not reduce is noise
NOISE_PANEL_COUNT = 2**14  # with this many rejected panels, noise is tested for; empirical
UNRESOLVED_MISFIT = 0.05  # a relative misfit that one more split will not remove; empirical
MAX_PANEL_COUNT = 2**20  # bounds time and memory; the manual states this limit
SCAN_CHUNK_SIZE = 9000  # function values that are evaluated together and stay in the cache
EDGE_CHUNK_SIZE = 4096  # panels whose edges are probed together; bounds memory
EPSILON = np.finfo(float).eps
EDGE_PROBE_FRACTIONS = 2.0 ** -np.arange(2, 48)  # distances from an edge, in panel widths
_EDGE_SAMPLE_FRACTIONS = np.append(NODE_FRACTIONS, EDGE_PROBE_FRACTIONS)
_EDGE_INTERPOLATION = compute_interpolation_weights(EDGE_PROBE_FRACTIONS).T


def resolve_panels(
    function: Function,
    start: float,
    end: float,
    horizon: float,
    breakpoints: Array | None = None,
    scan_count: int = SCAN_POINT_COUNT,
    tolerance: float = MISFIT_TOLERANCE,
) -> tuple[Array, Array]:
    """Split [`start`, `end`] into panels on each of which `function` is a polynomial.

    Parameters
    ----------
    function : callable
        Maps an array of times to real values of the same shape. It may have kinks and jumps.
    start, end : float
        The interval to split.
    horizon : float
        The duration that sets the initial panel width and the spacing of the scan.
    breakpoints : ndarray, optional
        Times inside the interval that become edges. If it is given and `scan_count` is not 0,
        the function is also probed ever closer to each of them, to `start` and to `end`.
    scan_count : int
        The number of uniformly spaced points per `horizon` at which to look for pulses.
    tolerance : float
        The misfit that a panel may keep, relative to the magnitude of `function`.

    Returns
    -------
    edges : ndarray, shape (panels + 1,)
    values : ndarray, shape (panels, 16)
        The function at the Gauss nodes. A panel that contains a jump has the value at its right
        edge throughout.

    Raises
    ------
    InputError
        If `MAX_PANEL_COUNT` panels do not resolve the function.
    """
    count = math.ceil(INITIAL_PANEL_COUNT * (end - start) / horizon)
    edges = start + np.arange(count + 1) * ((end - start) / max(count, 1))
    edges[-1] = end
    if breakpoints is not None and len(breakpoints):
        edges = np.union1d(edges, breakpoints)
    left = edges[:-1]
    right = edges[1:]
    accepted_edges: list[Array] = []
    accepted_values: list[Array] = []
    largest = 0.0
    previous_misfit = np.inf
    while len(left):
        width = right - left
        values, misfit = _fit_panels(function, left, right, NODE_COUNT + 1)
        minima = values.min(axis=1)
        maxima = values.max(axis=1)
        magnitudes = np.maximum(maxima, -minima)
        largest = max(largest, magnitudes.max())
        noise_level = NOISE_TOLERANCE * largest
        scale = magnitudes + SCALE_FLOOR_FRACTION * largest + MIN_SCALE
        # The rounding of t itself changes the function, which also ends the splitting at a jump.
        max_abs_time = np.maximum(right, -left)
        time_rounding = 8 * EPSILON * max_abs_time * (maxima - minima)
        effective_width = np.maximum(width, NARROW_FRACTION * horizon)
        allowed = (tolerance * scale * effective_width + time_rounding) / width

        # Only the panels that have passed so far are scanned for pulses.
        scan_counts = np.where(misfit <= allowed, scan_count * width / horizon, 0)
        if scan_counts.max() > NODE_COUNT:
            _scan_panels(function, left, right, scan_counts, misfit)
        if scan_count and breakpoints is not None:  # a pulse may vanish at its own breakpoint
            probed_edges = np.append(breakpoints, [start, end])
            for near, far in ((left, right), (right, left)):
                is_probed = (misfit <= allowed) & np.isin(near, probed_edges)
                _probe_edges(function, near, far, np.flatnonzero(is_probed), misfit)
        # The initial panels resolve the function and hold no jump.
        if not accepted_edges and (misfit <= np.minimum(allowed, noise_level)).all():
            return edges, values

        min_width = 4 * EPSILON * np.maximum(max_abs_time, horizon / INITIAL_PANEL_COUNT)
        is_rejected = (misfit > allowed) & (width > min_width)
        # With this many rejected panels, accept a misfit that is noise, or raise early.
        if is_rejected.sum() >= NOISE_PANEL_COUNT:
            median_misfit = np.median(misfit[is_rejected])
            # The panel limit over the number of panels that the next split creates.
            capacity_ratio = MAX_PANEL_COUNT / (SPLIT_COUNT * is_rejected.sum())
            if capacity_ratio < 1 or median_misfit > previous_misfit / 2:  # splitting cannot help
                is_rejected &= misfit > noise_level
            is_unresolved = median_misfit > UNRESOLVED_MISFIT * largest
            will_exceed = capacity_ratio < SPLIT_COUNT and is_unresolved
            panel_count = SPLIT_COUNT * is_rejected.sum() + sum(map(len, accepted_edges))
            if will_exceed or panel_count > MAX_PANEL_COUNT:
                raise InputError(
                    f"it varies too fast: {MAX_PANEL_COUNT:,} panels do not resolve it between "
                    f"{start:g} and {end:g}; smooth it or shorten the interval"
                )
        if is_rejected.sum() >= NOISE_PANEL_COUNT // SPLIT_COUNT:
            previous_misfit = np.median(misfit[is_rejected])

        # A panel that is accepted with a misfit above the noise level holds a jump.
        has_jump = ~is_rejected & (misfit > noise_level)
        if has_jump.any():
            values[has_jump] = function(right[has_jump])[:, None]
        accepted_edges.append(left[~is_rejected])
        accepted_values.append(values[~is_rejected])
        split_fractions = np.arange(SPLIT_COUNT + 1) / SPLIT_COUNT
        offsets: Array = width[is_rejected, None] * split_fractions
        new_edges = left[is_rejected, None] + offsets
        new_edges[:, -1] = right[is_rejected]
        left = new_edges[:, :-1].ravel()
        right = new_edges[:, 1:].ravel()
    left = np.concatenate(accepted_edges)
    order = np.argsort(left)
    return np.append(left[order], end), np.concatenate(accepted_values)[order]


def _scan_panels(
    function: Function, left: Array, right: Array, scan_counts: Array, misfit: Array
) -> None:
    """Recompute `misfit` in place at `scan_counts` points, where these exceed `NODE_COUNT`.

    The counts are rounded up to powers of two, so that many panels share one interpolation matrix.
    """
    exponents = np.ceil(np.log2(np.maximum(scan_counts, 1)) - 1e-9)
    for exponent in set(exponents[scan_counts > NODE_COUNT].tolist()):
        probe_count = 2 ** int(exponent) + 1
        panels = np.flatnonzero(exponents == exponent)
        for chunk in iterate_chunks(len(panels), SCAN_CHUNK_SIZE // probe_count):
            rows = panels[chunk]
            _, misfit[rows] = _fit_panels(function, left[rows], right[rows], probe_count)


def _probe_edges(function: Function, near: Array, far: Array, panels: Array, misfit: Array) -> None:
    """Increase `misfit` in place to its value close to the `near` edge of each of `panels`."""
    for offset in range(0, len(panels), EDGE_CHUNK_SIZE):
        rows = panels[offset : offset + EDGE_CHUNK_SIZE]
        edge_misfit = compute_edge_misfit(function, near[rows], far[rows]).max(axis=1)
        misfit[rows] = np.maximum(misfit[rows], edge_misfit)


def _fit_panels(function: Function, left: Array, right: Array, count: int) -> tuple[Array, Array]:
    """Return each panel's values at its nodes, and its misfit at `count` uniform probe points."""
    fractions, interpolation = _create_probe_grid(count)
    t = left[:, None] + (right - left)[:, None] * fractions
    # The outermost probes lie just inside the panel, since the function may jump at an edge.
    t[:, NODE_COUNT] = np.nextafter(left, right)
    t[:, -1] = np.nextafter(right, left)
    values = function(t)
    errors = values[:, :NODE_COUNT] @ interpolation
    errors -= values[:, NODE_COUNT:]
    return values[:, :NODE_COUNT].copy(), np.abs(errors, out=errors).max(axis=1)


def compute_edge_misfit(function: Function, near: Array, far: Array) -> Array:
    """Compare a function with its interpolating polynomial close to one edge of each panel.

    Parameters
    ----------
    function : callable
        Maps an array of points to values of the same shape.
    near, far : ndarray, shape (panels,)
        The edge to probe and the opposite edge, in either order.

    Returns
    -------
    ndarray, shape (panels, len(EDGE_PROBE_FRACTIONS))
        The absolute difference at each of `EDGE_PROBE_FRACTIONS` of the way from `near` to `far`.
    """
    t = near[:, None] + (far - near)[:, None] * _EDGE_SAMPLE_FRACTIONS
    just_inside: Array = np.nextafter(near, far)[:, None]
    is_on_edge: Array = t == near[:, None]
    values = function(np.where(is_on_edge, just_inside, t))
    return np.abs(values[:, :NODE_COUNT] @ _EDGE_INTERPOLATION - values[:, NODE_COUNT:])


@cache
def _create_probe_grid(count: int) -> tuple[Array, Array]:
    """Return the nodes followed by `count` probes in [0, 1], and the map from nodes to probes."""
    probes = np.linspace(0, 1, count)
    return np.append(NODE_FRACTIONS, probes), compute_interpolation_weights(probes).T
