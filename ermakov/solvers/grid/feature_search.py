"""The search, along the whole evolution, for features of a potential or a drift that a step missed.

A time step samples the field at a few times. After each step the field is scanned densely at probes
that follow the state, and compared with its polynomial through the step's Gauss nodes. A pulse, a
jump in time, or a barrier that a moving frame crossed adds breakpoints, and the step is repeated.

The *field* is the potential or the drift velocity added to the harmonic trap. A *probe* is a
position or a path at which it is sampled, and a *scan* is a set of probes and times. A *breakpoint*
is a time that no step may cross. The *horizon* is T, or the start of the step if that is later.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np

from ermakov.core.arrays import Array, Function, iterate_chunks
from ermakov.core.validation import prefix_errors
from ermakov.numerics.gauss_legendre import (
    NODE_FRACTIONS,
    compute_interior_times,
    compute_interpolation_weights,
)
from ermakov.problems.coefficients.breakpoints import SCAN_POINT_COUNT
from ermakov.problems.coefficients.fields import Field
from ermakov.problems.coefficients.resolution import EDGE_PROBE_FRACTIONS, resolve_panels
from ermakov.problems.equations import Problem
from ermakov.problems.initial_states.samples import Samples


class _ScanSize(NamedTuple):
    """The resolution of a scan."""

    time_count: int  # times in an interval as long as the horizon
    probe_count: int  # probes in the width of the state


# One scan finds short pulses and the other narrow ones. A function that takes no arrays costs a
# Python call for each value, and so gets fewer probes.
SCANS = (_ScanSize(SCAN_POINT_COUNT, 64), _ScanSize(SCAN_POINT_COUNT // 16, 1024))
POINTWISE_SCANS = (_ScanSize(SCAN_POINT_COUNT, 16), _ScanSize(SCAN_POINT_COUNT // 64, 256))
MAX_COVERED_TRAVEL = 1  # widths of the state in one step, up to which probes stay at rest
MIN_TIME_COUNT = 17  # times that are scanned in one step
TIMES_PER_CROSSING = 16  # times that are scanned while a frame travels the width of the state
LOOSEST_TOLERANCE = 1e-6  # the finer integrations reuse the search of a coarse first one
# A step may miss the tolerance times its fraction of the horizon, which counts as at least this.
MIN_STEP_FRACTION = 1e-2
NOISE_LEVEL = 1e-6  # relative; a function in single precision deviates this much everywhere
KINK_TIME_COUNT = 129  # times at which a kink is tracked through a step
KINK_DIFFERENCE_ORDER = 6  # removes the smooth part of the field
MIN_KINK_DELAY = 4  # time samples that a kink takes between adjacent probes, to measure its speed
MIN_KINK_HEIGHT = 0.05  # the height of a kink, as a fraction of the deviation that it explains
# Distances between the probes that track a kink, in widths of the state. The kink crosses the
# largest in MIN_KINK_DELAY samples if it takes the whole step to cross half of the state.
KINK_PROBE_GAPS = 2.0 ** -np.arange(6, 22)
PANEL_TOLERANCE = 1e-9  # finer than any step, and above the rounding of a probe's path
JUMP_PANEL_FRACTION = 1e-10  # a panel narrower than this fraction of the horizon holds a jump
JUMP_SEARCH_POINT_COUNT = 65  # each pass narrows the interval of a jump 64-fold
JUMP_SEARCH_PASS_COUNT = 5  # 64⁵ parts of such a panel reach the rounding of t
KINK_SWEEP_FACTOR = 1.5  # a kink explains deviations within this multiple of its travel; empirical
MAX_STATIC_PROBE_COUNT = 16  # probes at which a field is tested for time dependence
RESCAN_PROBE_DIVISOR = 4  # a finer integration rescans a verified interval with fewer probes
GOLDEN_FRACTION = (5**0.5 - 1) / 2  # its multiples are evenly distributed modulo one
BLOCK_VALUE_COUNT = 2**17  # values that are compared together and stay in the cache


class CompletedStep(NamedTuple):
    """A step that has passed the solver's own error test.

    Attributes
    ----------
    start, end : float
        The times of the step.
    states : tuple of Samples
        The solution at both times, in the grid's coordinate ξ.
    frame : ndarray of shape (2, 16), or None
        The center q and the width ρ at the step's Gauss nodes, with x = q + ρξ. None means x = ξ.
    """

    start: float
    end: float
    states: tuple[Samples, Samples]
    frame: Array | None


class _FieldScan(NamedTuple):
    """The times and the probes at which to sample the field.

    Attributes
    ----------
    fractions : ndarray of shape (times,)
        The times, as fractions of the step.
    paths : ndarray of shape (probes,) or (16, probes)
        The positions of probes at rest, or of moving probes at each Gauss node of the step.
    amplitudes : ndarray of shape (probes,)
        The amplitude of the state at each probe, relative to its peak.
    state_width : float
        The width in x of the region that the state occupies.
    """

    fractions: Array
    paths: Array
    amplitudes: Array
    state_width: float


class FeatureSearch:
    """The breakpoints of one problem's field, shared by integrations in one coordinate system."""

    def __init__(self) -> None:
        self._breakpoints: list[float] = [np.inf]
        self._verified_times = [0.0]  # the field is smooth between consecutive ones

    def get_next_breakpoint(self, t: float) -> float:
        """Return the first breakpoint after `t`, or infinity."""
        return self._breakpoints[bisect_right(self._breakpoints, t)]

    def add_missed_breakpoints(
        self, problem: Problem, step: CompletedStep, tolerance: float
    ) -> bool:
        """Search a step for features of the field, and add their times to the breakpoints.

        Parameters
        ----------
        problem : Problem
            It must have a field.
        step : CompletedStep
        tolerance : float
            The relative change of the state above which a feature counts.

        Returns
        -------
        bool
            Whether breakpoints were added, so that the step must be repeated.
        """
        field = problem.field
        assert field is not None
        horizon = max(problem.T, step.start)
        tolerance = min(tolerance, LOOSEST_TOLERANCE)
        spacing = step.states[0].spacing * (1 if step.frame is None else step.frame[1].max())
        # The scale of field × time: ħ for a potential, or a length for a drift velocity.
        impulse_scale = problem.constants.get("hbar", spacing)
        step_fraction = max((step.end - step.start) / horizon, MIN_STEP_FRACTION)
        threshold = tolerance * impulse_scale * step_fraction
        for scan in self._plan_scans(field, step, horizon, tolerance):
            if missed := _find_deviation(field, step, scan, threshold):
                with prefix_errors(field.name):
                    times = _locate_breakpoints(*missed, step, horizon)
                if len(times):
                    self._breakpoints = sorted({*self._breakpoints, *times.tolist()})
                    return True
        if step.end > self._verified_times[-1]:
            self._verified_times.append(step.end)
        return False

    def _plan_scans(
        self, field: Field, step: CompletedStep, horizon: float, tolerance: float
    ) -> Iterator[_FieldScan]:
        """Yield the scans that `step` needs, given what earlier integrations have verified."""
        duration = step.end - step.start
        first = bisect_right(self._verified_times, step.start) - 1
        last = bisect_left(self._verified_times, step.end)
        verified = np.array(self._verified_times[first : last + 1])
        is_verified = step.end <= verified[-1]
        if is_verified and len(verified) == 2:  # the step lies within one verified step
            return
        probes = _StateProbes(step, tolerance, horizon)
        x = probes.initial_positions
        stride = len(x) // MAX_STATIC_PROBE_COUNT + 1
        is_static = field.is_static(x[::stride], step.start, step.end)
        if is_static and not probes.is_moving:  # the stepper's probes have seen everything
            return
        is_vectorized = field.accepts_arrays(x[[0, -1]], step.start + duration / 2)
        short_scan, narrow_scan = SCANS if is_vectorized else POINTWISE_SCANS
        if is_verified:
            # The first integration's steps may have ended on a jump, or have resolved a pulse.
            midpoints = ((verified[1:] + verified[:-1]) / 2 - step.start) / duration
            fractions = np.union1d(_create_step_fractions(0), np.clip(midpoints, 0, 1))
            yield probes.follow_state(fractions, narrow_scan.probe_count // RESCAN_PROBE_DIVISOR)
            return
        if probes.is_moving:
            fractions = _create_step_fractions(TIMES_PER_CROSSING * probes.travel)
            yield probes.follow_state(fractions, narrow_scan.probe_count)
        if not is_static:
            for size in (short_scan, narrow_scan):
                fractions = _create_step_fractions(size.time_count * duration / horizon)
                yield probes.cover_state(fractions, size.probe_count)
            yield from _plan_formula_scans(field, step, probes, horizon)


class _StateProbes:
    """The positions that sample the state during one step.

    Parameters
    ----------
    step : CompletedStep
    tolerance : float
        The amplitude, relative to the peak, below which a position is not sampled.
    horizon : float
        The time scale of the integration.
    """

    def __init__(self, step: CompletedStep, tolerance: float, horizon: float) -> None:
        self._step = step
        self._xi, self._amplitudes = _compute_envelope(step.states, tolerance)
        self._shift = compute_probe_shift(step.end, horizon)
        self._paths = np.atleast_2d(_compute_paths(step, self._xi))
        self.initial_positions = self._paths[0]
        self.peak_position = float(self._paths[0, self._amplitudes.argmax()])
        self.low = self._paths[:, 0].min()
        self.high = self._paths[:, -1].max()
        self.width = float(np.ptp(self._paths[0]))
        # How far the frame carries an edge of the state, in widths of the state.
        self.travel = np.ptp(self._paths[:, [0, -1]], axis=0).max() / self.width
        self.is_moving = self.travel * len(self._xi) > 1  # by more than about one grid spacing

    def follow_state(self, fractions: Array, count: int) -> _FieldScan:
        """Return a scan at `fractions` of the step, with `count` probes that follow the frame."""
        xi = self._create_probe_positions(self._xi[0], self._xi[-1], count)
        amplitudes = np.interp(xi, self._xi, self._amplitudes)
        return _FieldScan(fractions, _compute_paths(self._step, xi), amplitudes, self.width)

    def cover_state(self, fractions: Array, count: int) -> _FieldScan:
        """Return a scan at `fractions` of the step, with `count` probes for each state width.

        The probes are at rest, which is cheaper, unless the state travels far.
        """
        if self.travel > MAX_COVERED_TRAVEL:
            return self.follow_state(fractions, count)
        x = self._create_probe_positions(self.low, self.high, ceil(count * (1 + self.travel)))
        amplitudes = np.max([np.interp(x, path, self._amplitudes) for path in self._paths], axis=0)
        return _FieldScan(fractions, x, amplitudes, self.width)

    def _create_probe_positions(self, low: float, high: float, count: int) -> Array:
        return low + (high - low) * (np.arange(count) + self._shift) / count


def _plan_formula_scans(
    field: Field, step: CompletedStep, probes: _StateProbes, horizon: float
) -> Iterator[_FieldScan]:
    """Yield scans where a formula allows a pulse that is too short or narrow for the others."""
    if (formula := field.slice_in_time(probes.peak_position)) is None:
        return
    duration = step.end - step.start
    centers = (np.array([*formula.breakpoints]) - step.start) / duration
    centers = np.append(centers[(centers > 0) & (centers < 1)], [0, 1])
    offsets = np.concatenate([-EDGE_PROBE_FRACTIONS[::2], [0], EDGE_PROBE_FRACTIONS[::2]])
    candidates = np.add.outer(centers, offsets)
    fractions = np.unique(np.clip(candidates, 0, 1))
    yield probes.follow_state(fractions, SCANS[0].probe_count)
    positions = field.find_breakpoints(step.start + duration / 2)
    positions = positions[(probes.low < positions) & (positions < probes.high)]
    if len(positions):
        uniform_fractions = _create_step_fractions(SCAN_POINT_COUNT * duration / horizon)
        fractions = np.union1d(fractions, uniform_fractions)
        yield _FieldScan(fractions, positions, np.ones(len(positions)), probes.width)


def compute_probe_shift(t: float, horizon: float) -> float:
    """Return a shift in [0, 1) that differs for every step, from its time `t` over `horizon`."""
    # The factor 1e6 gives even closely spaced times very different shifts.
    return (t / horizon * 1e6 * GOLDEN_FRACTION) % 1


def _create_step_fractions(count: float) -> Array:
    return np.linspace(0, 1, ceil(count) + MIN_TIME_COUNT)


def _compute_envelope(states: tuple[Samples, Samples], tolerance: float) -> tuple[Array, Array]:
    """Return the grid points that the state passes, and its amplitude over its peak."""
    before, after = states
    xi = before.compute_offsets(0)
    later_magnitudes = np.interp(xi, after.compute_offsets(0), np.abs(after.values))
    magnitudes = np.maximum(np.abs(before.values), later_magnitudes)
    from_left = np.maximum.accumulate(magnitudes)
    from_right = np.maximum.accumulate(magnitudes[::-1])[::-1]
    envelope = np.minimum(from_left, from_right)  # fills the nodes and gaps within the state
    # The convolution adds one point on either side.
    is_occupied = np.convolve(envelope > tolerance * envelope.max(), np.ones(3), "same") > 0
    return xi[is_occupied], envelope[is_occupied] / envelope.max()


def _compute_paths(step: CompletedStep, xi: Array) -> Array:
    """Return `_FieldScan.paths` for probes that are at rest at `xi` in the grid's coordinate."""
    if step.frame is None:
        return xi
    q, rho = step.frame
    offsets = np.outer(rho, xi)
    return q[:, None] + offsets


def _interpolate_paths(paths: Array, interpolation: Array) -> Array:
    """Return the positions on `paths`, with a row of `interpolation` weights for each time."""
    return paths if paths.ndim == 1 else paths[0] + interpolation @ (paths - paths[0])


def _find_deviation(
    field: Field, step: CompletedStep, scan: _FieldScan, threshold: float
) -> tuple[Function, float] | None:
    """Return the field along the probe that deviates most from its polynomial, and when it does."""
    at_nodes = field(scan.paths, compute_interior_times(step.start, step.end, NODE_FRACTIONS))
    times = compute_interior_times(step.start, step.end, scan.fractions)
    durations = np.gradient(times)
    integrals = np.zeros(len(scan.amplitudes))
    maxima = np.zeros(len(scan.amplitudes))
    for rows in iterate_chunks(len(times), BLOCK_VALUE_COUNT // len(scan.amplitudes)):
        interpolation = compute_interpolation_weights(scan.fractions[rows])
        deviations = interpolation @ at_nodes
        deviations -= field(_interpolate_paths(scan.paths, interpolation), times[rows])
        integrals += durations[rows] @ np.abs(deviations, out=deviations)
        maxima = np.maximum(maxima, deviations.max(axis=0))
    is_above_noise = maxima > NOISE_LEVEL * np.abs(at_nodes).max(axis=0)
    effects = integrals * scan.amplitudes * is_above_noise
    positions = np.atleast_2d(scan.paths)[0]
    while effects.max() > threshold:
        probe = effects.argmax()
        path = scan.paths[..., [probe]]
        kink_travel = _track_kink(field, step, path, maxima[probe], scan.state_width)
        if kink_travel is None:
            along_path = partial(_evaluate_along_path, field, step, path)
            polynomial = compute_interpolation_weights(scan.fractions) @ at_nodes[:, probe]
            return along_path, float(times[np.abs(polynomial - along_path(times)).argmax()])
        is_swept = np.abs(positions - positions[probe]) <= KINK_SWEEP_FACTOR * kink_travel
        effects[is_swept] = 0
    return None


def _track_kink(
    field: Field, step: CompletedStep, path: Array, deviation: float, state_width: float
) -> float | None:
    """Return how far a kink or a jump in x moves during the step, if one explains `deviation`.

    Such a feature reaches neighboring probes one after another, where a pulse reaches all at once.
    It stays within the state for the whole step, so the solver has seen it, and no finite set of
    breakpoints would remove it.
    """
    fractions = np.linspace(0, 1, KINK_TIME_COUNT)
    gaps = state_width * np.append(KINK_PROBE_GAPS, -KINK_PROBE_GAPS)
    offsets = np.outer(gaps, [1, 2, 3])  # three equally spaced probes for each gap
    x = _interpolate_paths(path, compute_interpolation_weights(fractions)) + offsets.ravel()
    values = field.tabulate_values(x, compute_interior_times(step.start, step.end, fractions)).real
    roughness = np.abs(np.diff(values, KINK_DIFFERENCE_ORDER, axis=0))
    arrival_indices = roughness.argmax(axis=0).reshape(offsets.shape)
    first_delay, second_delay = np.diff(arrival_indices).T
    delay = np.abs(first_delay + second_delay) / 2
    delay_change = np.abs(first_delay - second_delay)
    is_steady = delay_change <= delay / 2  # the speed is nearly constant
    heights = roughness.max(axis=0).reshape(offsets.shape).min(axis=1)
    is_tracked = (delay >= MIN_KINK_DELAY) & is_steady & (heights >= MIN_KINK_HEIGHT * deviation)
    if not is_tracked.any():
        return None
    return float(np.median(np.abs(gaps[is_tracked]) * KINK_TIME_COUNT / delay[is_tracked]))


def _evaluate_along_path(field: Field, step: CompletedStep, path: Array, t: Array) -> Array:
    times = t.ravel()
    interpolation = compute_interpolation_weights((times - step.start) / (step.end - step.start))
    return field(_interpolate_paths(path, interpolation), times).reshape(t.shape)


def _locate_breakpoints(
    along_path: Function, max_deviation_time: float, step: CompletedStep, horizon: float
) -> Array:
    """Return the jumps of `along_path` in `step`, or else the edges of panels that resolve it."""
    breakpoints = np.array([max_deviation_time])
    edges, _ = resolve_panels(
        along_path, step.start, step.end, horizon, breakpoints, tolerance=PANEL_TOLERANCE
    )
    is_narrow = np.diff(edges) < JUMP_PANEL_FRACTION * horizon
    # Each run of narrow panels brackets one jump.
    run_ends = edges[np.diff(is_narrow, prepend=False, append=False)]
    left, right = run_ends.reshape(-1, 2).T
    is_interior = (left > step.start) & (right < step.end)
    if is_interior.any():
        edges = _locate_jumps(along_path, left[is_interior], right[is_interior])
    is_inside = (edges > np.nextafter(step.start, np.inf)) & (edges < np.nextafter(step.end, 0))
    return edges[is_inside]


def _locate_jumps(function: Function, left: Array, right: Array) -> Array:
    """Return the first time after the jump of `function` in each interval [`left`, `right`]."""
    rows = np.arange(len(left))
    for _ in range(JUMP_SEARCH_PASS_COUNT):
        times = np.linspace(left, right, JUMP_SEARCH_POINT_COUNT, axis=1)
        steepest = np.abs(np.diff(function(times))).argmax(axis=1)
        left = times[rows, steepest]
        right = times[rows, steepest + 1]
    return right
