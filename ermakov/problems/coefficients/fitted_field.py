"""A low-rank piecewise polynomial that replaces a user's potential or drift after a solve.

The fit makes a solution independent of the user's callable, and lets it be saved. The field is
treated as a matrix with one row for each time and one column for each position. Panels in x resolve
a random sum of its rows, and panels in t a random sum of its columns. The values at the Gauss nodes
of both are factorized, and the result is validated at random points.

A *panel* is a subinterval on which a function is accurately a polynomial, and its ends are *edges*;
see `resolution`. The *visited* range is the interval of x that the solver's grids covered, and a
*margin* extends it at each end.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple, override

import numpy as np

from ermakov.core.arrays import Array, as_finite_array, iterate_chunks
from ermakov.core.errors import InputError
from ermakov.numerics import gauss_legendre
from ermakov.numerics.gauss_legendre import NODE_COUNT
from ermakov.problems.coefficients.fields import Field
from ermakov.problems.coefficients.low_rank import factorize_rows
from ermakov.problems.coefficients.resolution import resolve_panels

# Relative misfit of the random sum of rows or columns; that of a single one may be larger.
PANEL_TOLERANCE = 1e-12
RANK_TOLERANCE = 1e-11  # relative error of the factorization; empirical
STATIC_TOLERANCE = 1e-14  # a smaller relative variation of the weights in time is rounding
VALIDATION_TOLERANCE = 1e-7  # a fit that is worse at unseen points is discarded
VALIDATION_POINT_COUNT = 256  # random positions, and at most as many times; empirical
JUMP_PANEL_FRACTION = 1e-9  # a panel narrower than this fraction of the interval holds a jump
MAX_STEPS_PER_PANEL = 8  # so that each time step of the solver holds some of a panel's test points
COLUMN_STRIDE = 5  # stride over the nodes in x; a few per panel show how the field varies in time
# Lower bound on a column's scale, relative to the largest in the visited range; empirical.
MIN_SCALE_FRACTION = 1e-4
FLAT_SAMPLE_COUNT = 257  # positions across the range at which flatness is tested; empirical
FLAT_POINT_COUNT = 8  # samples tested at each end, about 3% of the range
FLAT_TOLERANCE = 1e-9  # relative to the variation across the range; above the error of the fit
MARGIN_GROWTH = 8  # approximate length ratio of consecutive segments in a margin
BLOCK_VALUE_COUNT = 2**17  # values that are evaluated together and stay in the cache


class FittedField(Field):
    """The field Σₖ weightₖ(t) basisₖ(x), each factor a polynomial on panels.

    Outside its range of x it holds its value at the nearest end.

    Parameters
    ----------
    name : str
        "potential" or "drift".
    x_edges, t_edges : ndarray
        The boundaries of the panels.
    basis : ndarray, shape (rank, 16 × panels in x)
        Values at the Gauss nodes in x.
    weights : ndarray, shape (16 × panels in t + 2, rank)
        Values at the Gauss nodes in t, then at t = 0 and at t = T.
    source : Field, optional
        The user's function, which is used past T. A loaded solution has none.
    """

    def __init__(
        self,
        name: str,
        x_edges: Array,
        t_edges: Array,
        basis: Array,
        weights: Array,
        source: Field | None = None,
    ) -> None:
        self.name = name
        self.source = source
        self.x_edges = as_finite_array("x_edges", x_edges)
        self.t_edges = as_finite_array("t_edges", t_edges)
        self.basis = as_finite_array("basis", basis)
        self.weights = as_finite_array("weights", weights)
        self.x_range = (float(self.x_edges[0]), float(self.x_edges[-1]))
        self._is_static = bool((self.weights == self.weights[0]).all())
        panel_basis = self.basis.reshape(len(basis), len(x_edges) - 1, NODE_COUNT)
        series = panel_basis @ gauss_legendre.TO_CHEBYSHEV
        self._series = series.transpose(2, 0, 1).copy()  # (degree, rank, panel)
        self._panel_weights = self.weights[:-2].reshape(len(t_edges) - 1, NODE_COUNT, len(basis))

    def export_state(self) -> dict[str, Array]:
        """Return the constructor's arrays, under their stored names."""
        return {
            "x_edges": self.x_edges,
            "t_edges": self.t_edges,
            "basis": self.basis,
            "weights": self.weights,
        }

    @override
    def require_defined_until(self, end: float) -> None:
        if self.source is None and end > self.t_edges[-1]:
            raise InputError(
                f"{self.name}: a function is saved only up to T = {self.t_edges[-1]:g}; "
                f"got t = {end:g}. Solve the original problem with a larger T"
            )

    @override
    def tabulate_values(self, x: Array, t: Array) -> Array:
        is_late = t > self.t_edges[-1]
        if not is_late.any():
            return self._evaluate_fit(x, t)
        self.require_defined_until(t.max())
        assert self.source is not None
        if is_late.all():
            return self.source.tabulate_values(x, t)
        rows = np.broadcast_to(x, (len(t), x.shape[-1]))
        late_values = self.source.tabulate_values(rows[is_late], t[is_late])
        values = self._evaluate_fit(rows, t).astype(late_values.dtype)
        values[is_late] = late_values
        return values

    def is_flat_at_ends(self, t: float) -> bool:
        """Return whether the field at time `t` is flat at both ends, as beside a finite well."""
        values = self.evaluate_at_time(np.linspace(*self.x_range, FLAT_SAMPLE_COUNT), t)
        variation = max(np.ptp(values[:FLAT_POINT_COUNT]), np.ptp(values[-FLAT_POINT_COUNT:]))
        return bool(variation <= FLAT_TOLERANCE * np.ptp(values))

    def extend_with_source(self) -> Field:
        """Return a field that equals this one within `x_range`, and its `source` outside."""
        return _ExtendedField(self)

    def _evaluate_fit(self, x: Array, t: Array) -> Array:
        if self._is_static:
            weights = self.weights[:1]
        else:
            t_panel, t_fraction = _locate_points(self.t_edges, t)
            interpolation = gauss_legendre.compute_interpolation_weights(t_fraction)[:, None]
            weights = (interpolation @ self._panel_weights[t_panel])[:, 0]
            weights[t <= self.t_edges[0]] = self.weights[-2]
            weights[t >= self.t_edges[-1]] = self.weights[-1]
        x_panel, x_fraction = _locate_points(self.x_edges, x)
        first_panel = int(x_panel.min())
        stop_panel = int(x_panel.max()) + 1
        series: Array = weights @ self._series[:, :, first_panel:stop_panel]
        index = np.arange(len(weights))[:, None] * series.shape[-1] + (x_panel - first_panel)

        # Clenshaw's recurrence, with the coefficients of each point's own panel.
        argument = 4 * x_fraction - 2  # twice the panel's coordinate in [−1, 1]
        current = np.zeros(index.shape)
        previous = np.zeros(index.shape)
        for coefficients in series[:0:-1]:
            following = coefficients.take(index) + argument * current - previous
            previous = current
            current = following
        return series[0].take(index) + argument / 2 * current - previous


