"""The spline estimator of V: a search over initial guesses and basis sizes.

Gauss-Newton runs first from the best initial guess on the smallest basis. Other guesses and larger
bases are tried only while the residuals are not noise or V is not resolved. The estimate is the
mean of the Laplace approximations about the best fit under many priors.

`observations` defines the scaled units, the lobe width and a truncated end. A *test function* is
one of the Gaussians of `weak_equation`. A *gross* misfit is one for which `invert` raises an error.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

from ermakov.core.arrays import Array
from ermakov.core.errors import InputError
from ermakov.inverse.continuation import continue_potential
from ermakov.inverse.ensemble import match_ensemble_density
from ermakov.inverse.evidence import PriorScan, average_posteriors, scan_priors
from ermakov.inverse.forward import ForwardModel, Prediction, SplineModel
from ermakov.inverse.initial_guesses import fit_parabola, solve_weak_form
from ermakov.inverse.misfit import Diagnosis, diagnose_fit
from ermakov.inverse.observations import BOX_RADIUS, Observations
from ermakov.inverse.optimization import Linearization, minimize_coarsely, minimize_misfit
from ermakov.inverse.priors import create_difference_prior, create_smooth_priors
from ermakov.inverse.scale import find_energy_scale_error
from ermakov.inverse.spurious import has_skipped_level, raise_spurious_levels
from ermakov.inverse.weak_equation import TAIL_MARGIN, build_weak_equation, limit_test_width
from ermakov.numerics.least_squares import LinearSystem

LEVEL_TOLERANCE_PER_NOISE = 0.1  # below what the densities can tell about a mixture of levels
MAX_LEVEL_TOLERANCE = 0.02  # scaled energy; used until the fit is near the minimum
REFINEMENT_FACTORS = (1, 2, 3.2)  # multiply the initial number of splines; empirical
MAX_SPLINE_COUNT = 320  # limits the run time
SPLINES_PER_LOBE = 6  # empirical
TEST_WIDTH = 18  # divided by the spline count, it is a test function's s.d.: about two knots
TEST_WIDTH_FACTORS = (0.6, 1.6)  # for further guesses, with less bias and with less noise
MAX_MISFIT_RATIO = 1.2  # a finer fit that is worse by more has ended in another minimum
MAX_CONSISTENT_MISFIT = 3.0  # a guess that fits this well needs no test of the scale of x
GROSS_SPAN_RATIO = 2.0  # level spacings that are wrong by this factor need no confirming fit
MAX_SKIPPED_STATE_CHI2 = 1.3  # a lower reduced χ² fits the densities to within their noise
MIN_SKIP_LOG_ODDS = 10.0  # nats of evidence that outweigh the assumption of the lowest states
MIN_TRUNCATION_DENSITY = 0.03  # relative to the peak density; three times the usual noise
DISCRETIZATION_FACTOR = 1 / 30  # multiplies a fourth difference of the coefficients; empirical
MAX_UNINFLATED_CHI2 = 1.3  # above this reduced χ², the optimizer inflates the noise
PRIOR_ORDERS = (1, 2, 3, 4, 5)  # orders of the difference priors in the average
LOCAL_PRIOR_ORDERS = (1, 2, 3)  # orders for which a prior with a local variance is added


class Estimate(NamedTuple):
    """The posterior of V, in scaled units."""

    model: SplineModel
    data: Observations
    coefficients: Array  # the mean, shape (size,)
    covariance: Array  # (size, size)
    densities: Array  # fitted, shape (states, points)
    diagnosis: Diagnosis
    system: LinearSystem  # the linearized likelihood of the coefficients

    @property
    def discretization_error(self) -> Array:
        """The magnitude of the detail that the basis may not resolve, shape (size,)."""
        differences = np.pad(np.abs(np.diff(self.coefficients, 4)), 2, mode="edge")
        return DISCRETIZATION_FACTOR * maximum_filter1d(differences, 3)

    @property
    def is_resolved(self) -> bool:
        """Whether `discretization_error` is within 2σ wherever a density exceeds 2% of its peak."""
        B = self.model.basis(self.data.x[self.densities.max(axis=0) > 0.02])
        variance = ((B @ self.covariance) * B).sum(axis=1)
        return bool(((B @ self.discretization_error) ** 2 <= 4 * variance).all())

    def compute_levels(self) -> Array:
        """Solve for the lowest eigenvalues of the mean V, shape (states,), in the user's units."""
        levels = self.model.solve(self.coefficients, self.data).energies
        return self.data.units.unscale_energy(levels[: len(self.data.energies)])


