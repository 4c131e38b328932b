"""All the coefficients of a problem on one time interval, with panels that resolve each of them.

A *panel* is a subinterval on which every coefficient is smooth, and its ends are *edges*. The
*horizon* is the duration that sets the spacing of the scan for pulses.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from ermakov.core.arrays import Array
from ermakov.core.validation import prefix_errors
from ermakov.numerics import gauss_legendre
from ermakov.problems.coefficients.base import Coefficient
from ermakov.problems.coefficients.capture import ReadOnlyDict
from ermakov.problems.coefficients.constraints import (
    SYMMETRIC_COEFFICIENTS,
    require_nonnegative,
    require_symmetric,
)
from ermakov.problems.coefficients.scalar import ConstantCoefficient, FittedCoefficient, Piecewise

HARMONIC_COEFFICIENT_COUNT = 3  # (omega2, center, force) or (D, gamma, center); they precede g


@dataclass(frozen=True)
class Schedule:
    """The time dependence of a problem, in the form that the solvers use.

    Attributes
    ----------
    values : mapping of str to Coefficient
        The resolved coefficients by name, in the order of the problem's arguments.
    edges : ndarray, shape (panels + 1,)
        Ascending times, between which every coefficient is smooth and slowly varying.
    probes : tuple of (str, Coefficient)
        A potential or a drift at fixed positions, with its name. Probes only contribute edges.
    """

    values: Mapping[str, Coefficient]
    edges: Array
    probes: tuple[tuple[str, Coefficient], ...] = ()

    @classmethod
    def from_coefficients(
        cls, coefficients: Mapping[str, Coefficient], start: float, end: float, horizon: float
    ) -> Schedule:
        """Resolve and validate coefficients on an interval.

        Parameters
        ----------
        coefficients : mapping of str to Coefficient
            The coefficients, keyed by the name of the problem's argument.
        start, end, horizon : float
            As for `Coefficient.resolve_interval`.

        Returns
        -------
        Schedule

        Raises
        ------
        InputError
            If a coefficient cannot be resolved, D is negative, or D or ω² is not symmetric.
        """
        values = {}
        all_edges = []
        for name, coefficient in coefficients.items():
            with prefix_errors(name):
                resolved, edges = coefficient.resolve_interval(start, end, horizon)
                if resolved.shape and name in SYMMETRIC_COEFFICIENTS:
                    require_symmetric(name, resolved, _list_edges_and_nodes(edges))
                elif name == "D":
                    require_nonnegative(resolved, _list_edges_and_nodes(edges))
                elif not isinstance(resolved, ConstantCoefficient | FittedCoefficient):
                    resolved(np.array([start, end]))  # raises unless it is finite at both ends
            values[name] = resolved
            all_edges.append(edges)
        return cls(ReadOnlyDict(values), np.unique(np.concatenate(all_edges)))

    @property
    def end(self) -> float:
        """The last time that the schedule covers."""
        return float(self.edges[-1])

    def __call__(self, t: float | Array) -> list[Array]:
        """Return (omega2, center, force) or (D, gamma, center) at the times `t`."""
        return [value(t) for value in islice(self.values.values(), HARMONIC_COEFFICIENT_COUNT)]

    def evaluate_by_name(self, t: float) -> dict[str, float]:
        """Return every coefficient of a scalar problem at the time `t`."""
        return {name: float(value(t)) for name, value in self.values.items()}

    def resample_functions(self) -> Schedule:
        """Return the same schedule with each function interpolated through other nodes."""
        return replace(
            self, values={name: value.resample_functions() for name, value in self.values.items()}
        )

    def add_probes(self, probes: tuple[tuple[str, Coefficient], ...], horizon: float) -> Schedule:
        """Return a schedule whose edges also resolve `probes`, scanned on the scale `horizon`."""
        edges = self.edges
        for name, probe in probes:
            with prefix_errors(name):
                edges = np.union1d(edges, probe.resolve_interval(edges[0], self.end, horizon).edges)
        return Schedule(self.values, edges, probes)

    def extend_until(self, coefficients: Mapping[str, Coefficient], end: float) -> Schedule:
        """Continue the schedule to a later time.

        Each added segment doubles the covered interval, so that how finely a time is scanned does
        not depend on `end`.

        Parameters
        ----------
        coefficients : mapping of str to Coefficient
            The problem's unresolved coefficients, whose callables are defined past `self.end`.
        end : float
            The last time to cover.

        Returns
        -------
        Schedule
            Its edges resolve this schedule's probes, but it does not store them.
        """
        segments = [self]
        while (start := segments[-1].end) < end:
            segment = self.from_coefficients(coefficients, start, min(2 * start, end), start)
            segments.append(segment.add_probes(self.probes, horizon=start))
        breaks = [segment.end for segment in segments[:-1]]
        values = {}
        for name in self.values:
            values[name] = Piecewise(breaks, [segment.values[name] for segment in segments])
        return Schedule(values, np.unique(np.concatenate([segment.edges for segment in segments])))


def _list_edges_and_nodes(edges: Array) -> Array:
    """Return the edges and the Gauss nodes of all panels, in ascending order."""
    nodes = gauss_legendre.compute_nodes(edges[:-1], edges[1:])
    return np.append(np.column_stack([edges[:-1], nodes]), edges[-1])