class _ExtendedField(Field):
    """A fitted field within its range of x, and the user's function outside."""

    def __init__(self, fitted: FittedField) -> None:
        self.name = fitted.name
        self._fitted = fitted

    @override
    def tabulate_values(self, x: Array, t: Array) -> Array:
        low, high = self._fitted.x_range
        assert self._fitted.source is not None
        outside = self._fitted.source.tabulate_values(x, t)
        return np.where((low <= x) & (x <= high), self._fitted.tabulate_values(x, t), outside)


def _locate_points(edges: Array, points: Array) -> tuple[Array, Array]:
    """Return each point's panel, and its fraction of that panel, clipped to [0, 1]."""
    panel = gauss_legendre.find_panel(edges, points)
    return panel, np.clip((points - edges[panel]) / (edges[panel + 1] - edges[panel]), 0, 1)


def compress_rows(blocks: Iterable[Array], scales: Array) -> tuple[Array, Array]:
    """Factorize the values of a field into the `basis` and `weights` of a `FittedField`.

    Parameters
    ----------
    blocks : iterable of ndarray, shape (times, points)
        The values at consecutive times, in the order of the rows of `weights`.
    scales : ndarray, shape (points,)
        The magnitude at each position to which `RANK_TOLERANCE` is relative.

    Returns
    -------
    basis : ndarray, shape (rank, points)
    weights : ndarray, shape (all times, rank)
    """
    basis, weights = factorize_rows(blocks, scales, RANK_TOLERANCE)
    if np.ptp(weights, axis=0).max() <= STATIC_TOLERANCE * np.abs(weights).max():
        weights[:] = weights[0]  # so that the fit is known to be static
    return basis * scales, weights


