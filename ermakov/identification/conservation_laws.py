"""Test two laws that hold for any Ω², and infer the likely cause when the data violate them.

The kinematic identity X′ = M + Mᵀ states that v is the velocity of x. Liouville's theorem states
that det Σ is constant. Neither test needs a fit. Σ is the covariance of (x, v), with the blocks
X = cov(x, x) and M = cov(x, v). A *component* is one number of a residual: see `shooting`.
"""

from dataclasses import replace
from math import sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, fdtrc

from ermakov.core.arrays import Array
from ermakov.identification.measurement import (
    WIDTHS_ONLY_MESSAGE,
    CovarianceMeasurement,
    split_covariance_blocks,
)
from ermakov.identification.symmetric import get_diagonals

FALSE_ALARM_PROBABILITY = 1e-4  # the significance level of one test
NEGLIGIBLE_DRIFT = 1e-3  # a smaller range of log det Σ is not reported
MAX_DRIFT_DEGREE = 8  # highest degree of the polynomial trend in log det Σ
GAP_RATIO = 1.5  # an interval longer than this multiple of the median is a gap
MIN_RELIABLE_TIME_COUNT = 25  # fewer times cannot distinguish noise from a misfit
MAX_MISMATCH = 0.3  # largest `KinematicTest.mismatch` that is accepted as consistent
GROSS_MISMATCH = 0.1  # the least mismatch that counts as a violation, however small the noise is
MIN_VELOCITY_FACTOR = 1e-100  # keeps the rescaled covariances from underflowing
MIN_GROSS_LOG_FACTOR = 0.03  # a smaller factor is left to the F test, which has its uncertainty
SPARSE_MESSAGE = "the times are too sparse for the period: take six or more in the shortest one"
POSITIONS_MESSAGE = f"If these are covariances of positions only: {WIDTHS_ONLY_MESSAGE}"
VELOCITY_CAUSES = (
    "Probably p was given in place of v = p/m, or x, v and the times have different units "
    "(v must be in the unit of x over that of t)"
)


def compute_radians_per_interval(data: CovarianceMeasurement) -> float:
    """Estimate the phase advance of the fastest axis in the median interval of `data`."""
    return _compute_median_interval(data) * float(data.max_frequency)


def estimate_component_std(data: CovarianceMeasurement) -> float:
    """Estimate the noise of one residual component from second differences of log det Σ in `data`.

    A second difference has 6 times the variance of log det Σ, which is a sum of 2N components.
    """
    second_differences = np.diff(_compute_log_determinants(data), 2)
    mean_square = float(np.mean(second_differences**2))
    return sqrt(mean_square / (6 * 2 * data.axis_count))


