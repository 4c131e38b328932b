"""Estimation of a network's error from its residual, at points on which it was not trained.

The error e obeys the reduced equation with the residual r as its source. Most of r is a rapid
oscillation that hardly changes e, so the bound ∫‖r‖dθ is far too large. Instead, r is propagated
through the equation by finite differences, which need to be accurate only to a few percent.

In this module, `g` holds the network's outputs gₖ(ξ) with shape (points, terms), `Lg` is the
equation's operator applied to them, and `weights` are the quadrature weights of the points `xi`.
The *head* is the fixed basis bₖ(θ) in F = Σₖ gₖ(ξ) bₖ(θ), and θ is the clock of the frame.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_banded
from scipy.special import exprel

from ermakov.core.arrays import Array
from ermakov.nn.heads import RelaxationBasis
from ermakov.nn.separable import SeparableNetwork, SpatialOperator
from ermakov.numerics import gauss_legendre
from ermakov.solvers.neural.reduced import RELAXED_THETA, ReducedEquation

DETUNING = 0.5  # η; any value gives a bound, and this one balances its terms
# These values are empirical.
DENSITY_SAFETY_FACTOR = 4.0
WAVE_SAFETY_FACTOR = 1.5
INITIAL_SAFETY_FACTOR = 1.5
STEPS_PER_TERM = 4  # implicit steps, so that they resolve each oscillation of the last term


class ErrorProfile(NamedTuple):
    """The error estimate of a network, as a function of the clock.

    Attributes
    ----------
    theta : ndarray, shape (n,)
        Increasing values of the clock.
    max_errors : ndarray, shape (n,)
        The largest relative L2 error up to each θ. The last entry holds for all later times.
    """

    theta: Array
    max_errors: Array

    def get_max_error(self, theta: float) -> float:
        """Return the largest error up to the clock value `theta`."""
        return float(self.max_errors[np.searchsorted(self.theta[:-1], theta)])


def create_validation_quadrature(net: SeparableNetwork) -> tuple[Array, Array]:
    """Return Gauss nodes in ξ, about five for each training point of `net`, and their weights."""
    edges = net.points[::3]  # each panel has 16 nodes
    weights = np.outer(np.diff(edges), gauss_legendre.WEIGHTS)
    return gauss_legendre.compute_nodes(edges[:-1], edges[1:]).ravel(), weights.ravel()


def estimate_errors(net: SeparableNetwork, reduced: ReducedEquation) -> ErrorProfile:
    """Estimate the error of `net` as a solution of the `reduced` equation."""
    xi, weights = create_validation_quadrature(net)
    g, Lg = net.apply_operators(xi, SpatialOperator(1), reduced.create_operator(xi))
    initial_basis, _ = net.head(np.zeros(1))
    initial_error = g @ initial_basis[:, 0] - reduced.evaluate_initial_state(xi)
    if isinstance(net.head, RelaxationBasis):
        theta, errors = _propagate_density_error(net.head, xi, weights, g, Lg, initial_error)
    else:
        theta, errors = _bound_wave_error(xi, weights, g, Lg, initial_error)
    misfit = INITIAL_SAFETY_FACTOR * _compute_initial_misfit(net, reduced)
    return ErrorProfile(theta, np.maximum.accumulate(errors) + misfit)


def _compute_initial_misfit(net: SeparableNetwork, reduced: ReducedEquation) -> float:
    """Compare on the initial samples, which include any tail or spike that the nodes miss."""
    samples = reduced.problem.initial_samples
    offsets = samples.compute_offsets(reduced.q)
    expected = reduced.transform_to_frame(reduced.q + offsets, samples.values)
    misfit = net(offsets[None] / reduced.rho, np.zeros(1))[0] - expected
    return float(np.linalg.norm(misfit) / np.linalg.norm(expected))


def _propagate_density_error(
    head: RelaxationBasis, xi: Array, weights: Array, g: Array, Lg: Array, error: Array
) -> tuple[Array, Array]:
    """Integrate e_θ = Le − r by implicit Euler steps; return θ and the relative errors there."""
    # Chebyshev points of the head's reference interval, then 11 geometric steps to equilibrium.
    angles = np.linspace(0, np.pi, STEPS_PER_TERM * head.term_count, endpoint=False)
    theta = head.map_from_reference(-np.cos(angles))
    theta = np.append(np.abs(theta), np.geomspace(theta[-1], RELAXED_THETA, 12)[1:])
    basis, basis_rate = head((theta[1:] + theta[:-1]) / 2)
    residuals = basis.T @ Lg.T - basis_rate.T @ g.T
    L = _discretize_diffusion(xi, weights, drift=1)
    norms = [_compute_norm(error, weights)]
    for step, residual in zip(np.diff(theta), residuals, strict=True):
        matrix = -step * L
        matrix[1] += 1
        error = _solve_tridiagonal(matrix, error - step * residual)
        norms.append(_compute_norm(error, weights))
    solution_norms = _compute_norm(head(theta)[0].T @ g.T, weights)
    return theta, DENSITY_SAFETY_FACTOR * np.array(norms) / solution_norms


def _bound_wave_error(
    xi: Array, weights: Array, g: Array, Lg: Array, initial_error: Array
) -> tuple[Array, Array]:
    """Bound the error by unitarity; return θ and the errors there.

    With (H − k − ½ − iη)yₖ = rₖ for each harmonic, e − y has the source ηy alone. Therefore
    ‖e‖ ≤ ‖e(0) − y(0)‖ + ‖y‖ + η∫‖y‖dθ. No θ is farther than π from a multiple of 2π, at which the
    initial state recurs.
    """
    frequencies = np.arange(g.shape[1]) + 0.5
    # The terms of the head are differences of harmonics. Convert to one row for each harmonic.
    g = -np.diff(g, append=0).T
    Lg = -np.diff(Lg, append=0).T
    residuals = Lg - frequencies[:, None] * g
    kinetic = -_discretize_diffusion(xi, weights, drift=0) / 2 + 0j
    y = np.empty_like(residuals)
    for k, frequency in enumerate(frequencies):
        matrix = kinetic.copy()
        matrix[1] += xi**2 / 2 - frequency - 1j * DETUNING
        y[k] = _solve_tridiagonal(matrix, residuals[k])

    def compute_max_norm(harmonics: Array) -> float:
        """Return the largest norm over one period of θ, at three times for each harmonic."""
        over_period = np.fft.fft(harmonics, 3 * len(harmonics), axis=0)
        return _compute_norm(over_period, weights).max()

    theta = np.geomspace(1e-6, np.pi, 64)
    initial_difference = _compute_norm(initial_error - y.sum(axis=0), weights)
    filtered_bound = initial_difference + compute_max_norm(y) * (1 + DETUNING * theta)
    # ‖e(0)‖ + ∫‖r‖dθ is the tighter bound at a small θ.
    direct_bound = _compute_norm(initial_error, weights) + theta * compute_max_norm(residuals)
    return theta, WAVE_SAFETY_FACTOR * np.minimum(filtered_bound, direct_bound)


def _discretize_diffusion(xi: Array, weights: Array, drift: float) -> Array:
    """Return the three diagonals of ∂(∂ + drift·ξ), with Scharfetter-Gummel fluxes."""
    spacing = np.diff(xi)
    midpoints = (xi[1:] + xi[:-1]) / 2
    peclet = drift * spacing * midpoints
    leftward = 1 / (spacing * exprel(-peclet))
    rightward = 1 / (spacing * exprel(peclet))
    diagonals = np.zeros((3, len(xi)))
    diagonals[0, 1:] = leftward / weights[:-1]
    diagonals[1] = -(np.append(0, leftward) + np.append(rightward, 0)) / weights
    diagonals[2, :-1] = rightward / weights[1:]
    return diagonals


def _solve_tridiagonal(diagonals: Array, rhs: Array) -> Array:
    return solve_banded((1, 1), diagonals, rhs, overwrite_ab=True, check_finite=False)


def _compute_norm(values: Array, weights: Array) -> Array:
    return np.sqrt(np.abs(values) ** 2 @ weights)
