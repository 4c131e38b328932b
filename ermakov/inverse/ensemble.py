"""An initial guess of V from a weighted sum of the densities, by a concave maximization.

Gauss-Newton conserves the number of zeros of each state. If a guess pairs a density with the wrong
level, the fit hides the extra zero in a narrow well where that density is low. The functional
W[V] = Σₙ wₙ(Eₙ[V] − ∫Vρₙ) has no such local optimum: it is concave if the weights wₙ decrease with
n, and maximal where the lowest states of V, in order, have the measured ensemble density Σₙ wₙρₙ.
See Wu and Yang, J. Chem. Phys. 118, 2498, and Gross, Oliveira and Kohn, Phys. Rev. A 37, 2805.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from ermakov.core.arrays import Array
from ermakov.inverse.forward import SplineModel
from ermakov.inverse.observations import Observations
from ermakov.inverse.spectrum import Spectrum

CURVATURE_PENALTY = 3e-5  # multiplies lobe_width⁵; suppresses wavelengths below about a lobe width
TEMPERATURE = 0.01  # scaled energy, below the level spacing of the box: smooths W at a crossing
MIN_OCCUPATION = 1e-8  # levels below it are omitted from the Hessian
MAX_NEWTON_STEP_COUNT = 50
TOLERANCE = 1e-4  # scaled energy: a change of W that is within the noise
STEP_LENGTHS = 0.4 ** np.arange(25)  # where the density vanishes, a full step is far too long
IMPUTATION_COUNT = 3  # updates of the density past a truncated end
MAX_IMPUTED_PROBABILITY = 0.5  # the measured range of x must hold at least half of each state


class Ensemble(NamedTuple):
    """The states of one V, weighted as a sum of Fermi-Dirac distributions of 1 to N particles.

    Attributes
    ----------
    spectrum
        The eigenstates of V.
    occupations
        Shape (N, levels). Row k sums to k + 1 times its weight.
    slopes
        The derivative of each of `occupations` by its chemical potential.
    free_energy
        Σₙ wₙEₙ, smoothed over `TEMPERATURE`.
    """

    spectrum: Spectrum
    occupations: Array
    slopes: Array
    free_energy: float


def match_ensemble_density(model: SplineModel, data: Observations, coefficients: Array) -> Array:
    """Find a smooth V whose lowest states have the measured ensemble density and energies.

    Parameters
    ----------
    model, data
        The spline basis and the observations.
    coefficients
        The first iterate, with shape (size,). The maximum depends on it only through the density
        past a truncated end of `data`.

    Returns
    -------
    Array
        The coefficients of V, with shape (size,), in scaled energy.
    """
    for _ in range(IMPUTATION_COUNT if data.truncated_ends else 1):
        target = _compute_target_density(model, data, model.solve(coefficients, data))
        coefficients, hessian = _maximize_functional(model, data, target, coefficients)
        coefficients = _match_levels(model, data, coefficients, hessian)
    return coefficients


def _compute_weight_steps(state_count: int) -> Array:
    """Return wₙ − wₙ₊₁. The weights fall from below 2 to 1, so all densities count about alike."""
    return np.append(np.full(state_count - 1, 1 / state_count), 1)


def _compute_target_density(model: SplineModel, data: Observations, spectrum: Spectrum) -> Array:
    """Return Σₙ wₙρₙ as a probability per grid node. `spectrum` extends truncated data."""
    nodes = model.box.nodes
    state_count = len(data.energies)
    is_unmeasured = (nodes < data.x[0]) & (0 in data.truncated_ends)
    is_unmeasured |= (nodes > data.x[-1]) & (-1 in data.truncated_ends)
    imputed = spectrum.vectors[:, :state_count].T ** 2 * is_unmeasured
    imputed /= np.maximum(imputed.sum(axis=1, keepdims=True) / MAX_IMPUTED_PROBABILITY, 1)
    left, right = data.support
    measured = np.array([np.interp(nodes, data.x, row, left=0, right=0) for row in data.densities])
    measured *= (left < nodes) & (nodes < right)
    totals = measured.sum(axis=1, keepdims=True)
    scales = (1 - imputed.sum(axis=1, keepdims=True)) / np.where(totals > 0, totals, np.inf)
    return _compute_weight_steps(state_count) @ np.cumsum(scales * measured + imputed, axis=0)


def _find_chemical_potential(levels: Array, particle_count: int) -> float:
    return brentq(
        lambda value: expit((value - levels) / TEMPERATURE).sum() - particle_count,
        levels[particle_count - 1] - 1,
        levels[particle_count] + 1,
    )


def _build_ensemble(spectrum: Spectrum, state_count: int) -> Ensemble:
    counts = range(1, state_count + 1)
    chemical_potentials = np.array([_find_chemical_potential(spectrum.energies, n) for n in counts])
    exponents = np.subtract.outer(chemical_potentials, spectrum.energies) / TEMPERATURE
    grand_potentials = -TEMPERATURE * np.logaddexp(0, exponents).sum(axis=1)
    weight_steps = _compute_weight_steps(state_count)
    free_energy = weight_steps @ (grand_potentials + chemical_potentials * counts)
    occupations = weight_steps[:, None] * expit(exponents)
    slopes = occupations * expit(-exponents) / TEMPERATURE
    return Ensemble(spectrum, occupations, slopes, float(free_energy))


def _compute_response(model: SplineModel, ensemble: Ensemble) -> Array:
    """Return minus the Hessian of the free energy in the coefficients, by perturbation theory."""
    levels, vectors = ensemble.spectrum
    occupations = ensemble.occupations.sum(axis=0)
    slopes = ensemble.slopes
    response = np.zeros((model.size, model.size))
    for index in np.flatnonzero(occupations > MIN_OCCUPATION):
        couplings = (vectors[:, index:].T * vectors[:, index]) @ model.node_basis
        gaps: Array = levels[index + 1 :] - levels[index]
        gaps = np.maximum(gaps, 1e-12)
        weights = 2 * (occupations[index] - occupations[index + 1 :]) / gaps
        response += (couplings.T * np.append(slopes[:, index].sum(), weights)) @ couplings
    shifts = slopes @ vectors.T**2 @ model.node_basis  # each chemical potential follows the levels
    return response - (shifts.T / np.maximum(slopes.sum(axis=1), 1e-12)) @ shifts


def _maximize_functional(
    model: SplineModel, data: Observations, target: Array, coefficients: Array
) -> tuple[Array, Array]:
    """Maximize W minus a curvature penalty by Newton's method; also return the negated Hessian."""
    differences = np.diff(np.eye(model.size), 2, axis=0)
    knot_spacing = model.centers[1] - model.centers[0]
    penalty = CURVATURE_PENALTY * data.lobe_width**5 / knot_spacing**3 * differences.T @ differences

    def evaluate_objective(point: Array) -> tuple[float, Ensemble]:
        potential = model.node_basis @ point
        ensemble = _build_ensemble(model.box.solve(potential), len(data.energies))
        return ensemble.free_energy - target @ potential - point @ penalty @ point / 2, ensemble

    objective, ensemble = evaluate_objective(coefficients)
    for _ in range(MAX_NEWTON_STEP_COUNT):
        density = ensemble.spectrum.vectors**2 @ ensemble.occupations.sum(axis=0)
        gradient = (density - target) @ model.node_basis - penalty @ coefficients
        # W is independent of the offset of V; the last term removes that null direction.
        hessian = _compute_response(model, ensemble) + penalty + 1 / model.size
        direction = np.linalg.solve(hessian, gradient)
        if gradient @ direction < 2 * TOLERANCE:
            break
        for length in STEP_LENGTHS:
            trial_objective, trial_ensemble = evaluate_objective(coefficients + length * direction)
            if trial_objective > objective:
                break
        else:
            break
        coefficients = coefficients + length * direction
        objective = trial_objective
        ensemble = trial_ensemble
    return coefficients, hessian


def _match_levels(
    model: SplineModel, data: Observations, coefficients: Array, hessian: Array
) -> Array:
    """Move the levels toward the measured energies by the change of V that lowers W least.

    The densities determine neither the offset of V nor the relative depth of separate wells.
    """
    state_count = len(data.energies)
    levels, vectors = model.box.solve(model.node_basis @ coefficients)
    gradients = vectors[:, :state_count].T ** 2 @ model.node_basis  # ∂Eₙ/∂c = ⟨ψₙ|B|ψₙ⟩
    # A Gaussian update, with the prior covariance TOLERANCE·hessian⁻¹ for the coefficients c.
    directions = TOLERANCE * np.linalg.solve(hessian, gradients.T)
    covariance = gradients @ directions + np.diag(data.energy_noise**2)
    system = np.pad(covariance, (0, 1), constant_values=1)  # the last unknown is the free offset
    system[-1, -1] = 0
    solution = np.linalg.solve(system, np.append(data.energies - levels[:state_count], 0))
    return coefficients + directions @ solution[:-1] + solution[-1]
