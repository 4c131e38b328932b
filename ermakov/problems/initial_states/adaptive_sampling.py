"""Conversion of a profile on the line, of unknown position and scale, to `Samples`.

A survey on a logarithmic grid finds the interval that holds the norm. That interval is sampled on
a uniform grid, whose point count doubles until the Fourier series through the samples predicts the
profile between them. If heavy tails make the interval too long, the tolerance is relaxed and the
tails are integrated separately. Finally the modes that lie below the error are dropped.

A *profile* is the function of x that a user gives as an initial state. Its *norm* is
∫|profile|^power, with power 1 for a density and 2 for a wavefunction. A *cell* is the interval
between two samples.
"""

import math
from collections.abc import Collection
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from ermakov.core.arrays import Array, Function
from ermakov.core.errors import InputError
from ermakov.numerics import gauss_legendre
from ermakov.numerics.fourier import compute_wavenumbers, synthesize_periodic
from ermakov.problems.coefficients.resolution import EDGE_PROBE_FRACTIONS, compute_edge_misfit
from ermakov.problems.initial_states import profiles
from ermakov.problems.initial_states.samples import Samples

# Survey points on each side of zero. The first count puts them 3% apart; the second is used if the
# first finds only zeros.
PROBE_COUNTS = (2048, 2**18)
PEAK_REFINEMENT_COUNT = 5  # passes of the survey around sharp peaks; empirical
# Fraction of a peak's height at which its width is measured, which gives 6.1 σ for a Gaussian.
PEAK_EDGE_FRACTION = 1e-2
# Offsets from the highest peak, in units of that width. A Gaussian is nonzero within 38 σ, and
# MAX_SAMPLE_COUNT resolves about 50,000 σ.
DISTANT_PROBES = np.linspace(-(2**13), 2**13, 2**11 + 1)
MAX_DISTANT_PEAK_COUNT = 1024  # bounds the cost of the second survey
TOLERANCES = 10.0 ** np.arange(-14, -1, 2)  # heavy tails use the first one that can be met
MIN_SAMPLE_COUNT = 512  # empirical
MAX_SAMPLE_COUNT = 2**17  # bounds time and memory
# Offset of the check points, in cells: a golden section with few bits, so that it adds exactly.
CHECK_OFFSET = 400531 / 2**20
MAX_NOISE = 1e-6  # a smaller error that doubling no longer reduces is noise in the profile
SAFETY_FACTOR = 4.0  # multiplies the error estimate; empirical
MAX_ERROR = 0.5  # relative error above which the samples are rejected


class Survey(NamedTuple):
    """A profile at unevenly spaced positions.

    Attributes
    ----------
    x, magnitudes, fractions : ndarray, shape (points,)
        Ascending positions, |profile| there, and the fraction of the norm around each.
    breakpoints : ndarray
        The positions at which the profile may have a narrow feature.
    """

    x: Array
    magnitudes: Array
    fractions: Array
    breakpoints: Array


def sample_profile(
    profile: Function,
    is_complex: bool,
    breakpoints: Collection[float] = (),
    probes: Array | None = None,
    tolerance: float = 0.0,
) -> Samples:
    """Sample a profile on a uniform grid that covers and resolves it.

    Parameters
    ----------
    profile : callable
        Maps an array of x to values of the same shape.
    is_complex : bool
        Whether it is a wavefunction, whose norm is ∫|ψ|², instead of a density.
    breakpoints : collection of float
        Positions at which it may have a narrow feature.
    probes : ndarray, optional
        Ascending positions that cover its support. By default the whole line is searched.
    tolerance : float
        A relative error below which the grid need not be refined.

    Returns
    -------
    Samples

    Raises
    ------
    InputError
        If the profile is zero, not finite or not resolved, or has no finite second moment.
    """
    power = 2 if is_complex else 1  # the equation conserves ∫|profile|^power
    validated = partial(profiles.evaluate_validated, profile, is_complex)
    survey = _survey_profile(profile, power, breakpoints, probes)
    if probes is None and not breakpoints and len(peaks := _find_distant_peaks(profile, survey)):
        survey = _survey_profile(profile, power, peaks, None)
    left_tail_norms = survey.fractions.cumsum()
    right_tail_norms = survey.fractions[::-1].cumsum()
    candidates: list[Samples] = []
    for target in np.maximum(TOLERANCES, tolerance):
        # Truncate each tail where it holds half of target^power, the norm that may be omitted.
        left_count = max(int(np.searchsorted(left_tail_norms, target**power / 2)) - 1, 0)
        right_count = max(int(np.searchsorted(right_tail_norms, target**power / 2)) - 1, 0)
        low = survey.x[left_count]
        high = survey.x[-1 - right_count]
        if candidates and high - low > candidates[-1].length / 2:
            continue  # a looser tolerance helps only if it at least halves the interval
        samples = _sample_interval(validated, power, low, high, survey, target)
        truncated_norm = left_tail_norms[left_count] + right_tail_norms[right_count]
        truncation_error = truncated_norm ** (1 / power)
        error = SAFETY_FACTOR * (samples.error + min(truncation_error, target))
        candidates.append(replace(samples, error=error))
        if samples.error <= 10 * target:
            break
    best = min(candidates, key=lambda candidate: candidate.error)
    if best.error > MAX_ERROR:
        raise InputError(
            f"{MAX_SAMPLE_COUNT:,} points do not resolve it between x = {low:.6g} and {high:.6g}; "
            "widen its narrowest feature or shorten its support"
        )
    has_tails = len(candidates) > 1
    return _drop_negligible_modes(_add_tails(best, profile, power) if has_tails else best)


