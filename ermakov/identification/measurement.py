"""Validate measured covariances, sort them by time, and convert them to scaled units.

The estimator works in the scaled time (t − t₀)/duration on [0, 1]. In that unit, v is multiplied by
the duration and Ω² by its square. The *record* is the whole measured time series.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.special import digamma

from ermakov.core.arrays import Array, as_finite_array, require_entries
from ermakov.core.errors import InputError
from ermakov.identification.symmetric import get_diagonals

MAX_AXIS_COUNT = 6
MIN_TIME_COUNT = 5
MAX_VALUE_COUNT = 60_000  # times × distinct entries
MAX_ASYMMETRY = 1e-6  # largest asymmetry of a correlation: the rounding error of single precision
STATIONARY_TOLERANCE = 1e-2  # relative change up to which a variance counts as constant
MIN_CORRELATION_EIGENVALUE = 1e-14  # smaller ones are rounding error
WIDTHS_ONLY_MESSAGE = (
    "widths alone cannot determine the trap: in 1-D, the width s(t) is explained by "
    "ω² = ν²/(m²s⁴) − s″/s for every phase-space area ν. Measure cov(x, v) and cov(v, v) too, "
    "with v = p/m"
)


@dataclass(frozen=True)
class CovarianceMeasurement:
    """A validated time series of covariance matrices, in the user's units."""

    times: Array  # (times,), ascending
    covariances: Array  # (times, 2N, 2N), of x1, …, xN, v1, …, vN
    sample_counts: Array | None  # (times,), or None if unknown

    @property
    def axis_count(self) -> int:
        """The number N of spatial axes."""
        return self.covariances.shape[1] // 2

    @property
    def duration(self) -> float:
        """The time from the first measurement to the last."""
        return float(self.times[-1] - self.times[0])

    @cached_property
    def scaled_times(self) -> Array:
        """The times mapped to [0, 1]."""
        return (self.times - self.times[0]) / self.duration

    @cached_property
    def variable_scales(self) -> Array:
        """The factors that convert (x, v) to scaled units, shape (2N,)."""
        return np.repeat([1, self.duration], self.axis_count)

    @cached_property
    def scaled_covariances(self) -> Array:
        """The covariances in scaled units, corrected for the bias of their logarithms."""
        C = self.covariances * np.outer(self.variable_scales, self.variable_scales)
        if self.sample_counts is None:
            return C
        # E[log det] of a Wishart matrix is a sum of digamma functions.
        half_counts = (self.sample_counts[:, None] - 1) / 2
        digammas = digamma(half_counts - np.arange(2 * self.axis_count) / 2)
        bias = (digammas - np.log(half_counts)).mean(axis=1)
        return C * np.exp(bias.max() - bias)[:, None, None]  # a common factor does not affect Ω²

    @cached_property
    def cholesky_factors(self) -> Array:
        """The lower triangular L with LLᵀ = `scaled_covariances`."""
        return np.linalg.cholesky(self.scaled_covariances)

    @cached_property
    def weights(self) -> Array:
        """1/variance of a whitened entry at each time for a Gaussian state; 1 without counts."""
        if self.sample_counts is None:
            return np.ones(len(self.times))
        return (self.sample_counts - self.axis_count - 1.5) / 2

    @cached_property
    def stiffness(self) -> Array:
        """The magnitude of the scaled Ω² on each axis: 1 + ⟨v²⟩/⟨x²⟩, by the virial theorem."""
        x2, v2 = np.split(get_diagonals(self.scaled_covariances), 2, axis=1)
        return 1 + np.median(v2 / x2, axis=0)

    @property
    def max_frequency(self) -> float:
        """The scaled frequency of the stiffest axis, which is the record's length in radians."""
        return np.sqrt(self.stiffness.max())

    def scale_velocities(self, factors: Array) -> CovarianceMeasurement:
        """Return a copy with v multiplied by `factors`, shape (N,)."""
        scales = np.append(np.ones(self.axis_count), factors)
        return replace(self, covariances=self.covariances * np.outer(scales, scales))


def split_covariance_blocks(covariances: Array) -> tuple[Array, Array, Array]:
    """Split `covariances`, (times, 2N, 2N), into X = cov(x, x), M = cov(x, v), V = cov(v, v)."""
    N = covariances.shape[-1] // 2
    return covariances[:, :N, :N], covariances[:, :N, N:], covariances[:, N:, N:]


