"""The search for the support of a profile in N dimensions, at any scale along each axis.

Random probes at every scale find a point at which the profile is not zero, and coordinate ascent
leads from there to a peak. An ellipsoid is fitted around all points at which the profile is
significant, and enlarged until neither a margin around it nor rays from it find more such points.

A *profile* is the function of position that a user gives as an initial state. It is *significant*
where its magnitude exceeds `cutoff` times its peak.
"""

from functools import cache
from math import gamma
from typing import NamedTuple

import numpy as np

from ermakov.core.arrays import Array, Function
from ermakov.core.errors import InputError
from ermakov.problems.initial_states import profiles
from ermakov.problems.initial_states.profiles import MAX_DISTANCE, MIN_DISTANCE

# Random probes; the second count is used if the first finds only zeros.
PROBE_COUNTS = (1024, 2**19)
MARGIN_FACTOR = 1.4  # each pass probes this many radii of the current ellipsoid
MAX_PASS_COUNT = 120  # passes of the ascent, and of the enlargement of the ellipsoid; empirical
RAY_RADII = np.geomspace(1, 300, 96)  # distances along each ray, in radii of the ellipsoid
NO_DECAY_MESSAGE = f"it must decay along every axis, within {MAX_DISTANCE:g} of zero"


class Ellipsoid(NamedTuple):
    """The points ``center + axes @ s`` with |s| ≤ 1, for a triangular N × N matrix `axes`."""

    center: Array
    axes: Array

    def map_to_lab(self, s: Array) -> Array:
        """Return the positions with the coordinates `s`, of shape (..., N)."""
        return self.center + s @ self.axes.T

    def compute_radii(self, x: Array) -> Array:
        """Return |s| at the positions `x`, of shape (points, N)."""
        s = (x - self.center) @ np.linalg.inv(self.axes).T
        return np.sqrt((s * s) @ np.ones(s.shape[1]))


def fit_enclosing_ellipsoid(x: Array) -> Ellipsoid:
    """Return nearly the smallest ellipsoid around the rows of `x`.

    It is the covariance ellipsoid, after reweighting in favor of the outermost points.
    """
    points = x
    weights = np.ones(len(x))
    for iteration in range(6):
        center = weights @ points / weights.sum()
        y = points - center
        ellipsoid = Ellipsoid(center, np.linalg.cholesky(weights * y.T @ y / weights.sum()))
        weights = weights * (1 + ellipsoid.compute_radii(points) ** 2) ** 2
        if iteration == 1:  # from here on, points of low weight are negligible
            is_kept = weights > 1e-2 * weights.mean()
            points = points[is_kept]
            weights = weights[is_kept]
    return Ellipsoid(center, ellipsoid.axes * ellipsoid.compute_radii(x).max())


@cache
def sample_unit_ball(N: int) -> Array:
    """Return fixed pseudorandom points, one per row, that fill the `N`-dimensional unit ball."""
    # The first N coordinates of uniform points on the unit sphere in N + 2 dimensions.
    s = np.random.default_rng(1).normal(size=(128 * 3**N, N + 2))
    return (s / np.linalg.norm(s, axis=1, keepdims=True))[:, :N]


