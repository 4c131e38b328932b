"""A periodic grid in one dimension that follows its solution.

The solution always leaves an empty margin in the domain (in x) and in the band (the wavenumbers k
that the grid resolves). After each step, the occupied parts of both are measured. If either has
grown into its margin or has shrunk, the Fourier series is resampled on a new grid; otherwise the
margins are tapered to zero. The norm that either operation discards is added to the error of the
samples. The *field* is the potential or the drift velocity added to the harmonic trap.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, override

import numpy as np

from ermakov.core.arrays import Array
from ermakov.numerics.fourier import resample_periodic
from ermakov.problems.initial_states.samples import Samples
from ermakov.solvers.grid.integrator import Grid, WorkLimitError
from ermakov.solvers.grid.stepper import Stepper1D

MAX_POINT_COUNT = 2**17  # limits the memory, since every snapshot is kept
# Fractions of the domain or of the band that the solution occupies; empirical.
MAX_OCCUPANCY = 0.75  # above it, the grid grows
TARGET_OCCUPANCY = 0.55  # on a new grid
MIN_OCCUPANCY = 0.25  # below it, the grid shrinks
MARGIN_FRACTION = (1 - MAX_OCCUPANCY) / 2  # the empty part at either end
BOUNDARY_FRACTION = 0.02  # the part at either end in which the solution counts as wrapping around
OVERFLOW_TOLERANCE_FACTOR = 10  # the norm on the boundary, in units of the tolerance; empirical
FEATURE_POINT_FACTOR = 3  # raises the sufficient point count, so that the spacing can be halved
REFINEMENT_EXPONENT = 5  # a refinement of 1.15 then doubles the point and step counts of a drift
MIN_IMPLICIT_STEP_COUNT = 16  # steps on [0, T], without refinement
# Divides, at each step, a tolerance that was loosened for an inaccurate initial state; empirical.
TOLERANCE_DECAY_FACTOR = 1.5


@dataclass
class AdaptiveGrid(Grid[Samples]):
    """The regridding of a wavefunction, or of a density in a harmonic trap.

    Attributes
    ----------
    stepper : Stepper1D
        It detects features of the field that the grid does not resolve.
    requested_tolerance : float
        The tolerance of the integration.
    tolerance : float
        The relative norm that one regridding may discard.
    refinement : float
        The factor by which the band exceeds what the solution needs.
    sufficient_point_count : float
        The band is not widened beyond about this many points.
    max_spacing : float
        The largest spacing that resolves the features of the field that were found so far.
    step_tolerance_factor : float
        The ratio of the tolerance of a step to `requested_tolerance`.
    max_tolerance : float
        The limit on `tolerance`, unless the initial state is less accurate.
    base_point_count : float
        The initial `sufficient_point_count` without refinement.
    """

    step_overhead = 200  # empirical
    step_tolerance_factor: ClassVar[float] = 0.01  # or the grid would resolve the errors of steps
    max_tolerance: ClassVar[float] = np.inf
    base_point_count: ClassVar[float] = np.inf

    stepper: Stepper1D
    requested_tolerance: float
    tolerance: float
    refinement: float
    sufficient_point_count: float
    max_spacing: float = np.inf

    @override
    def accept_samples(self, t: float, samples: Samples) -> Samples:
        return self.regrid_samples(t, samples)

    @override
    def refine_before_step(self, samples: Samples, start: float, end: float) -> Samples | None:
        stepper = self.stepper
        if stepper.has_unresolved_feature(start, end, samples, self.tolerance):
            self.max_spacing = samples.spacing / 2
            point_count = FEATURE_POINT_FACTOR * len(samples.values)
            self.sufficient_point_count = max(self.sufficient_point_count, point_count)
            return self.regrid_samples(start, samples)
        can_double = self._can_double(samples)
        if can_double and stepper.causes_aliasing(start, end, samples, self.tolerance):
            return _double_point_count(samples)
        return None

    @override
    def recover_from_overflow(self, before: Samples, after: Samples) -> Samples | None:
        if self._reaches_boundary(after.values) or self._reaches_band_edge(after.values):
            return before
        return None

    def regrid_samples(self, t: float, samples: Samples) -> Samples:
        """Return the `samples` at the time `t` with tapered margins, or on a grid that fits better.

        Raises
        ------
        WorkLimitError
            If that grid has more than `MAX_POINT_COUNT` points.
        """
        count = len(samples.values)
        first, last = _find_occupied_range(samples.values, self.tolerance)
        lowest, highest = _find_occupied_range(_compute_spectrum(samples.values), self.tolerance)
        x_occupancy = (last - first + 1) / count
        mode_count = 2 * max(count // 2 - lowest, highest - count // 2) + 1
        # The lower bound enforces max_spacing, and the upper bound sufficient_point_count.
        min_k_occupancy = MAX_OCCUPANCY * samples.spacing / self.max_spacing
        max_k_occupancy = self.sufficient_point_count * TARGET_OCCUPANCY**2 / (x_occupancy * count)
        k_occupancy = max(self.refinement * mode_count / count, min_k_occupancy)
        is_band_capped = k_occupancy > max_k_occupancy
        k_occupancy = min(k_occupancy, max_k_occupancy)

        has_margins = min(first, count - 1 - last) > MARGIN_FRACTION * count
        is_too_large = min(x_occupancy, k_occupancy) <= MIN_OCCUPANCY
        if has_margins and k_occupancy < MAX_OCCUPANCY and not is_too_large:
            samples = _taper_margins(samples, taper_band=not is_band_capped)
        else:
            # Choose the spacing and then the domain, so that both have the target occupancy.
            resampled_count = _round_to_fft_length(count * k_occupancy / TARGET_OCCUPANCY)
            new_count = _round_to_fft_length(x_occupancy * resampled_count / TARGET_OCCUPANCY)
            offset = round((first + last) / 2 * resampled_count / count - new_count / 2)
            samples = self._resample_window(samples, resampled_count, offset, new_count)
        if len(samples.values) > MAX_POINT_COUNT:
            raise WorkLimitError(
                f"at t = {t:.3g} the grid needs over {MAX_POINT_COUNT:,} points; "
                f"{self.stepper.work_limit_advice}"
            )
        return samples

    def _resample_window(
        self, samples: Samples, resampled_count: int, offset: int, new_count: int
    ) -> Samples:
        """Resample the domain at `resampled_count` points, and keep `new_count` from `offset` on.

        The window may extend past either end of the old domain, where it is filled with zeros.
        """
        resampled = resample_periodic(samples.values, resampled_count)
        first = max(offset, 0)
        stop = offset + new_count
        values = np.zeros(new_count, samples.values.dtype)
        values[max(-offset, 0) : resampled_count - offset] = resampled[first:stop]
        discarded = np.linalg.norm(np.append(resampled[:first], resampled[stop:]))
        error = samples.error + discarded / np.linalg.norm(resampled)
        if resampled_count < len(samples.values):  # the band was truncated too
            error += self.tolerance
        spacing = samples.length / resampled_count
        return Samples(samples.origin + offset * spacing, spacing, values, error)

    def _can_double(self, samples: Samples) -> bool:
        return 2 * len(samples.values) <= min(self.sufficient_point_count, MAX_POINT_COUNT)

    def _reaches_boundary(self, values: Array) -> bool:
        count = int(BOUNDARY_FRACTION * len(values)) + 1
        fraction = np.linalg.norm([values[:count], values[-count:]]) / np.linalg.norm(values)
        return bool(fraction > OVERFLOW_TOLERANCE_FACTOR * self.tolerance)

    def _reaches_band_edge(self, values: Array) -> bool:
        return self._reaches_boundary(_compute_spectrum(values))


class DriftGrid(AdaptiveGrid):
    """The regridding of a density with a drift, which takes long implicit steps."""

    step_tolerance_factor = 1.0  # diffusion damps fine detail, and with it the errors of steps
    max_tolerance = 1e-7  # mass that is discarded is never recovered
    base_point_count = 2048  # no band resolves a kink, but finite differences still converge

    @override
    def accept_samples(self, t: float, samples: Samples) -> Samples:
        """Also tighten a tolerance that was loosened for an inaccurate initial state."""
        samples = super().accept_samples(t, samples)
        final_tolerance = min(self.requested_tolerance, self.max_tolerance)
        self.tolerance = max(final_tolerance, self.tolerance / TOLERANCE_DECAY_FACTOR)
        return samples

    @override
    def compute_max_step(self, t: float) -> float:
        """Return a limit for a step from `t` that is halved at each refinement.

        Extrapolation underestimates the error of a step that spans many relaxation times. Two
        integrations that took the same such step would agree, and both be wrong.
        """
        step_count = MIN_IMPLICIT_STEP_COUNT * self.refinement**REFINEMENT_EXPONENT
        return max(self.stepper.problem.T, t) / step_count

    @override
    def recover_from_overflow(self, before: Samples, after: Samples) -> Samples | None:
        if self._can_double(before) and self._reaches_band_edge(after.values):
            return _double_point_count(before)  # a kink fills the band however short the step is
        mass_change = abs(after.values.sum() / before.values.sum() - 1)
        has_lost_mass = mass_change > OVERFLOW_TOLERANCE_FACTOR * self.max_tolerance
        return before if has_lost_mass or self._reaches_boundary(after.values) else None


def _compute_spectrum(values: Array) -> Array:
    """Return the Fourier coefficients in the order of ascending wavenumber."""
    return np.fft.fftshift(np.fft.fft(values))


def _double_point_count(samples: Samples) -> Samples:
    values = resample_periodic(samples.values, 2 * len(samples.values))
    return replace(samples, spacing=samples.spacing / 2, values=values)


def _taper_margins(samples: Samples, taper_band: bool) -> Samples:
    """Taper the margins to zero. Rounding errors that wrap around would grow at every step."""
    # The distance from the nearer end, in units of the margin and in the order of the FFT.
    edge_distances = (0.5 - np.abs(np.fft.fftfreq(len(samples.values)))) / MARGIN_FRACTION
    taper = np.sin(np.pi / 2 * np.minimum(edge_distances, 1)) ** 2
    spectrum = np.fft.fft(np.fft.fftshift(taper) * samples.values)
    values: Array = np.fft.ifft(taper * spectrum if taper_band else spectrum)
    if not np.iscomplexobj(samples.values):
        values = values.real.copy()
    discarded = np.linalg.norm(values - samples.values) / np.linalg.norm(values)
    return replace(samples, values=values, error=samples.error + float(discarded))


def _find_occupied_range(values: Array, tolerance: float) -> tuple[int, int]:
    """Return the first and the last index, omitting the relative norm `tolerance` on each side."""
    weights = np.abs(values) ** 2
    negligible_weight = tolerance**2 * weights.sum()
    leading_count = np.searchsorted(np.cumsum(weights), negligible_weight)
    trailing_sums = np.cumsum(weights[::-1])
    trailing_count = np.searchsorted(trailing_sums, negligible_weight)
    return int(leading_count), len(values) - 1 - int(trailing_count)


def _round_to_fft_length(min_length: float) -> int:
    """Round up to 4, 5, 6 or 7 times a power of two, and to at least 32."""
    power_of_two = 2 ** max(int(np.log2(min_length)) - 2, 3)
    return power_of_two * max(int(np.ceil(min_length / power_of_two)), 4)
