"""Regress the residuals of a fit on the scale factors of x and v, with Ω² left free.

If variable j is multiplied by exp(θ_j), the residual log(L⁻¹CL⁻ᵀ) gains 2θ_j sym(L⁻¹E_jL), where
E_j projects on that variable. Ω² gets a diffuse prior in place of the one that the fit selected, so
the information on θ comes from X′ = M + Mᵀ and from the symmetry of Ω², not from its smoothness.
The data and each regressor are fitted under that prior, and the residuals of the first are
regressed on those of the others. Fitting θ and Ω² jointly would bias θ toward a smoother Ω².

The regressors depend on the data only through the fitted trajectory, and the regression uses only
the part of the residuals that no trajectory explains. To first order in the noise these two are
independent, so the F statistic has its F distribution even in a stationary state. Where sparse
times make the prior informative, the variance of θ is an upper bound.

C is a measured covariance and L its frame, as in `shooting`. X = cov(x, x) and M = cov(x, v).
"""

import sys
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import fdtrc

from ermakov.core.arrays import Array
from ermakov.identification.estimator import CONSTANT_PRIOR_STD, TrapEstimate
from ermakov.identification.linearization import contract_residual_axes, linearize_path
from ermakov.identification.noise import CovarianceNoise, compute_min_variance
from ermakov.identification.symmetric import pack_symmetric
from ermakov.numerics.least_squares import compute_matrix_root, triangularize_system

# Lower bound on the noise of a residual component. In noiseless data the residuals are
# discretization error, which is not independent from time to time and must not be significant.
MIN_NOISE_STD = 1e-3
# The s.d. of the prior's random walk after one radian of the motion, relative to the scale of the
# entry. It is the order of the change in Ω² that mimics a scale error, and far above the noise.
WALK_STD_PER_RADIAN = 0.3
# Prior s.d. of θ. It keeps the estimate finite for a factor on which the data hold no information.
LOG_FACTOR_PRIOR_STD = 1.0


@dataclass(frozen=True)
class ScaleEstimate:
    """The factors of one hypothesis, as natural logarithms of given value over true value."""

    log_factors: Array  # one for each parameter of the hypothesis
    log_factor_stds: Array
    explained_squares: float  # the decrease of the whitened sum of squares
    noise_variance: float  # of a whitened residual, once the factors are fitted


@dataclass(frozen=True)
class ScaleRegression:
    """The normal equations for θ, in the order x1, …, xN, v1, …, vN."""

    information: Array  # (2N, 2N)
    score: Array  # (2N,)
    residual_squares: float  # the whitened sum of squares of the fit
    degrees_of_freedom: float
    min_noise_variance: float  # of a whitened residual

    def estimate_factors(self, design: Array) -> ScaleEstimate:
        """Fit θ = design @ log_factors, for a `design` of shape (2N, parameters)."""
        count = design.shape[1]
        score = self.score @ design
        precision = design.T @ self.information @ design + np.eye(count) / LOG_FACTOR_PRIOR_STD**2
        covariance = np.linalg.inv(precision)
        log_factors = covariance @ score
        explained = float(score @ log_factors)
        # The fit's noise estimate includes any scale error, so remove that part.
        remaining = 1 - explained / max(self.residual_squares, sys.float_info.min)
        correction = self.degrees_of_freedom / max(self.degrees_of_freedom - count, 1)
        variance = max(remaining * correction, self.min_noise_variance)
        stds = np.sqrt(variance * np.diagonal(covariance))
        return ScaleEstimate(log_factors, stds, explained, variance)

    def compute_p_value(self, estimate: ScaleEstimate, null: ScaleEstimate | None = None) -> float:
        """F-test `estimate` against the nested hypothesis `null`, by default θ = 0."""
        count = len(estimate.log_factors)
        added_count = count - (len(null.log_factors) if null else 0)
        explained = estimate.explained_squares - (null.explained_squares if null else 0)
        statistic = max(explained, 0) / added_count / estimate.noise_variance
        return float(fdtrc(added_count, max(self.degrees_of_freedom - count, 1), statistic))


def regress_scales(fit: TrapEstimate) -> ScaleRegression:
    """Linearize `fit` in Ω² and θ, and eliminate Ω² and the initial covariance."""
    inflation = max(1, MIN_NOISE_STD / fit.noise.std)
    noise = CovarianceNoise(fit.noise.weights, fit.noise.whitening / inflation)
    frames = fit.path.frames
    regressors = 2 * pack_symmetric(np.einsum("taj,tjb->jtab", np.linalg.inv(frames), frames))
    regressors -= np.average(regressors, axis=1, weights=noise.weights, keepdims=True)
    columns = np.concatenate([regressors, fit.residuals[None]])
    columns = noise.whiten_values(columns).transpose(1, 2, 0)

    R, Y = linearize_path(fit.integrator, fit.path, noise, columns)
    priors = _build_diffuse_priors(fit)
    total = contract_residual_axes(columns, columns)
    gram = total - Y.T @ Y  # inner products of the parts of `columns` that no Ω² can explain
    # The prior applies to Ω² itself, not to its change: the fit may have absorbed a scale error.
    Y[:, -1] += np.tensordot(R, fit.path.coefficients)
    design = np.hstack([R[:, entry] @ prior for entry, prior in enumerate(priors)])
    count = design.shape[1]
    T = triangularize_system(design, Y)
    unexplained = Y - design @ solve_triangular(T[:count, :count], T[:count, count:])
    gram += unexplained.T @ unexplained

    # Rounding in that difference can leave a negative eigenvalue where there is no information.
    eigenvalues, eigenvectors = np.linalg.eigh(gram[:-1, :-1])
    information = (eigenvectors * eigenvalues.clip(0)) @ eigenvectors.T
    floor = max(compute_min_variance(fit.integrator.data), MIN_NOISE_STD**2 * noise.weights.mean())
    min_variance = float(min(1.0, floor / (noise.std**2 * noise.weights.mean())))
    dof = fit.degrees_of_freedom
    return ScaleRegression(information, gram[:-1, -1], float(total[-1, -1]), dof, min_variance)


def _build_diffuse_priors(fit: TrapEstimate) -> list[Array]:
    """Return a factor of the prior covariance of each entry's coefficients.

    It is the sum of a free constant, a random walk and the fit's posterior covariance, which is
    large where the position of a jump is uncertain. The walk is at least as rough as the fitted
    entry, or the regression would attribute part of a strong drive, as in a Paul trap, to θ.
    """
    radians = fit.splines.centers * fit.integrator.data.max_frequency
    walk = np.minimum.outer(radians, radians)
    fitted_rates = np.mean(np.diff(fit.path.coefficients) ** 2 / np.diff(radians), axis=1)
    scales = fit.entry_scales
    rates = np.maximum((WALK_STD_PER_RADIAN * scales) ** 2, fitted_rates)
    return [
        compute_matrix_root((CONSTANT_PRIOR_STD * scale) ** 2 + rate * walk + posterior)[0].T
        for scale, rate, posterior in zip(scales, rates, fit.error_covariances, strict=True)
    ]