def describe_volume_drift(data: CovarianceMeasurement) -> str:
    """F-test polynomial trends in log det Σ of `data`; describe a significant one, or return ""."""
    weights = data.weights
    y = _compute_log_determinants(data)
    y = y - np.average(y, weights=weights)
    for degree in sorted({1, min(MAX_DRIFT_DEGREE, len(np.unique(data.times)) // 3)}):
        # full=True suppresses the warning about a rank-deficient fit.
        t = data.scaled_times
        trend = np.polynomial.Legendre.fit(t, y, degree, w=np.sqrt(weights), full=True)[0](t)
        dof = len(y) - degree - 1
        explained: float = weights @ trend**2 / degree
        unexplained: float = weights @ (y - trend) ** 2 / dof
        F = explained / (unexplained + 1e-30)
        if np.ptp(trend) > NEGLIGIBLE_DRIFT and fdtrc(degree, dof, F) < FALSE_ALARM_PROBABILITY:
            return _format_drift(trend)
    return ""


def _format_drift(trend: Array) -> str:
    net_change = trend[-1] - trend[0]
    verb = "shrinks" if net_change < 0 else "grows"
    cause = "damping or cooling" if net_change < 0 else "heating or an anharmonic trap"
    if abs(net_change) < np.ptp(trend) / 2:
        verb = "varies"
        cause = "contact with a bath"
    return (
        f"the phase-space volume √det Σ {verb} by a factor of {np.exp(np.ptp(trend) / 2):.4g}, "
        f"where a closed harmonic trap keeps it constant. The likely cause is {cause}; a "
        "detector's blur, or coupling to an axis that was left out, can do the same"
    )


class _KinematicWindows(NamedTuple):
    """Both sides of the identity relative to X, each of shape (windows, N), for one length."""

    change: Array  # ΔX
    integral: Array  # ∫(M + Mᵀ)dt
    noise_variance: Array  # the variance of change − integral

    def compute_mismatch(self, velocity_factors: float | Array = 1) -> float:
        """Return the normalized squared difference, with v multiplied by `velocity_factors`."""
        integral = self.integral * velocity_factors
        squared_difference = np.sum((self.change - integral) ** 2)
        squared_size = (self.change**2 + integral**2).sum()
        return float((squared_difference + 1e-20) / (squared_size + 1e-20))

    def fit_factors(self) -> Array:
        """Return the least-squares factor of v on each axis."""
        return (self.change * self.integral).sum(0) / ((self.integral**2).sum(0) + 1e-300)


class KinematicTest:
    """Compare ΔX with ∫(M + Mᵀ)dt on each axis of `data`, in windows of 1, 2, 4, … intervals."""

    def __init__(self, data: CovarianceMeasurement) -> None:
        x2, xv, v2 = map(get_diagonals, split_covariance_blocks(data.scaled_covariances))
        h: Array = np.diff(data.scaled_times)[:, None]
        component_variance = estimate_component_std(data) ** 2
        # A gap is omitted, because the trapezoidal rule is inaccurate across it.
        is_gap = h > GAP_RATIO * _compute_median_interval(data)
        changes = np.where(is_gap, 0, np.diff(x2, axis=0))
        xv_sums: Array = xv[1:] + xv[:-1]
        trapezoids: Array = h * xv_sums
        integrals = np.where(is_gap, 0, trapezoids)
        gap_variances: Array = x2[1:] ** 2 + x2[:-1] ** 2
        x2_v2: Array = x2 * v2
        h_squared: Array = h**2
        integral_variances: Array = 4 * h_squared * x2_v2[1:]
        variances = np.where(is_gap, gap_variances, integral_variances)
        # Each row is summed over every window of `length` intervals.
        sums = np.array([changes, integrals, variances, (x2[1:] + x2[:-1]) / 2])
        self._windows = []
        for length in 2 ** np.arange(int(np.log2(len(h)))):
            change, integral, variance, x2_sum = sums
            scale = x2_sum / length
            noise = component_variance * (variance + x2[length:] ** 2 + x2[:-length] ** 2)
            windows = _KinematicWindows(change / scale, integral / scale, noise / scale**2)
            self._windows.append(windows)
            # Add pairs of windows: differences of a cumulative sum would lose the small terms.
            sums = sums[:, length:] + sums[:, :-length]

    @property
    def mismatch(self) -> float:
        """0 if the identity holds and about 1 if its sides are unrelated, for the best length."""
        return min(windows.compute_mismatch() for windows in self._windows)

    @property
    def is_violated(self) -> bool:
        """Whether the identity fails grossly, and by much more than the noise."""
        for power, (change, integral, noise_variance) in enumerate(self._windows):
            # Long windows overlap, so they are few independent tests with a higher threshold.
            dof = max(1, len(change) / 2**power)
            noise_limit = max(4, chdtri(dof, FALSE_ALARM_PROBABILITY) / dof) * noise_variance.sum()
            squared_size = (change**2 + integral**2).sum()
            limit = noise_limit + GROSS_MISMATCH * squared_size + 1e-12
            if np.sum((change - integral) ** 2) > limit:
                return self.mismatch > GROSS_MISMATCH
        return False

    @property
    def velocity_factors(self) -> Array:
        """The factors of v, shape (N,), with which the identity holds best."""
        best = min(self._windows, key=lambda each: each.compute_mismatch(each.fit_factors()))
        return best.fit_factors()


def is_interleaved(data: CovarianceMeasurement) -> bool:
    """Return whether the variables of `data` seem to be in the order x1, v1, x2, v2."""
    order = np.arange(2 * data.axis_count).reshape(-1, 2).T.ravel()
    reordered = replace(data, covariances=data.covariances[:, order][:, :, order])
    return data.axis_count > 1 and _reduces_mismatch(data, reordered)


def find_velocity_factors(data: CovarianceMeasurement) -> Array | None:
    """Return the factors of v, shape (N,), that remove a gross mismatch in `data`; or None."""
    factors = KinematicTest(data).velocity_factors
    if not (np.abs(factors) > MIN_VELOCITY_FACTOR).all():
        return None
    rescaled = data.scale_velocities(factors)
    # The trapezoidal rule alone gives a factor tan(ωh)/ωh.
    tolerance = MIN_GROSS_LOG_FACTOR + compute_radians_per_interval(rescaled) ** 2 / 2
    is_gross = (factors < 0).any() or abs(np.log(abs(factors))).max() > tolerance
    return factors if is_gross and _reduces_mismatch(data, rescaled) else None


def describe_velocity_factors(data: CovarianceMeasurement, factors: Array, factor_text: str) -> str:
    """Name the likely causes of the `factors` of v in `data`, displayed as `factor_text`."""
    message = f"X′ = M + Mᵀ holds only if v is multiplied by {factor_text}. {VELOCITY_CAUSES}"
    if factors.min() < 0:
        message += "; or v comes before x, or cov(x, v) or t has the wrong sign"
    if compute_radians_per_interval(data.scale_velocities(factors)) > 1:
        message += f"; or {SPARSE_MESSAGE}"
    return message


def describe_convention_error(data: CovarianceMeasurement) -> str:
    """Describe an order or scale under which `data` obey X′ = M + Mᵀ far better; or return ""."""
    if is_interleaved(data):
        return (
            "the variables seem to be interleaved, as x1, v1, x2, v2. "
            "Put them in the order x1, x2, …, v1, v2, …"
        )
    if (factors := find_velocity_factors(data)) is None:
        return ""
    factor_text = ", ".join(f"{factor:.3g}" for factor in factors)
    return describe_velocity_factors(data, factors, factor_text)


def describe_misfit_cause(data: CovarianceMeasurement) -> str:
    """Name the most likely cause for `data` that are known not to fit a closed harmonic trap."""
    if cause := describe_convention_error(data):
        return cause
    kinematics = KinematicTest(data)
    drift = describe_volume_drift(data)
    # Twice the noise of log det Σ, which is a sum of 2N components.
    noise_limit = 2 * np.sqrt(2 * data.axis_count) * estimate_component_std(data)
    volume_varies = np.std(_compute_log_determinants(data)) > NEGLIGIBLE_DRIFT + noise_limit
    # A drift alone can cause a mismatch, so with one the violation must also be significant.
    if kinematics.mismatch > MAX_MISMATCH and (kinematics.is_violated if drift else volume_varies):
        return f"they do not obey X′ = M + Mᵀ, as covariances of (x, v) must. {POSITIONS_MESSAGE}"
    if drift:
        return drift
    if compute_radians_per_interval(data) > 0.8:  # fewer than eight times in a period
        cause = f"probably {SPARSE_MESSAGE}; or p was given in place of v = p/m"
        return f"{cause}. {POSITIONS_MESSAGE}"
    if kinematics.mismatch > MAX_MISMATCH:
        return (
            "they do not show X′ = M + Mᵀ. Check that the order is x1, x2, …, v1, v2, … with "
            f"v = p/m, and that the times are not too sparse for a fast drive. {POSITIONS_MESSAGE}"
        )
    return (
        "the likely causes are p in place of v = p/m, damping, heating, an anharmonic trap, a "
        "magnetic field, or a drive or a jump too fast to resolve"
    )


def is_unfittable(data: CovarianceMeasurement) -> bool:
    """Return whether to reject `data` without a fit: they are aliased, or violate X′ = M + Mᵀ.

    The integral of M is reliable only over many close times. Otherwise det Σ must drift as well.
    """
    radians = compute_radians_per_interval(data)
    if radians > np.pi:
        return True
    # 0.5 radians per interval is about 13 times in a period.
    is_reliable = radians < 0.5 and len(data.times) >= MIN_RELIABLE_TIME_COUNT
    return KinematicTest(data).is_violated and (is_reliable or bool(describe_volume_drift(data)))


def _reduces_mismatch(data: CovarianceMeasurement, corrected: CovarianceMeasurement) -> bool:
    """Return whether X′ = M + Mᵀ holds far better in `corrected` than in `data`."""
    return KinematicTest(corrected).mismatch < min(MAX_MISMATCH, KinematicTest(data).mismatch / 3)


def _compute_median_interval(data: CovarianceMeasurement) -> float:
    return float(np.median(np.diff(np.unique(data.scaled_times))))


def _compute_log_determinants(data: CovarianceMeasurement) -> Array:
    return 2 * np.log(get_diagonals(data.cholesky_factors)).sum(axis=1)