class CandidateFit(NamedTuple):
    """The local minimum that Gauss-Newton reaches from one initial guess."""

    forward: ForwardModel
    linearization: Linearization
    diagnosis: Diagnosis

    @property
    def prediction(self) -> Prediction:
        """The model of the states at the minimum."""
        return self.linearization.prediction

    @property
    def skips_state(self) -> bool:
        """Whether V fits the densities, but as states other than its lowest."""
        diagnosis = self.diagnosis
        fits_densities = diagnosis.chi2 < MAX_SKIPPED_STATE_CHI2 and len(diagnosis.doubts) == 1
        is_gross = diagnosis.gross_misfit is not None
        return fits_densities and is_gross and has_skipped_level(self.forward, self.prediction)

    @property
    def log_evidence(self) -> float:
        """The log marginal likelihood, up to a constant, under a second-difference prior."""
        prior = create_difference_prior(self.forward.model.size, 2)
        scan = PriorScan(self.linearization.build_system(), prior)
        # The part of χ² that no change of the coefficients can remove, which the scan omits.
        residual = self.prediction.chi_square - np.sum(self.linearization.step_system.y**2)
        log_noise = np.log(self.forward.data.density_noise).sum()
        return float(scan.log_evidence.max() - residual / 2 - log_noise)


class ScaleError(InputError):
    """The level spacings that the densities imply differ from the measured ones."""


def estimate_potential(data: Observations) -> Estimate:
    """Fit V, with other initial guesses and more splines for as long as a misfit remains.

    Parameters
    ----------
    data
        The observations, in scaled units.

    Returns
    -------
    Estimate
        The best fit. Its diagnosis may report a misfit.

    Raises
    ------
    ScaleError
        If x and the energies are on different scales.
    """
    result = _estimate_with_refinement(data)
    if result.diagnosis.is_noise or result.diagnosis.gross_misfit:
        return result
    # A low density at an end is usually a tail, but may lead into a further well.
    truncated_data = replace(data, truncation_density=MIN_TRUNCATION_DENSITY)
    if truncated_data.truncated_ends == data.truncated_ends:
        return result
    try:
        alternative = _estimate_with_refinement(truncated_data)
    except ScaleError:
        return result
    is_better = alternative.diagnosis.misfit_score < result.diagnosis.misfit_score
    return alternative if is_better and not alternative.diagnosis.gross_misfit else result


def _estimate_with_refinement(data: Observations) -> Estimate:
    """Search over the initial guesses, then enlarge the basis until V is resolved."""
    size_for_lobe = SPLINES_PER_LOBE * 2 * BOX_RADIUS / data.lobe_width
    # At least 60 splines, and 6 more for each state after the third.
    min_size = max(42 + 6 * max(len(data.energies), 3), size_for_lobe)
    sizes = sorted({min(round(r * min_size), MAX_SPLINE_COUNT) for r in REFINEMENT_FACTORS})
    forward = ForwardModel(SplineModel(sizes[0], data.x), data, MAX_LEVEL_TOLERANCE)
    guesses = _generate_initial_guesses(forward, None)
    first_guess = next(guesses)
    if diagnose_fit(data, first_guess, converged=True).misfit_score > MAX_CONSISTENT_MISFIT:
        _require_consistent_scale(forward, first_guess)
    best = _fit_from_guess(forward, first_guess)
    if not best.diagnosis.is_noise:
        restart = _fit_from_guess(forward, _predict_from_ensemble(forward, first_guess))
        # A spike in V can add or remove a zero of ψ, so the evidence for a smooth V decides.
        if best.skips_state and best.log_evidence > restart.log_evidence + MIN_SKIP_LOG_ODDS:
            return _build_estimate(best)
        if restart.diagnosis.is_noise:
            best = restart
        else:
            best = _fit_best_candidate(forward, guesses, previous=(best, restart))
    result = _build_estimate(best)
    for size in sizes[1:]:
        if result.diagnosis.is_noise and result.is_resolved:
            break
        forward = ForwardModel(SplineModel(size, data.x), data, MAX_LEVEL_TOLERANCE)
        finer = _fit_best_candidate(forward, _generate_initial_guesses(forward, best))
        if finer.diagnosis.gross_misfit and best.diagnosis.gross_misfit:
            break  # the basis is not the cause
        if finer.diagnosis.misfit_score <= MAX_MISFIT_RATIO * best.diagnosis.misfit_score:
            best = finer
            result = _build_estimate(best)
    return result


