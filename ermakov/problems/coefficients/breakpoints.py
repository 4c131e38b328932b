"""Search for the times at which a formula may jump, have a kink or peak.

A formula such as ``exp(-1e8*sin(t)^2)`` has pulses that no uniform scan would hit, but the argument
of its sharp operation varies slowly. Each such argument is an event function. A scan brackets its
zeros and extrema, and repeated subdivision shrinks the brackets to rounding error, so that pulses
of any width are found.

These times are the formula's *breakpoints*. The *horizon* is the length of the whole time range,
which sets the spacing of the scan.
"""

from typing import NamedTuple

import numpy as np

from ermakov.core.arrays import Array, Function
from ermakov.core.errors import InputError

SCAN_POINT_COUNT = 2**15  # uniform points across the horizon; the manual states this resolution
MAX_CROSSING_COUNT = 2**18  # crossings per event function; bounds the time and memory of the search
SUBINTERVAL_COUNT = 8  # subintervals per bracket; each refinement keeps one or two of them
REFINEMENT_COUNT = 18  # shrinks the bracket of a crossing by 8**18 = 2**54, past double precision
FLAT_TOLERANCE = 1e-13  # a smaller relative change between two scan points is taken as rounding
MAX_PLATEAU_LENGTH = 8  # scan intervals; a flat top of this length is not a narrow extremum
_FRACTIONS = np.linspace(0, 1, SUBINTERVAL_COUNT + 1)
_NEIGHBOR_FACTORS = 1 + np.array([-1e-15, 0, 1e-15])  # sample both sides of a possible jump


class EventFunction(NamedTuple):
    """A subexpression whose zeros and extrema are breakpoints of the formula that contains it.

    Attributes
    ----------
    function : callable
        Evaluates the subexpression.
    at_integers : bool
        Whether every integer value is an event, as for the argument of ``floor``, or only zero.
    """

    function: Function
    at_integers: bool = False


def locate_breakpoints(
    events: list[EventFunction], known: set[float], start: float, end: float, horizon: float
) -> Array:
    """Locate the breakpoints of a formula in [`start`, `end`].

    Parameters
    ----------
    events : list of EventFunction
        The event functions. An inner subexpression must precede any that contains it.
    known : set of float
        Breakpoints that are known in closed form. Those outside the interval are dropped.
    start, end : float
        The interval to search.
    horizon : float
        The duration that `SCAN_POINT_COUNT` scan points cover.

    Returns
    -------
    ndarray, shape (breakpoints,)
        The breakpoints. They are sorted unless `events` is empty.

    Raises
    ------
    InputError
        If an event function has more than `MAX_CROSSING_COUNT` crossings.
    """
    breakpoints = np.array([t for t in known if start < t < end])
    for event in events:
        neighbors = np.outer(breakpoints, _NEIGHBOR_FACTORS).ravel()
        scan_times = np.linspace(start, end, int(SCAN_POINT_COUNT * (end - start) / horizon) + 3)
        t = np.union1d(scan_times, np.clip(neighbors, start, end))
        with np.errstate(all="ignore"):
            extrema = _find_extrema(event.function, t)
            crossings = _find_crossings(event, np.union1d(t, extrema))
        breakpoints = np.unique(np.concatenate([breakpoints, extrema, crossings]))
    return breakpoints


def _find_extrema(function: Function, t: Array) -> Array:
    """Return the local extrema of the real part of `function` that the times `t` bracket."""
    values = np.real(function(t))
    increments = np.diff(values)
    sloped = np.flatnonzero(np.abs(increments) > FLAT_TOLERANCE * np.abs(values[1:]))
    signs = np.sign(increments[sloped])
    is_extremum = (signs[:-1] != signs[1:]) & (np.diff(sloped) < MAX_PLATEAU_LENGTH)
    left = t[sloped[:-1][is_extremum]]
    right = t[sloped[1:][is_extremum] + 1]
    orientation = signs[:-1][is_extremum, None]  # +1 at a maximum, −1 at a minimum
    rows = np.arange(len(left))
    for _ in range(REFINEMENT_COUNT if len(rows) else 0):
        points = _subdivide_brackets(left, right)
        heights = orientation * np.real(function(points))
        peak_index = np.clip(heights.argmax(axis=1), 1, SUBINTERVAL_COUNT - 1)
        left = points[rows, peak_index - 1]
        right = points[rows, peak_index + 1]
    return (left + right) / 2


def _find_crossings(event: EventFunction, t: Array) -> Array:
    """Return the first time past each crossing of an event level that the times `t` bracket."""
    values = np.real(event.function(t))
    # Each unit step in `floors` between two scan points is one crossing.
    floors = np.floor(values) if event.at_integers else np.where(values < 0, -1, 0)
    floor_steps: Array = np.abs(np.diff(floors))
    counts: Array = np.nan_to_num(floor_steps, posinf=0)
    if counts.sum() > MAX_CROSSING_COUNT:
        raise InputError(
            f"it varies too fast: it switches more than {MAX_CROSSING_COUNT:,} times between "
            f"t = {t[0]:g} and {t[-1]:g}; reduce T or the switching rate"
        )
    # One row for each crossing: a scan interval may cross several integers.
    interval = np.repeat(np.arange(len(counts)), counts.astype(int))
    rows = np.arange(len(interval))
    index_in_interval = rows - np.searchsorted(interval, interval)
    lower_floors: Array = np.minimum(floors[interval], floors[interval + 1])
    levels = lower_floors + 1 + index_in_interval
    left = t[interval]
    right = t[interval + 1]
    for _ in range(REFINEMENT_COUNT if len(rows) else 0):
        points = _subdivide_brackets(left, right)
        is_below = np.real(event.function(points)) < levels[:, None]
        crossed_index = np.maximum((is_below != is_below[:, :1]).argmax(axis=1), 1)
        left = points[rows, crossed_index - 1]
        right = points[rows, crossed_index]
    return right


def _subdivide_brackets(left: Array, right: Array) -> Array:
    """Return a row of uniformly spaced points for each bracket, with both ends exact."""
    points = left[:, None] + (right - left)[:, None] * _FRACTIONS
    points[:, -1] = right
    return points
