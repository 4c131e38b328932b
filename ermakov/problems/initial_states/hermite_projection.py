"""Projection of a smooth profile in up to four dimensions on a short Hermite series.

An ellipsoid is fitted to the support of the profile, and another to that of its Fourier transform.
The series is shortest in the frame in which both are the same ball. The amplitudes in that frame
come from the trapezoidal rule on a uniform grid, and the error from points off that grid.

A *profile* is the function of position that a user gives as an initial state. A *frame* is the
center q, width L, wavevector k and chirp of a `HermiteSeries`, with the coordinates η = L⁻¹(x − q).
An ellipsoid has the coordinates s, with |s| ≤ 1 inside.
"""

from dataclasses import replace

import numpy as np

from ermakov.core.arrays import Array, Function
from ermakov.core.errors import InputError
from ermakov.numerics import fock
from ermakov.numerics.fourier import compute_wavenumbers
from ermakov.numerics.hermite import tabulate_hermite
from ermakov.numerics.hermite_series import HermiteSeries, factorize_triangular_unitary
from ermakov.problems.initial_states import profiles, support
from ermakov.problems.initial_states.support import Ellipsoid, sample_unit_ball

# Hermite levels per axis, keyed by dimension; bounds memory.
MAX_LEVEL_COUNTS = {1: 600, 2: 300, 3: 128, 4: 44}
# Fractions of the peak at which a profile is truncated. The first that the levels allow is used.
CUTOFFS = (1e-12, 1e-9, 1e-7, 1e-5, 1e-3, 1e-2)
PHASE_STEP = 1e-7  # finite-difference step for the phase, in radii of the support
SAFETY_FACTOR = 3.0  # multiplies the error estimate; empirical
MAX_ERROR = 0.7  # relative error above which the series is rejected


def project_profile(
    profile: Function, is_complex: bool, center: Array, hints: Array
) -> tuple[HermiteSeries, float]:
    """Expand a profile in Hermite functions.

    Parameters
    ----------
    profile : callable
        Maps positions of shape (points, N) to values of shape (points,).
    is_complex : bool
        Whether it is a wavefunction instead of a density.
    center : ndarray, shape (N,)
        The search for its support begins around this point and around zero.
    hints : ndarray, shape (hints, N)
        Positions at which it may have a narrow peak.

    Returns
    -------
    series : HermiteSeries
    error : float
        An estimate of the relative L2 distance between the series and the profile.

    Raises
    ------
    InputError
        If N is above 4, or the profile is zero, not finite, not decaying or not resolved.
    """
    N = len(center)
    power = 2 if is_complex else 1  # the equation conserves ∫|profile|^power
    if N not in MAX_LEVEL_COUNTS:
        raise InputError(
            f"in {N} dimensions a formula or a function needs a grid of over {40.0**N:.0e} points, "
            f"which does not fit in memory; above {max(MAX_LEVEL_COUNTS)}, pass a Gaussian"
        )

    def evaluate_profile(x: Array) -> Array:
        values = profiles.evaluate_validated(profile, is_complex, x.reshape(-1, N))
        return values.reshape(x.shape[:-1])

    search = support.SupportSearch(profile, center, hints, CUTOFFS[0])
    for cutoff in CUTOFFS:
        region = search.find_region(cutoff)
        outside_norm = search.integrate_outside(region, power)
        frame, radius = _fit_frame(evaluate_profile, region, cutoff, is_complex)
        # Level n extends to |η| = √(2n + 1), so the level limit covers this radius with a margin.
        if radius**2 <= 1.5 * MAX_LEVEL_COUNTS[N]:
            break
    series, error = _compute_amplitudes(evaluate_profile, frame, radius, cutoff)
    if series.reduced.norm <= 0 or np.linalg.eigvalsh(series.reduced.covariance)[0] <= 0:
        raise InputError(profiles.INVALID_DENSITY_MESSAGE)
    distance = _estimate_distance(evaluate_profile, series, region)
    distance = max(distance, _estimate_distance_near_hints(profile, series, hints))
    jacobian = 1.0 if is_complex else series.L.diagonal().prod()
    error = max(error, float(np.sqrt(jacobian) * distance / np.linalg.norm(series.amplitudes)))
    if error > MAX_ERROR:
        raise InputError(
            f"{MAX_LEVEL_COUNTS[N]} levels do not resolve it: its detail is too fine for its "
            "extent; widen its narrowest feature or shorten its support"
        )
    # Diffusion leaves only the mass, to which every level contributes.
    growth = 1 if is_complex else series.amplitudes.size**0.25
    truncation_error = (outside_norm / series.reduced.norm) ** (1 / power)
    return series, SAFETY_FACTOR * (growth * error + truncation_error)