class VisitedRegion(NamedTuple):
    """Where and how finely a solver evaluated a field.

    Attributes
    ----------
    times : ndarray, shape (steps + 1,)
        The boundaries of its steps, from 0 to T.
    windows : ndarray, shape (grids, 2)
        The first and the last x of each grid.
    spacing : float
        The smallest distance between two grid points.
    extra_positions : ndarray
        Other positions that observables need, such as the minimum of the trap.
    max_evaluation_count : float
        How many values of the field a fit may compute.
    """

    times: Array
    windows: Array
    spacing: float
    extra_positions: Array
    max_evaluation_count: float


class _FitError(Exception):
    """The fit needs too many evaluations of the field, or fails its validation."""


def fit_field(field: Field, region: VisitedRegion) -> FittedField | None:
    """Replace `field` by a piecewise polynomial on `region` and, if possible, a margin around it.

    Parameters
    ----------
    field : Field
        The user's function.
    region : VisitedRegion
        Where the solver evaluated it.

    Returns
    -------
    FittedField or None
        None if the field is too detailed, as one with a moving kink or with noise is.
    """
    for has_margin in (True, False):
        try:
            return _FieldFitter(field, region).compute_fit(has_margin)
        except Exception:  # the user's function may also fail where the solver never evaluated it
            continue
    return None