def _require_consistent_scale(forward: ForwardModel, guess: Prediction) -> None:
    """Raise ScaleError before the search over guesses and bases, which cannot fix a wrong scale."""
    width = max(TEST_WIDTH_FACTORS) * TEST_WIDTH / forward.model.size
    equation = build_weak_equation(forward.model, forward.data, width)
    ratio = find_energy_scale_error(equation, forward.data)
    if ratio is None:
        return
    if max(ratio, 1 / ratio) > GROSS_SPAN_RATIO or _fit_from_guess(forward, guess).diagnosis.doubts:
        raise ScaleError(
            f"the energies are {ratio:.3g} times as far apart as the densities imply, "
            f"as if x were {np.sqrt(ratio):.3g} times the position"
        )


def _build_estimate(candidate: CandidateFit) -> Estimate:
    """Average the Laplace approximations about `candidate` over all priors."""
    forward = candidate.forward
    diagnosis = candidate.diagnosis
    system = candidate.linearization.build_system(diagnosis.inflation)
    smooth_priors = create_smooth_priors(forward.model.size)
    scans = scan_priors(system, PRIOR_ORDERS, LOCAL_PRIOR_ORDERS, smooth_priors)
    mean, covariance = average_posteriors(scans)
    mean = raise_spurious_levels(forward, mean, candidate.prediction, covariance)
    densities = candidate.prediction.psi**2
    return Estimate(forward.model, forward.data, mean, covariance, densities, diagnosis, system)


def _fit_best_candidate(
    forward: ForwardModel, guesses: Iterable[Prediction], previous: Iterable[CandidateFit] = ()
) -> CandidateFit:
    """Fit from each guess until the residuals are noise; return the best, including `previous`."""
    candidates = list(previous)
    for guess in guesses:
        candidates.append(_fit_from_guess(forward, guess))
        if candidates[-1].diagnosis.is_noise:
            return candidates[-1]
    return min(candidates, key=lambda candidate: candidate.diagnosis.misfit_score)


def _generate_initial_guesses(
    forward: ForwardModel, coarser: CandidateFit | None
) -> Iterator[Prediction]:
    """Yield initial guesses, the most promising first. Each is computed only when requested."""
    model = forward.model
    data = forward.data

    def predict_from_values(potential: Array) -> Prediction:
        return forward.predict(model.fit_coefficients(potential))

    def predict_from_weak_form(width: float, order: int = 2) -> Prediction:
        potential = solve_weak_form(model, data, width, order)
        if data.truncated_ends:
            margin = TAIL_MARGIN * limit_test_width(data, width)
            potential = continue_potential(potential, model, data, data.truncated_ends, margin)
        return predict_from_values(potential)

    if coarser:
        spline = coarser.forward.model.build_spline(coarser.prediction.coefficients)
        yield predict_from_values(spline(model.box.nodes))
    width = TEST_WIDTH / model.size
    guesses = [predict_from_weak_form(width), predict_from_values(fit_parabola(model, data))]
    if data.truncated_ends:  # a third-order penalty extrapolates V better toward a truncated end
        guesses.append(predict_from_weak_form(width, order=3))
    yield from sorted(guesses, key=lambda guess: guess.chi_square)[: 1 if coarser else None]
    if not coarser:
        yield from (predict_from_weak_form(factor * width) for factor in TEST_WIDTH_FACTORS)


def _predict_from_ensemble(forward: ForwardModel, guess: Prediction) -> Prediction:
    """Return a guess in which state n has n zeros, whichever levels `guess` pairs them with."""
    coefficients = match_ensemble_density(forward.model, forward.data, guess.coefficients)
    matched = forward.predict(coefficients)
    # The densities do not determine the relative sign of a state in two separate wells.
    eigenstates = matched.spectrum.vectors[:, : len(forward.data.energies)].T
    return forward.predict(coefficients, np.copysign(matched.states, eigenstates))


def _fit_from_guess(forward: ForwardModel, guess: Prediction) -> CandidateFit:
    """Minimize the misfit, alternating up to three times with an update of unknown noise."""
    initial_data = forward.data
    prediction = minimize_coarsely(forward, guess)
    for _ in range(3):
        data = initial_data.reestimate_noise(prediction.psi**2)
        tolerance = LEVEL_TOLERANCE_PER_NOISE * float(np.median(data.density_noise))
        forward = ForwardModel(forward.model, data, min(tolerance, MAX_LEVEL_TOLERANCE))
        previous = diagnose_fit(data, prediction, converged=True)
        inflation = max(1, previous.chi2 / MAX_UNINFLATED_CHI2)
        linearization, converged = minimize_misfit(forward, prediction, inflation)
        prediction = linearization.prediction
        diagnosis = diagnose_fit(data, prediction, converged)
        if converged and diagnosis.misfit_score > previous.misfit_score / 1.5:
            break  # the fit improved too little to change the noise estimate much
    return CandidateFit(forward, linearization, diagnosis)