def validate_measurement(
    times: ArrayLike, covariances: ArrayLike, samples: ArrayLike | None
) -> CovarianceMeasurement:
    """Validate the arguments of `identify`, and return copies that are sorted by time.

    Parameters
    ----------
    times, covariances, samples
        As for `identify`.

    Raises
    ------
    InputError
        If an argument is invalid or exceeds a limit, or if it holds only position widths.
    """
    t = as_finite_array("times", times)
    if t.ndim != 1:
        raise InputError(f"times must have one dimension; got shape {t.shape}")
    C = _convert_covariances(covariances, len(t))
    N = C.shape[1] // 2
    if N > MAX_AXIS_COUNT:
        raise InputError(f"covariances may have up to {MAX_AXIS_COUNT} axes; got {N}")
    max_time_count = MAX_VALUE_COUNT // (N * (2 * N + 1))
    if len(t) > max_time_count:
        raise InputError(
            f"up to {max_time_count:,} times can be fitted for N = {N}; got {len(t):,}. "
            "Fit the record in parts"
        )
    if (count := len(np.unique(t))) < MIN_TIME_COUNT:
        raise InputError(f"at least {MIN_TIME_COUNT} distinct times are needed; got {count}")
    _validate_matrices(t, C)
    order = np.argsort(t, kind="stable")
    counts = None if samples is None else _validate_sample_counts(samples, len(t), N)[order]
    return CovarianceMeasurement(t[order], (C + C.mT)[order] / 2, counts)


def _convert_covariances(covariances: ArrayLike, time_count: int) -> Array:
    """Return a float array of shape (time_count, 2N, 2N), with NaN for masked entries."""
    try:
        if np.iscomplexobj(covariances):
            raise TypeError("they must be real, with operator products symmetrized")
        C: Array = np.ma.filled(np.ma.asarray(covariances, float), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"covariances must be an array of numbers: {error}") from None
    message = f"covariances must have shape ({time_count}, 2N, 2N) to match times; got {C.shape}"
    is_square = C.ndim == 3 and C.shape[1] == C.shape[2] > 0
    if C.shape[:1] != (time_count,) or not (is_square or C.ndim < 3):
        raise InputError(message)
    if not is_square or C.shape[1] % 2:
        raise InputError(f"{message}. If these are of positions only: {WIDTHS_ONLY_MESSAGE}")
    return C


def _validate_matrices(t: Array, C: Array) -> None:
    """Require symmetric positive definite matrices that include the velocities."""

    def require_all(is_valid: Array | np.bool, reason: str) -> None:
        if not is_valid.all():
            index = np.argmin(is_valid)
            raise InputError(f"the covariance at t = {t[index]:.8g} (index {index}) {reason}")

    X, M, V = split_covariance_blocks(C)
    if np.isfinite(X).all() and not np.nan_to_num(V).any():
        raise InputError(f"cov(v, v) is missing at every time, and {WIDTHS_ONLY_MESSAGE}")
    require_all(np.isfinite(C).all(axis=(1, 2)), "is not finite: it holds a NaN or an infinity")
    variances = get_diagonals(C)
    require_all((variances > 0).all(axis=1), "is not positive definite: a variance is 0 or less")
    width_change = np.ptp(np.log(get_diagonals(X)), axis=0).max()
    if width_change > STATIONARY_TOLERANCE and not M.any():
        raise InputError(f"cov(x, v) is always zero while var(x) varies, and {WIDTHS_ONLY_MESSAGE}")
    correlations = C / np.sqrt(variances)[:, :, None] / np.sqrt(variances)[:, None, :]
    asymmetries = np.abs(correlations - correlations.mT).max(axis=(1, 2))
    require_all(asymmetries < MAX_ASYMMETRY, "is not symmetric")
    eigenvalues = np.linalg.eigvalsh((correlations + correlations.mT) / 2)
    is_definite = eigenvalues[:, 0] > MIN_CORRELATION_EIGENVALUE
    require_all(is_definite, "is not positive definite, or is squeezed beyond the digits given")


def _validate_sample_counts(samples: ArrayLike, time_count: int, axis_count: int) -> Array:
    counts = as_finite_array("samples", samples)
    if counts.shape not in ((), (1,), (time_count,)):
        expected = f"one number, or one for each of {time_count} times"
        raise InputError(f"samples must be {expected}; got shape {counts.shape}")
    min_count = 2 * axis_count + 2
    require_entries("samples", f"at least 2N + 2 = {min_count}", counts, counts >= min_count)
    return np.broadcast_to(counts, time_count)