def _survey_profile(
    profile: Function, power: int, breakpoints: Collection[float], probes: Array | None
) -> Survey:
    """Evaluate the profile at `probes`, or at every scale, and more densely around sharp peaks."""
    # Each nonzero breakpoint, and two positions just beyond it.
    nearby = [point * side for point in breakpoints if point for side in (1, 1 + 1e-9, 1 + 1e-5)]
    for count in PROBE_COUNTS:
        x = profiles.create_log_probes(count) if probes is None else probes
        if nearby:
            x = np.sort(np.concatenate([x, nearby]), kind="stable")  # merges runs in one pass
        magnitudes = profiles.evaluate_magnitude(profile, x)
        if magnitudes.any():
            break
    else:
        raise InputError(profiles.ZERO_PROFILE_MESSAGE)
    for _ in range(PEAK_REFINEMENT_COUNT):  # a peak far above a neighbor may hide a higher one
        inner: Array = magnitudes[1:-1]
        left: Array = magnitudes[:-2]
        right: Array = magnitudes[2:]
        is_maximum: Array = inner >= np.maximum(left, right)
        is_sharp: Array = inner / 2 > np.minimum(left, right)
        peaks = np.flatnonzero(is_maximum & is_sharp)
        if not len(peaks):
            break
        peaks = peaks[np.argsort(inner[peaks])[-64:]]  # the 64 highest
        refined = np.linspace(x[peaks], x[peaks + 2], 64).ravel()
        x, order = np.unique(np.append(x, refined), return_index=True)
        magnitudes = np.append(magnitudes, profiles.evaluate_magnitude(profile, refined))[order]
    profiles.require_bounded(x, magnitudes)
    profiles.require_peak_in_range(magnitudes.max())
    fractions = magnitudes**power  # integrated by the trapezoidal rule
    fractions[1:-1] *= (x[2:] - x[:-2]) / 2
    fractions[[0, -1]] *= (x[1] - x[0]) / 2, (x[-1] - x[-2]) / 2
    fractions /= fractions.sum()
    if probes is None and _has_infinite_variance(x, fractions):
        raise profiles.create_heavy_tail_error(power, 1)
    return Survey(x, magnitudes, fractions, np.array([*breakpoints]))


def _find_distant_peaks(profile: Function, survey: Survey) -> Array:
    """Return points on peaks that lie between the survey's points, which are sparse far from zero.

    The new probes are uniform, and so close that no peak as wide as the highest fits between two.
    """
    highest = survey.magnitudes.argmax()
    edge_height = PEAK_EDGE_FRACTION * survey.magnitudes[highest]
    is_low = survey.magnitudes < edge_height
    left = highest - is_low[highest::-1].argmax()
    right = highest + is_low[highest:].argmax()
    peak_x, spacing = np.linspace(survey.x[left], survey.x[right], 129, retstep=True)
    width = spacing * np.count_nonzero(np.abs(profile(peak_x)) >= edge_height)
    x = survey.x[highest] + width * DISTANT_PROBES
    magnitudes = np.abs(profile(x))
    x = x[magnitudes > 0]
    expected = np.interp(x, survey.x, survey.magnitudes)
    # A new peak is far above the value that the survey interpolates there.
    return x[magnitudes[magnitudes > 0] > 1e3 * expected][:MAX_DISTANT_PEAK_COUNT]


def _has_infinite_variance(x: Array, fractions: Array) -> bool:
    """Return whether the outermost decade of the search range still contributes to ⟨x²⟩."""
    left, right = x.searchsorted([-profiles.MAX_DISTANCE / 10, profiles.MAX_DISTANCE / 10])
    squares: Array = x**2
    outer_moment = fractions[:left] @ squares[:left] + fractions[right:] @ squares[right:]
    return outer_moment > 0 and outer_moment > 1e-3 * (fractions @ squares)


