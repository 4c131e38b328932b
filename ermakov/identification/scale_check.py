"""Decide whether x, v and t are in consistent units, and describe the correction if not.

Nested hypotheses on the logarithms θ of the scale factors are compared by F tests, and the simplest
adequate one is reported.
"""

from dataclasses import dataclass

import numpy as np

from ermakov.core.arrays import Array
from ermakov.identification.conservation_laws import VELOCITY_CAUSES
from ermakov.identification.estimator import TrapEstimate
from ermakov.identification.scale_regression import ScaleEstimate, regress_scales

# Probability of a false alarm on one correct record. The test has a weak signal to find, so this
# is a conventional level for one test and not the 1e-4 of the tests for gross errors.
SIGNIFICANCE_LEVEL = 0.005


@dataclass(frozen=True)
class ScaleTest:
    """The result of testing the scales. A correction is the factor to apply to the given data."""

    p_value: float
    common_correction: float  # one factor for v on all axes
    common_correction_std: float
    log_errors: Array  # log(given/true) of x1, …, vN under the simplest adequate hypothesis
    correction_text: str  # that hypothesis, for a message

    @property
    def rejected(self) -> bool:
        """Whether the scales are inconsistent at `SIGNIFICANCE_LEVEL`."""
        return self.p_value < SIGNIFICANCE_LEVEL

    @property
    def relative_omega2_error(self) -> float:
        """The relative error of Ω² that a rejected scale causes; 0 if none is rejected."""
        return float(np.expm1(2 * np.ptp(self.log_errors))) if self.rejected else 0.0

    def format_warning(self) -> str:
        """Describe the correction and its likely causes."""
        return (
            f"the scale of v is inconsistent with x and t (p = {self.p_value:.1g}): the "
            f"covariances fit best if {self.correction_text}. {VELOCITY_CAUSES}"
        )


def run_scale_test(fit: TrapEstimate) -> ScaleTest:
    """F-test a common factor of v in `fit` and, for several axes, all 2N − 1 relative factors.

    A wrong unit of t, or of x on all axes, is the same hypothesis as a common factor of v.
    """
    axis_count = fit.integrator.data.axis_count
    regression = regress_scales(fit)
    designs = _build_designs(axis_count)
    estimates = [regression.estimate_factors(design) for design in designs]
    common = estimates[0]
    general = estimates[-1]
    tested = [common, general] if axis_count > 1 else [common]
    p_value = min(1.0, len(tested) * min(map(regression.compute_p_value, tested)))  # Bonferroni

    general_errors = designs[-1] @ general.log_factors
    for design, estimate in zip(designs, estimates, strict=True):
        log_errors = design @ estimate.log_factors
        # A difference of second order in θ is linearization error, however significant it is.
        if np.ptp(general_errors - log_errors) <= np.ptp(log_errors) ** 2:
            break
        if regression.compute_p_value(general, estimate) >= SIGNIFICANCE_LEVEL:
            break
    corrections, stds = _compute_corrections(estimate)
    text = f"v is multiplied by {_format_factors(corrections[:axis_count], stds[:axis_count])}"
    if unit_text := _format_factors(corrections[axis_count:], stds[axis_count:]):
        text += f", and then both x and v on the axes after the first by {unit_text}"
        text += " (the axes differ in unit or mass)"
    (common_correction,), (common_std,) = _compute_corrections(common)
    return ScaleTest(p_value, float(common_correction), float(common_std), log_errors, text)


def format_refined_factors(fit: TrapEstimate, applied_factors: Array) -> str:
    """Format the total correction of v on each axis, for a `fit` to data with v already rescaled.

    Parameters
    ----------
    fit
        The fit to the data after v was multiplied by `applied_factors`.
    applied_factors
        The factor of v on each axis, shape (N,). It may be negative.
    """
    axis_count = len(applied_factors)
    estimate = regress_scales(fit).estimate_factors(np.eye(2 * axis_count)[:, axis_count:])
    corrections, stds = _compute_corrections(estimate)
    return _format_factors(applied_factors * corrections, np.abs(applied_factors) * stds)


def _build_designs(axis_count: int) -> list[Array]:
    """Return nested hypotheses: one factor of v; one for each axis; also a unit for each axis."""
    velocities = np.eye(2 * axis_count)[:, axis_count:]
    if axis_count == 1:
        return [velocities]
    axis_units = np.tile(np.eye(axis_count)[:, 1:], (2, 1))
    return [velocities.sum(axis=1, keepdims=True), velocities, np.hstack([velocities, axis_units])]


def _compute_corrections(estimate: ScaleEstimate) -> tuple[Array, Array]:
    """Return exp(−θ) and its s.d., which includes the second-order term that the fit omits."""
    corrections = np.exp(-estimate.log_factors)
    linearization_error = np.max(estimate.log_factors**2) / 2
    return corrections, corrections * np.hypot(estimate.log_factor_stds, linearization_error)


def _format_factors(factors: Array, stds: Array) -> str:
    return ", ".join(f"{factor:.4g} ± {std:.2g}" for factor, std in zip(factors, stds, strict=True))
