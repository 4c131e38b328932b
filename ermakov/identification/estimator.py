"""Fit Ω² by Gauss-Newton, while estimating the noise and the prior of each entry from the data.

Each iteration linearizes the residuals, selects the priors by their evidence, steps toward the
posterior mode and estimates the noise again. The priors are frozen once the steps become small.

An *entry* is one distinct element of Ω². `priors` defines kernels and events, and `shooting`
defines the path, its frames and its defects.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.interpolate import BSpline
from scipy.linalg import solve_triangular

from ermakov.core.arrays import Array
from ermakov.identification import evidence
from ermakov.identification.evidence import EntryPrior
from ermakov.identification.initial_guess import (
    STEP_LENGTHS,
    compute_initial_guess,
    estimate_entry_scales,
)
from ermakov.identification.linearization import linearize_path
from ermakov.identification.measurement import CovarianceMeasurement
from ermakov.identification.noise import CovarianceNoise, estimate_initial_noise, estimate_noise
from ermakov.identification.priors import EventDictionary, create_kernels, create_probe_sinusoids
from ermakov.identification.shooting import ShootingIntegrator, ShootingPath
from ermakov.identification.splines import SplineBasis
from ermakov.numerics.least_squares import LinearSystem, marginalize_columns, triangularize_system

MAX_ITERATIONS = 20
LAST_SELECTION_ITERATION = 10  # after it the priors are frozen, so that the fit can converge
MAX_EVENT_COUNT = 12  # in each entry
MIN_TIMES_PER_EVENT = 8  # empirical
CORRECTABLE_RESIDUAL = 0.05  # the next step can remove a smaller residual, whatever the noise is
DIVERGED_RESIDUAL = 2  # r.m.s.; a residual is a logarithm, so this is a factor of e²
NOISE_TOLERANCE = 0.1  # change of the log noise level in one iteration that counts as converged
CONSTANT_PRIOR_STD = 100  # prior s.d. of an entry's constant part, over its scale: nearly flat


@dataclass(frozen=True)
class TrapEstimate:
    """The fitted Ω² and trajectory for one spline basis, in scaled units."""

    integrator: ShootingIntegrator
    path: ShootingPath
    noise: CovarianceNoise
    entry_scales: Array  # (entries,): the plausible magnitude of each entry
    error_covariances: Array  # (entries, splines, splines), of the coefficients
    parameter_counts: Array  # (entries,): the effective number of parameters
    degrees_of_freedom: float  # the number of residuals minus that of the fitted parameters
    converged: bool

    @property
    def splines(self) -> SplineBasis:
        """The basis of each entry."""
        return self.integrator.splines

    @cached_property
    def entry_spline(self) -> BSpline:
        """The upper triangle of Ω², as a function of the scaled time."""
        return self.splines.create_spline(self.path.coefficients.T)

    @cached_property
    def residuals(self) -> Array:
        """The data relative to the trajectory, shape (times, components); not whitened."""
        return self.path.compute_residuals(self.noise.weights)


def estimate_trap(data: CovarianceMeasurement, spline_count: int) -> TrapEstimate | None:
    """Fit `data` with `spline_count` splines for each entry; return None if the fit diverges."""
    try:
        with np.errstate(over="raise", divide="raise", invalid="raise"):
            return _run_gauss_newton(data, SplineBasis(data.scaled_times, spline_count))
    except FloatingPointError, np.linalg.LinAlgError:
        return None


def _run_gauss_newton(data: CovarianceMeasurement, splines: SplineBasis) -> TrapEstimate:
    integrator, path = compute_initial_guess(data, splines)
    noise = estimate_initial_noise(data, path.defects)
    scales = np.maximum(estimate_entry_scales(data), np.median(np.abs(path.coefficients), axis=1))
    scale_column: Array = scales[:, None]
    kernels = create_kernels(splines)
    events = EventDictionary(splines)
    priors = [EntryPrior(np.full((splines.size, 1), CONSTANT_PRIOR_STD), kernels[0])] * len(scales)
    max_event_count = min(MAX_EVENT_COUNT, len(data.times) // MIN_TIMES_PER_EVENT)
    priors_frozen = False
    for iteration in range(MAX_ITERATIONS):
        # The linear model is y = Rc + noise, where c is the coefficients divided by `scales`.
        R, Y = linearize_path(integrator, path, noise, noise.whiten_residuals(path)[..., None])
        y: Array = np.tensordot(R, path.coefficients) + Y[:, 0]
        R = R * scale_column
        if not priors_frozen:
            event_limit = max_event_count if iteration else 0
            for entry, prior in enumerate(priors):
                system = _marginalize_other_entries(R, y, priors, entry)
                priors[entry] = evidence.select_prior(system, prior, kernels, events, event_limit)

        mode, parameter_counts = _compute_posterior_mode(R, y, priors)
        step = mode - path.coefficients / scale_column
        step_chi2 = np.sum(np.einsum("ren,en->r", R, step) ** 2)
        path = _take_step(integrator, path, noise, step * scale_column, step_chi2)
        if np.std(path.compute_residuals(noise.weights)) > DIVERGED_RESIDUAL:
            raise FloatingPointError(f"the r.m.s. residual exceeds {DIVERGED_RESIDUAL}")
        path = integrator.propagate_frames(path.coefficients, path.correct_frames(noise.weights))

        previous_std = noise.std
        dof = max(path.defects.size - float(parameter_counts.sum()), 1)
        noise = estimate_noise(data, path.compute_residuals(noise.weights), dof, previous_std)
        is_steady = iteration > 0 and bool(abs(np.log(noise.std / previous_std)) < NOISE_TOLERANCE)
        is_near_mode = is_steady and step_chi2 < 2 + 0.2 * parameter_counts.sum()  # empirical
        priors_frozen = priors_frozen or is_near_mode or iteration >= LAST_SELECTION_ITERATION
        if converged := is_steady and step_chi2 < 1:
            break

    sinusoids = create_probe_sinusoids(splines, data.max_frequency)
    covariances = np.empty((len(scales), splines.size, splines.size))
    for entry, scale in enumerate(scales):
        system = _marginalize_other_entries(R, y, priors, entry)
        coefficients = path.coefficients[entry] / scale
        posterior = evidence.compute_error_covariance(system, priors[entry], events, coefficients)
        undetectable = evidence.compute_undetectable_variance(system.R, sinusoids)
        covariances[entry] = scale**2 * (posterior + undetectable)
    return TrapEstimate(
        integrator, path, noise, scales, covariances, parameter_counts, dof, converged
    )


def _marginalize_other_entries(
    R: Array, y: Array, priors: list[EntryPrior], entry: int
) -> LinearSystem:
    """Return the system for one entry, with the others integrated over their priors."""
    designs = [R[:, other] @ prior.factor for other, prior in enumerate(priors) if other != entry]
    design = np.hstack(designs) if designs else np.empty((len(y), 0))
    reduced = marginalize_columns(design, np.column_stack([R[:, entry], y]))
    return LinearSystem(reduced[:, :-1], reduced[:, -1])


def _compute_posterior_mode(R: Array, y: Array, priors: list[EntryPrior]) -> tuple[Array, Array]:
    """Return the coefficients, and the effective number of parameters of each entry."""
    factors = [prior.factor for prior in priors]
    design = np.hstack([R[:, entry] @ factor for entry, factor in enumerate(factors)])
    T = triangularize_system(design, y[:, None])
    precision_root = T[:-1, :-1]
    covariance_root = solve_triangular(precision_root, np.eye(len(precision_root)))
    boundaries = np.cumsum([factor.shape[1] for factor in factors])[:-1]
    latent_means = np.split(solve_triangular(precision_root, T[:-1, -1]), boundaries)
    variance_reductions = np.split(1 - np.sum(covariance_root**2, axis=1), boundaries)
    coefficients = [factor @ z for factor, z in zip(factors, latent_means, strict=True)]
    return np.array(coefficients), np.array([part.sum() for part in variance_reductions])


def _take_step(
    integrator: ShootingIntegrator,
    path: ShootingPath,
    noise: CovarianceNoise,
    step: Array,
    step_chi2: float,
) -> ShootingPath:
    """Take the longest fraction of `step` that increases the misfit no more than predicted.

    The misfit may legitimately increase when the step leads to a smoother Ω². `step_chi2` is the
    squared norm of the change in the whitened residuals that the linear model predicts.
    """
    misfit = np.linalg.norm(noise.whiten_residuals(path))
    for step_length in STEP_LENGTHS:
        coefficients = path.coefficients + step_length * step
        if integrator.can_resolve(coefficients):
            trial = integrator.propagate_frames(coefficients, path.frames)
            residuals = trial.compute_residuals(noise.weights)
            max_misfit = misfit + 2 * step_length * np.sqrt(step_chi2)
            is_correctable = np.abs(residuals).max() < CORRECTABLE_RESIDUAL
            if is_correctable or np.linalg.norm(noise.whiten_values(residuals)) < max_misfit:
                return trial
    return path
