"""The equation ρ‴ = 8(V − E)ρ′ + 4V′ρ, which is linear in V and in E, in weak form.

Against Gaussian test functions g, no derivative falls on the data:
∫(g‴ + 8Eg′)ρ = ∫(8g′V + 4gV′)ρ.
"""

from typing import NamedTuple

import numpy as np

from ermakov.core.arrays import Array
from ermakov.inverse.forward import SplineModel
from ermakov.inverse.observations import Observations

TAIL_MARGIN = 2.5  # widths from the last test function to an end at which the densities vanish
OPEN_MARGIN = 4.5  # the same where they do not, so that g must cancel the boundary terms
MIN_WINDOW_MARGINS = 5  # the range of x, in margins: leaves three fifths for test functions
MIN_DENSITY = 0.01  # relative to the peak density; noise in a region below it would imply V = E
MIN_NOISE = 0.003  # the error of the quadrature, relative to the peak density


class WeakEquation(NamedTuple):
    """The system matrix·c = kinetic_terms + E·energy_terms, with rows of about unit noise.

    Attributes
    ----------
    matrix
        Shape (states, test functions, splines).
    kinetic_terms, energy_terms
        Shape (states, test functions).
    """

    matrix: Array
    kinetic_terms: Array
    energy_terms: Array


def limit_test_width(data: Observations, width: float) -> float:
    """Reduce `width`, in scaled x, until enough test functions fit in the window of `data`."""
    margin = OPEN_MARGIN if np.isinf(data.support).any() else TAIL_MARGIN
    return min(width, np.ptp(data.x) / (MIN_WINDOW_MARGINS * margin))


def build_weak_equation(model: SplineModel, data: Observations, width: float) -> WeakEquation:
    """Integrate the densities against evenly spaced Gaussians.

    Parameters
    ----------
    model, data
        The spline basis and the observations.
    width
        The standard deviation and the spacing of the Gaussians, in scaled x.

    Returns
    -------
    WeakEquation
        The linear system for the spline coefficients.
    """
    x = data.x
    width = limit_test_width(data, width)
    left_margin, right_margin = width * np.where(np.isinf(data.support), OPEN_MARGIN, TAIL_MARGIN)
    centers = np.arange(x[0] + left_margin, x[-1] - right_margin, width)
    s = np.subtract.outer(centers, x) / -width
    # g, g′ and g‴ at x, each times the quadrature weights.
    g = np.exp(-(s**2) / 2) * np.gradient(x)
    g1 = -s / width * g
    g3 = (3 * s - s**3) / width**3 * g
    row_noise = np.sqrt(np.maximum(data.density_noise, MIN_NOISE) ** 2 @ (g3**2 + (8 * g1) ** 2).T)
    row_noise[row_noise == 0] = np.inf  # a test function in a gap of x has no weight
    densities = np.where(data.smoothed > MIN_DENSITY, data.densities, 0)
    basis = model.basis(x)
    basis_slope = model.basis(x, 1)
    matrix = np.array([8 * (g1 * rho) @ basis + 4 * (g * rho) @ basis_slope for rho in densities])
    return WeakEquation(
        matrix=matrix / row_noise[..., None],
        kinetic_terms=densities @ g3.T / row_noise,
        energy_terms=8 * densities @ g1.T / row_noise,
    )