def _sample_interval(
    profile: Function, power: int, low: float, high: float, survey: Survey, target: float
) -> Samples:
    """Double the point count until the Fourier series predicts the profile between the points."""
    count = MIN_SAMPLE_COUNT
    previous_error = np.inf
    inside = slice(*np.searchsorted(survey.x, [low, high]))
    breakpoints = survey.breakpoints[(low < survey.breakpoints) & (survey.breakpoints < high)]
    while True:
        # Four extra points let the grid extend beyond both ends.
        mantissa, exponent = math.frexp((high - low) / (count - 4))
        spacing = math.ldexp(math.ceil(mantissa * 64), exponent - 6)  # 6 bits: every x is exact
        first_index: float = np.floor(low / spacing) - 1
        x: Array = spacing * (first_index + np.arange(count))
        values, between = profile(np.concatenate([x, x + CHECK_OFFSET * spacing])).reshape(2, count)
        shifted_spectrum: Array = _compute_shift_factors(count) * np.fft.fft(values)
        residuals: Array = np.abs(np.fft.ifft(shifted_spectrum) - between)
        magnitudes: Array = np.abs(values)
        error = 1.0
        if norm := math.sqrt(magnitudes @ magnitudes):
            cell_indices = ((survey.x[inside] - x[0]) / spacing).astype(int)
            cell_heights = np.maximum(magnitudes[:-1], magnitudes[1:])[cell_indices]
            # The grid misses a feature where the survey is far above both neighboring samples.
            is_missed = survey.magnitudes[inside] > 4 * cell_heights
            # The interpolation error in L2 and, for a density, in L1; then the features that the
            # grid misses, in the survey and beside the breakpoints.
            error = max(
                math.sqrt(residuals @ residuals) / norm,
                residuals.sum() / magnitudes.sum() if power == 1 else 0,
                survey.fractions[inside][is_missed].sum() ** (1 / power),
                _measure_subgrid_features(profile, breakpoints, spacing) / norm,
            )
        is_noise = previous_error / 1.2 < error < MAX_NOISE
        if error <= target or is_noise or count >= MAX_SAMPLE_COUNT:
            return Samples(x[0], spacing, values, error)
        count *= 2
        previous_error = error


@cache
def _compute_shift_factors(count: int) -> Array:
    """Return the factors on Fourier coefficients that shift a series by `CHECK_OFFSET` cells."""
    return np.exp(1j * CHECK_OFFSET * compute_wavenumbers(count, 1))


def _measure_subgrid_features(profile: Function, breakpoints: Array, spacing: float) -> float:
    """Return the L2 norm, in cells, of features narrower than a cell beside the `breakpoints`."""
    if not len(breakpoints):
        return 0.0
    neighbors = np.concatenate([breakpoints - spacing, breakpoints + spacing])
    misfit = compute_edge_misfit(profile, np.concatenate([breakpoints, breakpoints]), neighbors)
    return np.sqrt((misfit**2 @ EDGE_PROBE_FRACTIONS).sum())


def _drop_negligible_modes(samples: Samples) -> Samples:
    """Drop the highest Fourier modes, as long as their norm is well below the error."""
    count = len(samples.values)
    coefficients = np.fft.fft(samples.values, norm="forward")
    power = np.abs(coefficients) ** 2
    half_count = count // 2
    folded_power: Array = power[half_count:0:-1] + power[half_count:]  # from the band edge
    tail_fractions = np.cumsum(folded_power) / power.sum()
    dropped_count = int(np.searchsorted(tail_fractions, (samples.error / 16) ** 2))
    kept_count = min(max(count - 2 * dropped_count + 4, 16), count)
    if kept_count == count:
        return samples
    values = synthesize_periodic(coefficients, kept_count)
    values = values if np.iscomplexobj(samples.values) else values.real.copy()
    return replace(samples, spacing=samples.length / kept_count, values=values)


def _add_tails(samples: Samples, profile: Function, power: int) -> Samples:
    """Add a quadrature in 1/x of heavy tails, which hold little norm but much of the variance."""
    radius = samples.length / 2
    distances = radius / gauss_legendre.NODE_FRACTIONS
    x = samples.origin + radius - samples.spacing / 2 + np.append(-distances, distances)
    weights = np.tile(gauss_legendre.WEIGHTS * distances**2 / radius, 2)
    density = profiles.evaluate_magnitude(profile, x) ** power
    return replace(samples, tails=np.array([x, weights * density]))