class SupportSearch:
    """The points at which a profile has been found to be significant, and its magnitude there.

    Parameters
    ----------
    profile : callable
        Maps positions of shape (points, N) to values of shape (points,).
    center : ndarray, shape (N,)
        The search begins around this point and around zero.
    hints : ndarray, shape (hints, N)
        Positions at which the profile may have a narrow peak.
    min_cutoff : float
        The smallest `cutoff` that `find_region` will be given.

    Raises
    ------
    InputError
        If the profile is zero at every probe, or infinite at one.
    """

    def __init__(self, profile: Function, center: Array, hints: Array, min_cutoff: float) -> None:
        self._N = len(center)
        self._profile = profile
        self._min_cutoff = min_cutoff
        self._x = np.zeros((0, self._N))
        self._magnitudes = np.zeros(0)
        self._hints = hints
        heights: Array = np.abs(profile(hints)) if len(hints) else np.empty(0)
        self._hint_heights = np.nan_to_num(heights, posinf=0)
        nonzero_hints: Array = hints[self._hint_heights > 0]
        centers: Array = np.array([0 * center, center])
        for count in PROBE_COUNTS:
            probes = _create_multiscale_probes(self._N, count)
            x: Array = np.concatenate([probes, centers, nonzero_hints])
            x = np.concatenate([x, center + x]) if center.any() else x
            magnitudes = self._evaluate_magnitudes(x)
            if magnitudes.any():
                break
        else:
            raise InputError(profiles.ZERO_PROFILE_MESSAGE)
        self._record_around(self._ascend_to_peak(x[magnitudes.argmax()]))

    def find_region(self, cutoff: float) -> Ellipsoid:
        """Return an ellipsoid outside which the profile is below `cutoff` times its peak."""
        for _ in range(MAX_PASS_COUNT):
            s = MARGIN_FACTOR * sample_unit_ball(self._N)
            magnitudes = self._record_points(self._enclose_points(cutoff).map_to_lab(s))
            is_significant = magnitudes > cutoff * self._magnitudes.max()
            # Search farther only once the outer half of the margin has no significant point.
            if np.linalg.norm(s[is_significant], axis=1).max(initial=0) < 1.2:
                region = self._enclose_points(cutoff)
                if not self._search_outside(region, cutoff):
                    return region
        raise InputError(NO_DECAY_MESSAGE)

    def integrate_outside(self, region: Ellipsoid, power: int) -> float:
        """Integrate |profile|^`power` outside `region`; raise if it has no second moment."""
        _, magnitudes = self._evaluate_rays(region)
        # The integrand in ln(radius), in which RAY_RADII is uniform.
        shells = (magnitudes**power).mean(axis=1) * RAY_RADII**self._N
        second_moments = shells * RAY_RADII**2
        if second_moments[-1] > second_moments[len(RAY_RADII) // 2] / 2:
            raise profiles.create_heavy_tail_error(power, self._N)
        sphere_area = 2 * np.pi ** (self._N / 2) / gamma(self._N / 2)
        return sphere_area * region.axes.diagonal().prod() * shells.sum() * np.log(RAY_RADII[1])

    def _evaluate_magnitudes(self, x: Array) -> Array:
        magnitudes = profiles.evaluate_magnitude(self._profile, x)
        profiles.require_bounded(x, magnitudes)
        return magnitudes

    def _record_points(self, x: Array) -> Array:
        """Return the magnitudes at `x`, and store the significant ones."""
        magnitudes = self._evaluate_magnitudes(x)
        peak = max(magnitudes.max(), self._magnitudes.max(initial=0))
        is_significant = magnitudes > self._min_cutoff * peak
        self._x = np.vstack([self._x, x[is_significant]])
        self._magnitudes = np.append(self._magnitudes, magnitudes[is_significant])
        return magnitudes

    def _record_around(self, point: Array) -> None:
        self._record_points((point + _create_axis_steps(self._N)).reshape(-1, self._N))

    def _select_points(self, cutoff: float) -> Array:
        return self._x[self._magnitudes > cutoff * self._magnitudes.max()]

    def _ascend_to_peak(self, point: Array, is_local: bool = False) -> Array:
        """Approach a peak by coordinate ascent. If `is_local`, no step crosses a deep minimum."""
        height = 0.0
        for _ in range(MAX_PASS_COUNT):
            previous_height = height
            for steps in _create_axis_steps(self._N):
                magnitudes = self._evaluate_magnitudes(point + steps)
                if is_local:
                    middle = len(steps) // 2
                    for side in magnitudes[middle:], magnitudes[:middle][::-1]:
                        # Zero each side from where it falls below half its running maximum.
                        side *= np.cumprod(side >= np.maximum.accumulate(side) / 2)
                if magnitudes.max() > height:
                    point = point + steps[magnitudes.argmax()]
                    height = magnitudes.max()
            if height < 100 * previous_height:  # slow growth means that a peak is near
                break
        return point

    def _enclose_points(self, cutoff: float) -> Ellipsoid:
        x = self._select_points(cutoff)
        profiles.require_peak_in_range(self._magnitudes.max())
        if np.abs(x).max() > MAX_DISTANCE / 2:
            raise InputError(NO_DECAY_MESSAGE)
        try:
            return fit_enclosing_ellipsoid(x)
        except np.linalg.LinAlgError:
            raise InputError("it is too thin to be found, or does not decay along a line") from None

    def _evaluate_rays(self, region: Ellipsoid) -> tuple[Array, Array]:
        """Return positions outside `region`, of shape (radii, rays, N), and the magnitudes."""
        x = region.map_to_lab(RAY_RADII[:, None, None] * _create_directions(self._N))
        return x, self._evaluate_magnitudes(x.reshape(-1, self._N)).reshape(x.shape[:2])

    def _search_outside(self, region: Ellipsoid, cutoff: float) -> bool:
        """Look for more peaks, and return whether a significant point lies outside `region`.

        The profile should decrease along every ray, so an ascent starts where it does not.
        """
        x, magnitudes = self._evaluate_rays(region)
        running_minima: Array = np.minimum.accumulate(magnitudes)[:-1]
        is_rising = magnitudes[1:] > 1e6 * running_minima
        rises = np.where(is_rising, magnitudes[1:], 0)
        for _ in range(4):  # ascend from the highest rises, at most one per ray
            if not rises.any():
                break
            radius_index, ray_index = np.unravel_index(rises.argmax(), rises.shape)
            self._record_around(self._ascend_to_peak(x[1 + radius_index, ray_index], is_local=True))
            rises[:, ray_index] = 0
        is_significant = self._hint_heights > cutoff * self._magnitudes.max()
        for point in self._hints[is_significant & (region.compute_radii(self._hints) > 1)][:16]:
            self._record_around(point)
        points = self._select_points(cutoff)
        peak = self._ascend_to_peak(points[region.compute_radii(points).argmax()], is_local=True)
        if region.compute_radii(peak[None]) > 0.8:  # the region's boundary intersects a peak
            self._record_around(peak)
        is_outside = region.compute_radii(self._x) > 1.02
        return bool((self._magnitudes[is_outside] > cutoff * self._magnitudes.max()).any())


@cache
def _create_directions(N: int) -> Array:
    """Return unit vectors, one per row, that cover the sphere."""
    if N < 3:
        angle = np.linspace(0, 2 * np.pi, 2 * 64 ** (N - 1), endpoint=False)
        return np.column_stack([np.cos(angle), np.sin(angle)])[:, :N]
    if N == 3:  # a Fibonacci spiral leaves smaller gaps than random directions do
        z = np.linspace(-1, 1, 768)
        angle = np.pi * (3 - np.sqrt(5)) * np.arange(len(z))
        radius = np.sqrt(1 - z**2)
        return np.column_stack([radius * np.cos(angle), radius * np.sin(angle), z])
    normal = np.random.default_rng(0).normal(size=(128 * 4 ** (N - 2), N))
    return normal / np.linalg.norm(normal, axis=1, keepdims=True)


@cache
def _create_axis_steps(N: int) -> Array:
    """Return ascending steps of every size along each axis, with shape (N, steps, N)."""
    return profiles.create_log_probes(128)[:, None] * np.eye(N)[:, None]


@cache
def _create_multiscale_probes(N: int, count: int) -> Array:
    """Return random points, of which half have one scale for all axes and half one for each."""
    rng = np.random.default_rng(2)
    scales = np.exp(rng.uniform(np.log(MIN_DISTANCE), np.log(MAX_DISTANCE / 10), (count, N)))
    scales[::2] = scales[::2, :1]
    return scales * rng.uniform(-1, 1, (count, N))
