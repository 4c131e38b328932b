"""Initial guesses of V. Gauss-Newton converges only if each level begins in the correct well."""

import numpy as np

from ermakov.core.arrays import Array
from ermakov.inverse.evidence import PriorScan
from ermakov.inverse.forward import SplineModel
from ermakov.inverse.observations import BOX_RADIUS, Observations
from ermakov.inverse.priors import create_difference_prior
from ermakov.inverse.weak_equation import build_weak_equation
from ermakov.numerics.least_squares import LinearSystem

# Both are relative to the peak of a density.
MIN_LOBE_HEIGHT = 0.2  # in lower tails the weak form is too noisy to locate a well
EMPTY_DENSITY = 0.03  # where every density is below it, V must lie above every level


def fit_parabola(model: SplineModel, data: Observations) -> Array:
    """Return the harmonic V with the mean, variance and energy of `data`, at `model.box.nodes`."""
    weights = np.where(data.smoothed > 0.1, data.smoothed, 0) * np.gradient(data.x)
    probabilities = (weights / weights.sum(axis=1, keepdims=True)).mean(axis=0)
    center = probabilities @ data.x
    quanta = len(data.energies) / 2  # the mean of n + ½
    omega = quanta / (probabilities @ (data.x - center) ** 2)  # var(x) = (n + ½)/ω
    return omega**2 * (model.box.nodes - center) ** 2 / 2 + data.energies.mean() - quanta * omega


def solve_weak_form(model: SplineModel, data: Observations, width: float, order: int = 2) -> Array:
    """Solve the weak form of the density equation for V, and remove its unoccupied wells.

    Parameters
    ----------
    model, data
        The spline basis and the observations.
    width
        The standard deviation of the Gaussian test functions, in scaled x.
    order
        The order of the difference penalty.

    Returns
    -------
    Array
        V at `model.box.nodes`, in scaled energy.
    """
    equation = build_weak_equation(model, data, width)
    energies: Array = data.energies[:, None]
    target = equation.kinetic_terms + energies * equation.energy_terms
    system = LinearSystem.from_matrix(equation.matrix.reshape(-1, model.size), target.ravel())
    scan = PriorScan(system, create_difference_prior(model.size, order))
    return _remove_unoccupied_wells(model.node_basis @ scan.means[scan.best_index], model, data)


def _remove_unoccupied_wells(potential: Array, model: SplineModel, data: Observations) -> Array:
    """Raise V above the measured levels far from any density, and past the outermost barriers."""
    nodes = model.box.nodes
    highest_level: float = data.energies.max()
    threshold = np.clip(2 * data.density_noise, EMPTY_DENSITY, 0.4)
    lobes = data.x[(data.smoothed > np.maximum(threshold, MIN_LOBE_HEIGHT)).any(axis=0)]
    barrier = nodes[potential > highest_level]
    left = barrier[barrier < lobes[0]].max(initial=-np.inf)
    right = barrier[barrier > lobes[-1]].min(initial=np.inf)
    potential = data.confine_potential(nodes, potential, (left, right))

    occupied: Array = data.x[(data.smoothed > threshold).any(axis=0)]
    displacements: Array = np.subtract.outer(nodes, occupied)
    distance: Array = np.abs(displacements).min(axis=1)
    is_far = distance > max(np.diff(data.x).max(), BOX_RADIUS / model.size)
    floor: Array = highest_level + 0.5 + distance
    raised: Array = np.maximum(potential, floor)
    return np.where(is_far, raised, potential)
