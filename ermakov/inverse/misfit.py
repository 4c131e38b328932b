"""Goodness-of-fit tests on the residuals of the densities and the energies."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from ermakov.core.arrays import Array
from ermakov.inverse.forward import Prediction
from ermakov.inverse.observations import Observations

MAX_Z_SCORE = 5.0  # standard deviations: one correct fit in many thousands exceeds it
MAX_LOCAL_Z_SCORE = 6.0  # the same for the maximum over many positions
MIN_LOCAL_DEVIATION = 0.005  # relative to the peak density; a smaller one is ignored; empirical
MIN_CHI2_MARGIN = 0.2  # a reduced χ² up to 1.2 is accepted for any number of points
GROSS_DENSITY_ERROR = 0.25  # relative to the norm of a density
GROSS_ENERGY_ERROR = 0.5  # relative to the mean level spacing


class Diagnosis(NamedTuple):
    """The outcome of the goodness-of-fit tests."""

    chi2: float  # χ² per degree of freedom
    misfit_score: float  # grows with any kind of misfit, and is about 1 without one
    doubts: list[str]  # a description of each failed test
    gross_misfit: str | None  # a description of a misfit that invalidates the fit
    is_noise: bool  # whether the residuals are white noise, so that no other fit would be better

    @property
    def inflation(self) -> float:
        """The factor on the noise variance that widens the band of a doubtful fit."""
        return max(1, self.misfit_score) if self.doubts else 1


def diagnose_fit(data: Observations, prediction: Prediction, converged: bool) -> Diagnosis:
    """Test whether `prediction` explains `data`, given whether the optimizer has `converged`."""
    state_count, point_count = data.densities.shape
    residuals = prediction.residuals[:, :point_count]
    parameter_count = min(4 + 3 * state_count, residuals.size / 3)  # a rough effective number
    chi2 = prediction.chi_square / (state_count * (point_count + 1) - parameter_count)
    doubts = []

    # A wrong V leaves smooth residuals, which a moving average separates from the noise. For
    # white noise, `trend` has the mean 1 and the variance 4·width/(3·size).
    width = max(point_count // 24, 1)
    trend = np.mean(width * uniform_filter1d(residuals, width, mode="constant") ** 2)
    if trend > max(1, chi2) * (1 + MAX_Z_SCORE * np.sqrt(4 * width / (3 * residuals.size))):
        doubts.append("the densities' residuals follow a pattern")
    doubts += _find_local_misfit(data, residuals, chi2)

    levels = prediction.spectrum.energies
    energy_errors = np.abs(levels[:state_count] - data.energies)
    z_scores = energy_errors / data.energy_noise
    worst = int(z_scores.argmax())
    if z_scores[worst] > MAX_Z_SCORE:
        doubts.append(f"energy {worst} is {z_scores[worst]:.3g} standard deviations from its level")
    if not converged:
        doubts.append("the fit did not converge")
    max_chi2 = 1 + max(MIN_CHI2_MARGIN, MAX_Z_SCORE * np.sqrt(2 / residuals.size))
    white_variance = np.mean(np.diff(residuals) ** 2) / 2  # differences remove a smooth misfit
    is_noise = not doubts and chi2 < max(1, white_variance) * max_chi2
    if chi2 > max_chi2:
        doubts.insert(0, f"the reduced χ² is {chi2:.3g}")

    gross_misfit = None
    excess = ((data.densities - prediction.psi**2) ** 2 - data.density_noise**2).sum(axis=1)
    # The relative L2 error of each density, without the part that the noise explains.
    errors = np.sqrt(np.maximum(excess, 0) / (data.densities**2).sum(axis=1))
    level_error = energy_errors[worst] / (np.ptp(levels[: state_count + 1]) / state_count)
    if doubts and errors.max() > GROSS_DENSITY_ERROR:
        gross_misfit = f"the density of state {errors.argmax()} is missed by {errors.max():.0%}"
    elif z_scores[worst] > MAX_Z_SCORE and level_error > GROSS_ENERGY_ERROR:
        gross_misfit = f"energy {worst} is missed by {level_error:.2g} level spacings"
    misfit_score = max(chi2, trend, np.mean(z_scores**2) / MAX_Z_SCORE)
    return Diagnosis(chi2, misfit_score, doubts, gross_misfit, is_noise)


def _find_local_misfit(data: Observations, residuals: Array, chi2: float) -> list[str]:
    """Describe the largest significant mean of 3, or else of 9, adjacent residuals, if any."""
    for width in (3, 9):
        z_scores = np.abs(uniform_filter1d(residuals, width, mode="constant")) * np.sqrt(width)
        deviations = uniform_filter1d(residuals * data.density_noise, width, mode="constant")
        z_scores = np.where(np.abs(deviations) > MIN_LOCAL_DEVIATION, z_scores, 0)
        if z_scores.max() > MAX_LOCAL_Z_SCORE * np.sqrt(max(1, chi2)):
            state, index = np.unravel_index(z_scores.argmax(), z_scores.shape)
            return [f"state {state} is missed near x = {data.units.unscale_x(data.x[index]):.4g}"]
    return []