class _FieldFitter:
    """One attempt to fit a field, with its own random numbers and count of evaluations."""

    def __init__(self, field: Field, region: VisitedRegion) -> None:
        self._field = field
        self._region = region
        self._evaluation_count = 0
        self._rng = np.random.default_rng(0)
        self._low = region.windows[:, 0].min()
        self._high = region.windows[:, 1].max()
        self._end = region.times[-1]
        self._is_static = field.is_static(np.linspace(self._low, self._high, 9), 0, self._end)
        midpoints = (region.times[1:] + region.times[:-1]) / 2
        self._sample_times = np.zeros(1) if self._is_static else np.r_[0, midpoints, self._end]

    def compute_fit(self, has_margin: bool) -> FittedField:
        """Fit the visited range of x, and a margin if `has_margin`, or raise `_FitError`."""
        x_edges = self._find_x_edges(has_margin)
        x = _compute_nodes(x_edges)
        scales = self._compute_column_scales(x)
        if self._is_static:
            t_edges = np.array([0, self._end])
            basis = self._field(x, self._sample_times)
            weights = np.ones((NODE_COUNT + 2, 1))
        else:
            t_edges = self._find_t_edges(x, scales)
            t = np.append(_compute_nodes(t_edges), [0, self._end])
            basis, weights = compress_rows(self._evaluate_blocks(x, t), scales)
        fitted = FittedField(self._field.name, x_edges, t_edges, basis, weights, self._field)
        self._validate_fit(fitted, scales[::NODE_COUNT])
        return fitted

    def _evaluate_blocks(self, x: Array, t: Array) -> Iterator[Array]:
        self._evaluation_count += x.size * t.size
        if self._evaluation_count > self._region.max_evaluation_count:
            raise _FitError
        for chunk in iterate_chunks(len(t), BLOCK_VALUE_COUNT // len(x)):
            yield self._field(x, t[chunk])

    def _find_x_edges(self, has_margin: bool) -> Array:
        """Return the panel edges in x.

        The visited range and each segment of a margin are resolved separately, so that large
        distant values do not loosen the tolerance elsewhere.
        """
        random_weights = self._rng.uniform(1, 2, len(self._sample_times))

        def sum_rows(x: Array) -> Array:
            total = np.zeros(x.size)
            row_count = 0
            for block in self._evaluate_blocks(x.ravel(), self._sample_times):
                total += random_weights[row_count : row_count + len(block)] @ block
                row_count += len(block)
            return total.reshape(x.shape)

        width = self._high - self._low
        bounds = [self._low, self._high]
        if has_margin:
            extra = self._region.extra_positions
            left = _compute_margin_distances(width, self._low - extra.min(initial=self._low))
            right = _compute_margin_distances(width, extra.max(initial=self._high) - self._high)
            bounds = [*(self._low - left[::-1]), *bounds, *(self._high + right)]
        edges = []
        for start, end in pairwise(bounds):
            # Only the visited segment is scanned for narrow features, at half the grid spacing.
            scan_count = int(2 * width / self._region.spacing) if start == self._low else 0
            segment_edges, _ = resolve_panels(
                sum_rows, start, end, end - start, scan_count=scan_count, tolerance=PANEL_TOLERANCE
            )
            edges.append(segment_edges)
        return np.unique(np.concatenate(edges))

    def _compute_column_scales(self, x: Array) -> Array:
        """Return the largest magnitude in each node's panel, with a floor set by the grids."""
        blocks = self._evaluate_blocks(x, self._sample_times)
        largest = np.max([np.abs(block).max(axis=0) for block in blocks], axis=0)
        scales = largest.reshape(-1, NODE_COUNT).max(axis=1).repeat(NODE_COUNT)
        centers = self._region.windows.mean(axis=1)
        visited = scales[(self._low <= x) & (x <= self._high)]
        floor = max(np.interp(centers, x, scales).max(), MIN_SCALE_FRACTION * visited.max())
        return np.maximum(scales, floor or scales.max() or 1)

    def _find_t_edges(self, x: Array, scales: Array) -> Array:
        """Resolve the time dependence at some of the nodes `x`, whose magnitudes are `scales`."""
        x = x[::COLUMN_STRIDE]
        divisors: Array = scales[::COLUMN_STRIDE] * len(x)
        random_weights = self._rng.uniform(1, 2, len(x)) / divisors

        def sum_columns(t: Array) -> Array:
            sums = [block @ random_weights for block in self._evaluate_blocks(x, t.ravel())]
            return np.concatenate(sums).reshape(t.shape) + 1  # so that no sum cancels to noise

        step_edges = _group_steps(self._region.times)
        end = self._end
        edges, _ = resolve_panels(sum_columns, 0, end, end, step_edges, 0, PANEL_TOLERANCE)
        return edges

    def _validate_fit(self, fitted: FittedField, panel_scales: Array) -> None:
        """Compare the fit with the field at random positions and a random time in some steps."""
        times = self._region.times
        t = self._rng.uniform(times[:-1], times[1:])[:: len(times) // VALIDATION_POINT_COUNT + 1]
        x = self._rng.uniform(self._low, self._high, VALIDATION_POINT_COUNT)
        allowed = VALIDATION_TOLERANCE * panel_scales[gauss_legendre.find_panel(fitted.x_edges, x)]
        errors: Array = np.abs(fitted(x, t) - self._field(x, t))
        if (errors > allowed).any():
            raise _FitError


def _compute_nodes(edges: Array) -> Array:
    """Return all Gauss nodes. A panel that holds a jump is sampled at its right edge alone."""
    is_jump = np.diff(edges) < JUMP_PANEL_FRACTION * np.ptp(edges)
    left: Array = np.where(is_jump, edges[1:], edges[:-1])
    return gauss_legendre.compute_nodes(left, edges[1:]).ravel()


def _compute_margin_distances(width: float, distance: float) -> Array:
    """Return geometrically growing distances that end at `distance` + `width`."""
    count = 1 + int(np.log1p(distance / width) / np.log(MARGIN_GROWTH))
    return np.geomspace(distance + width, width, count)[::-1]


def _group_steps(times: Array) -> Array:
    """Return some of `times`, at most `MAX_STEPS_PER_PANEL` shortest steps apart."""
    edges = [times[0]]
    shortest = np.inf
    for start, end in pairwise(times.tolist()):
        shortest = min(shortest, end - start)
        if end - edges[-1] > MAX_STEPS_PER_PANEL * shortest:
            edges.append(start)
            shortest = end - start
    return np.array(edges)
