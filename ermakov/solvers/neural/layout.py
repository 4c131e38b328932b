"""Placement of the hidden units and collocation points of a network in one dimension.

Both are denser where the solution has finer detail. `compute_local_wavenumbers` measures that
detail with a bank of high-pass filters, and `build_layout` places the units and the points
accordingly. A *unit* is one tanh neuron, and the *envelope* is the Gaussian that multiplies the
network (see `nn.separable`).
"""

import numpy as np
from scipy.fft import next_fast_len
from scipy.special import erfc

from ermakov.core.arrays import Array
from ermakov.nn.heads import TimeBasis
from ermakov.nn.training.projection import NetworkLayout
from ermakov.numerics.fourier import resample_periodic
from ermakov.problems.initial_states.samples import Samples

# These values are empirical.
SLOPE_TIMES_SPACING = 0.25  # the slope of a unit, times its distance from the next
MAX_SPACING_GROWTH = 0.12  # the relative growth of that distance from one unit to the next
POINTS_PER_UNIT = 2.5
FILTERS_PER_OCTAVE = 3
FILTER_SHARPNESS = 5  # the cutoff wavenumber over the width of the transition
# The width of the envelope and the radius of the collocation points, in units of the support radius
# of the solution. At the last point the envelope is 5e-15.
ENVELOPE_FRACTION = 0.32
DOMAIN_RADIUS = 2.6


def compute_local_wavenumbers(
    samples: Samples, max_wavenumber: float, fraction: float
) -> tuple[Array, Array]:
    """Find the highest significant wavenumber of a function at each position.

    Parameters
    ----------
    samples : Samples
        The function of ξ.
    max_wavenumber : float
        The highest cutoff to test; the lowest is 1.
    fraction : float
        The part of the function above a cutoff is significant where it exceeds this fraction of
        the L2 norm, measured over a length of 1/cutoff.

    Returns
    -------
    xi : ndarray, shape (points,)
        A uniform grid over the range of `samples`.
    wavenumbers : ndarray, shape (points,)
        The highest cutoff with a significant part above it, or 0 if there is none.
    """
    count = next_fast_len(min(2 * len(samples.values), int(max_wavenumber * samples.length)))
    values = resample_periodic(samples.values, count)
    samples = Samples(samples.origin, samples.length / count, values)
    # Remove the content well above the highest cutoff.
    low_pass = 1 - _compute_high_pass(np.abs(samples.k), 1.5 * max_wavenumber)
    spectrum = np.fft.fft(values) * low_pass
    threshold = fraction * np.linalg.norm(values) * np.sqrt(samples.spacing)
    # A one-sided filter gives the envelope of an oscillation. A real function needs only one side.
    signs = (1, -1) if np.iscomplexobj(values) else (1,)
    wavenumbers = np.zeros(count)
    filter_count = int(FILTERS_PER_OCTAVE * np.log2(max_wavenumber))
    for cutoff in np.geomspace(1, max_wavenumber, filter_count):
        for sign in signs:
            detail = np.fft.ifft(spectrum * _compute_high_pass(sign * samples.k, cutoff))
            wavenumbers[np.abs(detail) > threshold * np.sqrt(cutoff)] = cutoff
    return samples.compute_offsets(0), wavenumbers


def _compute_high_pass(k: Array, cutoff: float) -> Array:
    return erfc(FILTER_SHARPNESS * (1 - k / cutoff)) / 2


def build_layout(
    xi: Array, max_spacing: Array, radius: float, head: TimeBasis, rng: np.random.Generator
) -> NetworkLayout:
    """Place the hidden units and the collocation points with a smoothly varying spacing.

    Parameters
    ----------
    xi : ndarray, shape (n,)
        Increasing positions. The collocation points cover their whole range.
    max_spacing : ndarray, shape (n,)
        The largest distance between units that is allowed at each position.
    radius : float
        The support radius of the solution. The units cover −radius ≤ ξ ≤ radius.
    head : TimeBasis
        The network's basis in time.
    rng : numpy.random.Generator
        Draws one common offset of the units.

    Returns
    -------
    NetworkLayout
    """
    # The largest function below max_spacing whose slope is at most MAX_SPACING_GROWTH.
    ramp = MAX_SPACING_GROWTH * xi
    left_limit = np.minimum.accumulate(max_spacing - ramp) + ramp
    right_limit = np.minimum.accumulate((max_spacing + ramp)[::-1])[::-1] - ramp
    spacing = np.minimum(left_limit, right_limit)

    # The fractional index ∫dξ/spacing of the unit at each position.
    index = np.append(0, np.cumsum(2 * np.diff(xi) / (spacing[1:] + spacing[:-1])))
    first, last = np.interp([-radius, radius], xi, index)
    centers = np.interp(np.arange(first - 0.5, last) + rng.uniform(), index, xi)
    points = np.interp(np.arange(0, index[-1], 1 / POINTS_PER_UNIT), index, xi)
    slopes = SLOPE_TIMES_SPACING / np.interp(centers, xi, spacing)
    envelope = ENVELOPE_FRACTION * radius
    return NetworkLayout(centers, slopes, envelope, head, points, np.gradient(points))