def _evaluate_on_grid(profile: Function, frame: HermiteSeries, nodes: Array) -> Array:
    """Return the profile without the frame's phase, where each coordinate η takes the `nodes`."""
    N = len(frame.q)
    coordinates = np.ix_(*[nodes] * N)
    # With the last axis outermost in memory, a formula reads each variable contiguously.
    x = frame.q.reshape(-1, *[1] * N)
    for eta, axis in zip(coordinates, frame.L.T, strict=True):
        x = x + eta[None] * axis.reshape(-1, *[1] * N)
    return profile(np.moveaxis(x, 0, -1)) / frame.compute_envelope(coordinates)


def _fit_frame(
    profile: Function, region: Ellipsoid, cutoff: float, is_complex: bool
) -> tuple[HermiteSeries, float]:
    """Return the frame in which η and its wavenumber have equal support radii, and that radius."""
    N = len(region.center)
    k, chirp = _fit_phase(profile, region) if is_complex else (np.zeros(N), np.zeros((N, N)))
    frame = HermiteSeries(np.array(1j if is_complex else 1.0), region.center, region.axes, k, chirp)
    max_count = MAX_LEVEL_COUNTS[N] + 4
    coarse_counts = [count for count in (48, 96) if count < max_count - 24]
    if max_count > 250:
        coarse_counts.append(max_count // 2)
    # Refine the grid until the significant wavevectors lie below its Nyquist wavenumber.
    for count in (*coarse_counts, max_count):
        nodes = 1.05 * np.linspace(-1, 1, count, endpoint=False)
        spacing = nodes[1] - nodes[0]
        spectrum = np.abs(np.fft.fftn(_evaluate_on_grid(profile, frame, nodes)))
        significant_indices = np.argwhere(spectrum > cutoff * spectrum.max())
        wavevectors = compute_wavenumbers(count, spacing)[significant_indices]
        if is_resolved := np.abs(wavevectors).max(initial=0) < 0.97 * np.pi / spacing:
            break
    # The added unit vectors keep the ellipsoid from being degenerate.
    band = support.fit_enclosing_ellipsoid(np.vstack([wavevectors, np.eye(N), -np.eye(N)]))
    directions, widths, _ = np.linalg.svd(band.axes)
    L, _ = factorize_triangular_unitary(region.axes @ directions / np.sqrt(widths))
    to_region = np.linalg.solve(region.axes, L)  # maps η to the ellipsoid's coordinates
    k = k + is_complex * np.linalg.solve(region.axes.T, band.center)
    largest_width: float = widths[0]
    radius = np.sqrt(largest_width) if is_resolved else np.inf
    return replace(frame, L=L, k=k, chirp=to_region.T @ chirp @ to_region), radius


def _fit_phase(profile: Function, region: Ellipsoid) -> tuple[Array, Array]:
    """Return the central wavevector and the chirp that best fit the gradient of ψ's phase."""
    N = len(region.center)
    s = sample_unit_ball(N)[::2]
    s = s * np.geomspace(0.3, 1, len(s))[:, None]
    # Evaluate at s, and at s displaced by PHASE_STEP along each of the N axes.
    psi, *neighbors = profile(region.map_to_lab(s + PHASE_STEP * np.eye(N + 1, N, -1)[:, None]))
    weights = np.abs(psi)[:, None] / (np.abs(psi).max() or 1)
    gradients = np.angle(neighbors * psi.conj()).T / PHASE_STEP
    # Fit gradient = constant + chirp·s by least squares, with the weights |ψ|.
    design_matrix = np.column_stack([np.ones(len(s)), s])
    fit = np.linalg.lstsq(weights * design_matrix, weights * gradients)[0]
    return np.linalg.solve(region.axes.T, fit[0]), (fit[1:] + fit[1:].T) / 2


def _compute_amplitudes(
    profile: Function, frame: HermiteSeries, radius: float, cutoff: float
) -> tuple[HermiteSeries, float]:
    """Add levels until the last few are below `cutoff`; return the series and its error."""
    N = len(frame.q)
    max_count = MAX_LEVEL_COUNTS[N]
    radius = min(radius, np.sqrt(2 * max_count))
    for count in sorted({min(int(ratio * radius**2) + 4, max_count) for ratio in (0.75, 1.1, 1.6)}):
        turning_point = np.sqrt(2 * count + 1)
        spacing = 2 * np.pi / (turning_point + radius + 3)
        max_index = int((radius + 0.5) / spacing) + 1
        nodes = spacing * np.arange(-max_index, max_index + 1)
        values = _evaluate_on_grid(profile, frame, nodes)[None]
        projector = spacing * tabulate_hermite(nodes, count)[None]
        for axis in range(N):
            values = fock.apply_along_axis(axis, projector, values)
        amplitudes, error = fock.truncate_levels(values[0], cutoff)
        if len(amplitudes) < count or error < 10 * cutoff:
            break
    return replace(frame, amplitudes=amplitudes), error


def _estimate_distance(profile: Function, series: HermiteSeries, region: Ellipsoid) -> float:
    """Estimate the L2 distance by Monte Carlo, around the whole `region` and near its center."""
    N = len(region.center)
    # Fewer points for a longer series, which bounds the evaluation time.
    s = sample_unit_ball(N)[: 2**23 // series.amplitudes.size + 256]
    scales = np.array([support.MARGIN_FACTOR, 1 / 2])
    distances = []
    for scale in scales:
        x = region.map_to_lab(scale * s)
        distances.append(np.linalg.norm(series(x) - profile(x)) / np.sqrt(len(s)))
    # The volume of a unit ball is below 5 for N ≤ 4.
    volumes = scales**N * region.axes.diagonal().prod() * 5
    return float(np.sqrt(volumes @ np.square(distances)))


def _estimate_distance_near_hints(profile: Function, series: HermiteSeries, hints: Array) -> float:
    """Estimate the L2 distance from the height and width of the largest residuals at `hints`."""

    def compute_residuals(x: Array) -> Array:
        residuals: Array = np.abs(series(x) - profile(x))
        return np.nan_to_num(residuals, posinf=0)

    if not len(hints):
        return 0.0
    N = len(series.q)
    heights = compute_residuals(hints[: 2**26 // series.amplitudes.size + 256])
    steps = np.geomspace(1e-9, 1, 46)[:, None] * series.L.diagonal()
    peak = np.abs(series(series.q + sample_unit_ball(N)[:16] @ series.L.T)).max()
    axis_steps: Array = steps * np.eye(N)[:, None]
    squared_distance = 0.0
    # Treat each of the 8 largest residuals as a box with its full widths at half maximum.
    for index in np.argsort(-heights)[: min(8, np.count_nonzero(heights > 1e-9 * peak))]:
        x: Array = hints[index] + axis_steps
        residuals = compute_residuals(x.reshape(-1, N)).reshape(N, -1)
        step_counts = np.cumprod(residuals > heights[index] / 2, axis=1).sum(axis=1)
        step_indices: Array = np.minimum(step_counts, len(steps) - 1)
        half_widths: Array = steps[step_indices, range(N)]
        volume: float = np.prod(2 * half_widths).item()
        squared_distance += heights[index] ** 2 * volume
    return float(np.sqrt(squared_distance))
