"""Bounds on a protocol's stiffness and lead, and the shortest duration that satisfies them.

The *stiffness* is ω² or γ, and the *lead* is the trap's center minus the state's mean position.

Extrema over s = t/T are found on a fixed grid and refined locally. The deviation from the
infinitely slow protocol decreases with T, so every duration above some threshold satisfies the
bounds, and bisection finds that threshold.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ermakov.core.arrays import Array, Function
from ermakov.core.errors import InputError
from ermakov.protocols.shortcuts import Shortcut

# The grid is geometric near both ends, where a large expansion has its extrema.
_END_OFFSETS = np.geomspace(1e-9, 1e-2, 400)
SEARCH_GRID = np.unique([*np.linspace(0, 1, 1001), *_END_OFFSETS, *(1 - _END_OFFSETS)])
REFINEMENT_COUNT = 2  # each refinement divides the spacing around a minimum by 100
REFINEMENT_POINT_COUNT = 201  # points across the two grid intervals next to the minimum
BISECTION_TOLERANCE = 1e-13  # relative tolerance; a few hundred times the rounding error

# The range of durations to search, in units of `Shortcut.time_scale`.
MIN_RELATIVE_DURATION = 1e-12
MAX_RELATIVE_DURATION = 1e9

# Tolerances relative to an endpoint's stiffness. The threshold is `find_threshold_duration`.
STIFFNESS_TOLERANCE = 1e-14  # lets a bound equal an endpoint's stiffness despite rounding
OVERSHOOT_TOLERANCE = 1e-11  # a smaller violation at half the threshold is only an overshoot
ZERO_STIFFNESS_TOLERANCE = 1e-6  # a smaller minimum at the threshold counts as zero


def find_extrema(f: Function) -> tuple[float, float]:
    """Return the minimum and the maximum of the vectorized function `f` on [0, 1]."""
    values = f(np.union1d(_bracket_minimum(f), _bracket_minimum(lambda s: -f(s))))
    return float(values.min()), float(values.max())


def _bracket_minimum(f: Function) -> Array:
    """Return a fine grid around the minimum of `f` on [0, 1]."""
    s = SEARCH_GRID
    for _ in range(REFINEMENT_COUNT):
        index = int(f(s).argmin())
        s = np.linspace(s[max(index - 1, 0)], s[min(index + 1, len(s) - 1)], REFINEMENT_POINT_COUNT)
    return s


def find_negative_intervals(f: Function) -> list[tuple[float, float]]:
    """Return the intervals of [0, 1] on which `f` is negative. It must be positive at 0 and 1."""
    s = np.union1d(SEARCH_GRID, _bracket_minimum(f))  # an interval may lie between two grid points

    def is_negative(point: float) -> bool:
        return bool(f(np.array(point)) < 0)

    intervals = []
    for i, j in np.flatnonzero(np.diff(f(s) < 0)).reshape(-1, 2):  # f < 0 from s[i + 1] to s[j]
        start = _bisect_boundary(is_negative, s[i + 1], s[i])
        intervals.append((start, _bisect_boundary(is_negative, s[j], s[j + 1])))
    return intervals


def _bisect_boundary(predicate: Callable[[float], bool], inside: float, outside: float) -> float:
    """Locate where `predicate` changes from true, at `inside`, to false, at `outside`.

    The predicate is true at the result, which a root finder would not guarantee.
    """
    while abs(outside - inside) > BISECTION_TOLERANCE * abs(inside + outside):
        middle = (inside + outside) / 2
        if predicate(middle):
            inside = middle
        else:
            outside = middle
    return float(inside)


class ProtocolBounds(NamedTuple):
    """The limits of an apparatus. An infinite value imposes no limit.

    Attributes
    ----------
    min_stiffness, max_stiffness : float
        Bounds on ω² or γ.
    max_lead : float
        A bound on the distance between the trap's center and the state's mean position.
    """

    min_stiffness: float = -np.inf
    max_stiffness: float = np.inf
    max_lead: float = np.inf

    def find_violation(
        self, shortcut: Shortcut, T: float, tolerance: float = STIFFNESS_TOLERANCE
    ) -> str | None:
        """Describe the first bound that `shortcut` violates at the duration `T`, or return None.

        The stiffness may exceed a bound by `tolerance`, relative to an endpoint's stiffness. A
        transport also requires a positive stiffness, because its lead diverges at zero.
        """
        low, high = find_extrema(lambda s: shortcut.compute_stiffness(s, T))
        if low < self.min_stiffness - tolerance * min(shortcut.stiffnesses):
            return f"the stiffness falls to {low:.6g}, below min_stiffness={self.min_stiffness:g}"
        if high > self.max_stiffness + tolerance * max(shortcut.stiffnesses):
            return f"the stiffness rises to {high:.6g}, above max_stiffness={self.max_stiffness:g}"
        if low <= 0 and shortcut.distance:
            return "the stiffness passes through zero, where the center of a transport diverges"
        _, lead = find_extrema(lambda s: np.abs(shortcut.compute_lead(s, T)))
        if lead > self.max_lead:
            return f"the trap leads the state by {lead:.6g}, more than max_lead={self.max_lead:g}"
        return None

    def find_shortest_duration(self, shortcut: Shortcut) -> float:
        """Return `find_threshold_duration` of `shortcut`, if the trap's center is finite there.

        Raises
        ------
        InputError
            If there is no threshold, or if the center of a transport diverges at it.
        """
        T = self.find_threshold_duration(shortcut)
        low, _ = find_extrema(lambda s: shortcut.compute_stiffness(s, T))
        reaches_zero = low < ZERO_STIFFNESS_TOLERANCE * min(shortcut.stiffnesses)
        if shortcut.distance and self.max_lead == np.inf and reaches_zero:
            raise InputError(
                f"as T falls to {T:.6g} the stiffness reaches zero and the trap's center diverges; "
                "give max_lead, or a positive min_stiffness"
            )
        return T

    def find_threshold_duration(self, shortcut: Shortcut) -> float:
        """Return the duration above which `shortcut` satisfies the bounds.

        Raises
        ------
        InputError
            If no duration satisfies the bounds, or if every duration does.
        """
        upper = MAX_RELATIVE_DURATION * shortcut.time_scale
        prefix = "no duration satisfies the bounds, so relax them: even for large T,"
        if violation := self.find_violation(shortcut, upper):
            raise InputError(f"{prefix} {violation}")

        def is_feasible(T: float) -> bool:
            return self.find_violation(shortcut, T) is None

        if is_feasible(MIN_RELATIVE_DURATION * shortcut.time_scale):
            raise InputError("any T is feasible; give T, or a bound that this protocol can reach")
        while is_feasible(upper / 10):  # bracket the threshold within a factor of 10
            upper /= 10
        T = _bisect_boundary(is_feasible, upper, upper / 10)
        # A bound that equals an endpoint's stiffness may be exceeded at every T. The bisection then
        # stops merely because the excess has fallen below STIFFNESS_TOLERANCE.
        if not self.find_violation(shortcut, T / 2, OVERSHOOT_TOLERANCE):
            raise InputError(f"{prefix} the stiffness overshoots that of an endpoint")
        return T
