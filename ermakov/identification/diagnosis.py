"""Test the residuals of a fit, and refine the spline basis until they are acceptable.

Residuals are logarithms of covariance ratios, so the thresholds on their r.m.s. value, the scatter,
are relative errors of a variance. Thresholds without a stated reason are empirical.
`shooting` defines an *entry* of Ω², and `conservation_laws` the identity X′ = M + Mᵀ.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ermakov.core.arrays import Array
from ermakov.core.errors import InputError
from ermakov.identification import conservation_laws as laws
from ermakov.identification.conservation_laws import FALSE_ALARM_PROBABILITY, SPARSE_MESSAGE
from ermakov.identification.estimator import TrapEstimate, estimate_trap
from ermakov.identification.measurement import CovarianceMeasurement
from ermakov.identification.scale_check import ScaleTest, format_refined_factors, run_scale_test
from ermakov.identification.symmetric import create_symmetric_basis, expand_triangle

INITIAL_SPLINE_RANGE = 48, 128  # within it, the first fit has about one spline for each time
REFINEMENT_RATIO = 2.5  # ratio of the spline counts of consecutive fits
MAX_SPLINE_COUNT = 640  # for each entry
MAX_COEFFICIENT_COUNT = 1600  # for all entries together
MAX_RECORD_RADIANS = 50_000  # the number of time steps is proportional to it
NEGLIGIBLE_SCATTER = 1e-3  # a smaller systematic misfit widens the band, but causes no warning
LARGE_SCATTER = 0.1  # a larger scatter is a misfit, unless the noise explains it
GROSS_SCATTER = 0.3  # a misfit with a larger scatter is an error instead of a warning
GROSS_OMEGA2_ERROR = 1  # relative error of Ω² beyond which the linear scale test is inaccurate
MIN_PATTERN_CHI2 = 0.25  # with less noise than stated, smoothing alone leaves a pattern
MAX_CHI2 = 4  # more than a plausible non-Gaussian state gives
OUTLIER_RATIO = 50  # a weighted squared residual above this multiple of the median is an outlier


@dataclass(frozen=True)
class TrapDiagnosis:
    """The goodness of fit of an `estimate` to the `data`."""

    data: CovarianceMeasurement
    estimate: TrapEstimate

    @cached_property
    def mean_squares(self) -> Array:
        """The mean squared residual at each time."""
        return np.mean(self.estimate.residuals**2, axis=1)

    @property
    def scatter(self) -> float:
        """The r.m.s. residual."""
        return float(np.sqrt(self.mean_squares.mean()))

    @cached_property
    def chi2(self) -> float | None:
        """The reduced χ² for the sampling noise of a Gaussian state; None without sample counts."""
        if self.data.sample_counts is None:
            return None
        total = np.sum(self.data.weights @ self.estimate.residuals**2)
        return float(total / self.estimate.degrees_of_freedom)

    @cached_property
    def has_pattern(self) -> bool:
        """Whether the residuals have a significant lag-1 autocorrelation or periodogram peak."""
        if self.chi2 is not None and self.chi2 < MIN_PATTERN_CHI2:
            return False
        z = self.estimate.noise.whiten_values(self.estimate.residuals)
        time_count, component_count = z.shape
        # Divide each component by its own r.m.s. value, or by the overall one if that is larger.
        z = z / np.sqrt(np.mean(z**2, axis=0).clip(np.mean(z**2) + 1e-300))
        lag_covariance = z[1:].T @ z[:-1] / time_count
        autocorrelation = np.linalg.eigvalsh(lag_covariance + lag_covariance.T)[-1] / 2
        # For white noise, that eigenvalue is about √(2·component_count/time_count).
        limit = (np.sqrt(2 * component_count) + 2.5) / np.sqrt(time_count)
        periodogram = np.abs(np.fft.rfft(z, axis=0)[1:-1]) ** 2 / time_count
        # For white noise, each value of the periodogram exceeds s with the probability exp(−s).
        has_peak = periodogram.max(initial=0) > np.log(z.size / FALSE_ALARM_PROBABILITY)
        return bool(has_peak or autocorrelation > limit + component_count / time_count)

    @property
    def exceeds_noise(self) -> bool:
        """Whether the residuals are far larger than the noise."""
        if self.chi2 is not None:
            return bool(self.chi2 > MAX_CHI2 * (1 + 3 / np.sqrt(self.estimate.degrees_of_freedom)))
        if len(self.data.times) < laws.MIN_RELIABLE_TIME_COUNT and self.scatter > LARGE_SCATTER:
            return True
        return self.scatter > 0.01 + 5 * laws.estimate_component_std(self.data)

    @cached_property
    def outlier_time(self) -> float | None:
        """The time of a covariance with a far larger residual than the others, or None."""
        weighted_squares = self.mean_squares * self.data.weights
        index = weighted_squares.argmax()
        is_outlier = weighted_squares[index] > OUTLIER_RATIO * np.median(weighted_squares)
        if is_outlier and self.mean_squares[index] > NEGLIGIBLE_SCATTER:
            return float(self.data.times[index])
        return None

    @property
    def needs_refinement(self) -> bool:
        """Whether more splines might improve the fit."""
        is_saturated = self.estimate.parameter_counts.max() > self.estimate.splines.size / 2
        fits_poorly = self.has_pattern or self.exceeds_noise or self.outlier_time is not None
        return self.scatter > NEGLIGIBLE_SCATTER / 100 and (is_saturated or fits_poorly)

    @cached_property
    def misfit_message(self) -> str:
        """How the model fails to explain the data; empty if it explains them."""
        if self.has_pattern and self.scatter > NEGLIGIBLE_SCATTER:
            return f"the covariances are missed systematically, by {self.scatter:.2g} r.m.s."
        if self.exceeds_noise and self.scatter > LARGE_SCATTER:
            hint = " (give samples if that is their noise)" if self.chi2 is None else ""
            return f"the covariances are missed by {self.scatter:.2g} r.m.s.{hint}"
        if not self.estimate.converged and self.scatter > NEGLIGIBLE_SCATTER:
            return "the fit did not converge"
        # With a parameter for each time, a sufficiently rough Ω² connects any two covariances.
        is_interpolating = self.estimate.parameter_counts.max() > 0.8 * len(self.data.times)
        if is_interpolating and laws.KinematicTest(self.data).mismatch > 0.05:
            return "Ω² would have to change as fast as it is sampled"
        return ""

    @cached_property
    def scale_test(self) -> ScaleTest:
        """The test of whether x, v and t are in consistent units."""
        return run_scale_test(self.estimate)

    @property
    def is_gross_misfit(self) -> bool:
        """Whether the fit is too inaccurate to return with a warning."""
        if self.misfit_message and self.scatter > GROSS_SCATTER:
            return True
        is_significant = self.scale_test.p_value < FALSE_ALARM_PROBABILITY
        is_large = self.scale_test.relative_omega2_error > GROSS_OMEGA2_ERROR
        is_suspect = self.misfit_message or (is_significant and is_large)
        return bool(is_suspect and laws.describe_convention_error(self.data))

    @cached_property
    def doubts(self) -> list[str]:
        """The reasons to distrust the fit, the most specific first."""
        drift = laws.describe_volume_drift(self.data)
        doubts = []
        if self.misfit_message:
            doubts.append(f"{self.misfit_message}: {laws.describe_misfit_cause(self.data)}")
        elif drift:
            doubts.append(drift)
        elif self.exceeds_noise:
            symptom = f"the covariances scatter by {self.scatter:.2g}, more than their noise"
            causes = "samples is overstated, or the state has heavy tails, or "
            doubts.append(f"{symptom}: {'' if self.chi2 is None else causes}{SPARSE_MESSAGE}")
        if self.scale_test.rejected:
            warning = self.scale_test.format_warning()
            if drift:  # the test assumes a closed trap, so the drift may be what it detects
                doubts.append(f"if the trap is closed after all, {warning}")
            else:
                doubts.insert(0, warning)
        if aliasing := self._describe_aliasing():
            doubts.append(aliasing)
        if (time := self.outlier_time) is not None:
            doubts.append(f"the covariance at t = {time:.8g} is missed far more than most")
        return doubts

    def _describe_aliasing(self) -> str:
        """Describe intervals in which the fastest fitted mode advances too far; or return ""."""
        t = np.unique(self.data.scaled_times)
        entries = self.estimate.entry_spline((t[1:] + t[:-1]) / 2)
        eigenvalues = np.linalg.eigvalsh(expand_triangle(entries, self.data.axis_count))
        radians = np.diff(t) * np.sqrt(eigenvalues[:, -1].clip(0))
        if np.median(radians) > np.pi / 2:
            return f"a faster trap could be mistaken for this one, since {SPARSE_MESSAGE}"
        if radians.max() > 2 * np.pi:
            start, end = np.unique(self.data.times)[radians.argmax() :][:2]
            return f"whole periods may be miscounted from t = {start:.6g} to {end:.6g}"
        return ""


def fit_and_diagnose(data: CovarianceMeasurement) -> TrapDiagnosis:
    """Fit `data` with increasing numbers of splines, while more might improve the fit.

    Raises
    ------
    InputError
        If the record is too long, or no closed harmonic trap fits it.
    """
    diagnosis = None
    if not laws.is_unfittable(data):
        if data.max_frequency > MAX_RECORD_RADIANS:
            raise InputError(
                f"the record is longer than {MAX_RECORD_RADIANS:,} radians of the motion (about "
                f"{data.max_frequency:,.0f}); fit it in parts"
            )
        for spline_count in _list_spline_counts(data):
            if estimate := estimate_trap(data, spline_count):
                diagnosis = TrapDiagnosis(data, estimate)
            if diagnosis and not diagnosis.needs_refinement:
                break
            if laws.describe_volume_drift(data) or laws.describe_convention_error(data):
                break  # no number of splines can fit these data
    if diagnosis is None or diagnosis.is_gross_misfit:
        raise InputError(f"no closed harmonic trap fits these covariances: {_describe_cause(data)}")
    return diagnosis


def _describe_cause(data: CovarianceMeasurement) -> str:
    """Explain a gross misfit. A factor of v gets its uncertainty from a fit to rescaled data."""
    factors = None if laws.is_interleaved(data) else laws.find_velocity_factors(data)
    if factors is not None:
        rescaled = data.scale_velocities(factors)
        can_fit = not laws.is_unfittable(rescaled) and rescaled.max_frequency <= MAX_RECORD_RADIANS
        if can_fit and (estimate := estimate_trap(rescaled, _list_spline_counts(rescaled)[0])):
            factor_text = format_refined_factors(estimate, factors)
            return laws.describe_velocity_factors(data, factors, factor_text)
    return laws.describe_misfit_cause(data)


def _list_spline_counts(data: CovarianceMeasurement) -> list[int]:
    """Return the basis sizes to try. Each is at least 20% larger than the one before."""
    time_count = len(np.unique(data.times))
    entry_count = len(create_symmetric_basis(data.axis_count))
    max_count = min(MAX_SPLINE_COUNT, MAX_COEFFICIENT_COUNT // entry_count)
    counts = [min(int(np.clip(time_count + 2, *INITIAL_SPLINE_RANGE)), max_count)]
    limit = min(2 * time_count, max_count)
    while (count := min(int(REFINEMENT_RATIO * counts[-1]), limit)) > 1.2 * counts[-1]:
        counts.append(count)
    return counts
