"""The two branches of the network F = envelope(ξ) · space(ξ)ᵀ · mixing · time(clock).

Each branch is a tanh layer followed by a linear layer. The tanh layer is set randomly or by
construction, and the linear layer makes the outputs orthonormal. Neither is trained.

The *clock* is the vector through which F depends on time (see `planar_embedding`). A *level* is a
total quantum number of the oscillator in ξ; the number of levels sets the size of the space branch.
"""

from math import comb
from typing import NamedTuple

import numpy as np

from ermakov.core.arrays import Array
from ermakov.nn.mlp import Layer, propagate_forward

# These values are empirical, as are the numbers and slopes of the units in `create_space_branch`.
ENVELOPE_WIDTH = 1.15  # in units of the width of the frame's Gaussian
TIME_SLOPE_TIMES_SPACING = 0.025  # the slope of a time unit, times its distance from the next
MIN_SINGULAR_VALUE = 1e-11  # relative; smaller combinations of units are discarded
GRID_MARGIN = 3  # the distance in ξ by which the grid exceeds the radius that the levels fill
GRID_SPACING_TIMES_RADIUS = 2.6  # the highest wavenumber of the levels grows as that radius


class NetworkBranch(NamedTuple):
    """One branch of the network: a `hidden` tanh layer and a linear `last` layer."""

    hidden: Layer
    last: Layer

    def __call__(self, points: Array) -> Array:
        """Map `points` of shape (points, inputs) to outputs of shape (points, outputs)."""
        channels, _ = propagate_forward(np, [self.hidden, self.last], points[None])
        return channels[0]

    def compute_jet(self, points: Array, direction: Array) -> Array:
        """Evaluate the outputs and their directional derivatives.

        Parameters
        ----------
        points : ndarray, shape (points, inputs)
        direction : ndarray, shape (inputs,) or (points, inputs)

        Returns
        -------
        ndarray, shape (3, points, outputs)
            The outputs, their first derivative, and half of their second derivative.
        """
        zeros = 0 * points
        inputs = np.array([points, direction + zeros, zeros])
        channels, _ = propagate_forward(np, [self.hidden, self.last], inputs)
        return channels


def compute_envelope(xi: Array) -> Array:
    """Evaluate the Gaussian envelope at the points `xi`, of shape (points, N)."""
    return np.exp(-np.vecdot(xi, xi) / (2 * ENVELOPE_WIDTH**2))


def create_disk_quadrature(
    dimension: int, level_count: int, refinement: float = 1
) -> tuple[Array, Array]:
    """Create a uniform grid in a disk that resolves the lowest oscillator levels.

    Parameters
    ----------
    dimension : int
        The number N of axes.
    level_count : int
        The number of levels to resolve.
    refinement : float
        Divides the grid spacing.

    Returns
    -------
    xi : ndarray, shape (points, N)
    root_weights : ndarray, shape (points,)
        The square roots of the quadrature weights: ‖root_weights · F‖ is the L2 norm of F.
    """
    level_radius = _compute_level_radius(level_count)
    radius = level_radius + GRID_MARGIN
    spacing = GRID_SPACING_TIMES_RADIUS / (level_radius * refinement)
    axis = np.arange(-radius, radius, spacing)
    axes = [axis - axis.mean()] * dimension
    xi = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, dimension)
    xi = xi[np.linalg.norm(xi, axis=1) < radius]
    return xi, np.full(len(xi), spacing ** (dimension / 2))


def create_space_branch(
    dimension: int, level_count: int, rng: np.random.Generator
) -> NetworkBranch:
    """Create a random branch of ξ, whose outputs are orthonormal under the envelope.

    Parameters
    ----------
    dimension : int
        The number N of inputs.
    level_count : int
        The branch has up to one output for each oscillator state below this level.
    rng : numpy.random.Generator
        Draws the directions and the offsets of the units.

    Returns
    -------
    NetworkBranch
    """
    output_count = comb(level_count + dimension - 1, dimension)
    unit_count = 3 * output_count + 40
    # The slope is in units of 1/radius. Flatter units would be nearly linearly dependent.
    slope = max(2, level_count / 8)
    normals = rng.normal(size=(dimension, unit_count))
    normals *= slope / _compute_level_radius(level_count) / np.linalg.norm(normals, axis=0)
    hidden = Layer(normals, 0.75 * slope * rng.uniform(-1, 1, unit_count))
    xi, root_weights = create_disk_quadrature(dimension, level_count)
    return _orthonormalize_units(hidden, xi, root_weights * compute_envelope(xi), output_count)


def create_time_branch(clock_path: Array, output_count: int) -> NetworkBranch:
    """Create a branch of the clock, with one unit that changes sign at each point of its path.

    Parameters
    ----------
    clock_path : ndarray, shape (times, inputs)
        The clock at equally spaced times of a slab.
    output_count : int
        The largest number of outputs, which are orthonormal on `clock_path`.

    Returns
    -------
    NetworkBranch
    """
    tangents = np.gradient(clock_path, axis=0)
    # The small addend avoids a division by zero where the clock is at rest.
    tangents *= TIME_SLOPE_TIMES_SPACING / (np.vecdot(tangents, tangents)[:, None] + 1e-18)
    hidden = Layer(tangents.T.copy(), -np.vecdot(tangents, clock_path))
    return _orthonormalize_units(hidden, clock_path, np.ones(len(clock_path)), output_count)


def _compute_level_radius(level_count: int) -> float:
    """Return the radius in ξ that the lowest `level_count` oscillator levels fill."""
    return ENVELOPE_WIDTH * np.sqrt(2 * level_count)


def _orthonormalize_units(
    hidden: Layer, points: Array, root_weights: Array, output_count: int
) -> NetworkBranch:
    """Add a last layer whose outputs are the leading singular vectors of the units at `points`."""
    activations = np.tanh(points @ hidden.weight + hidden.bias)
    bias_column = np.ones(len(points))
    features = np.column_stack([activations, bias_column])
    units = root_weights[:, None] * features
    _, singular_values, right_vectors = np.linalg.svd(units, full_matrices=False)
    rank = np.count_nonzero(singular_values > MIN_SINGULAR_VALUE * singular_values[0])
    last = (right_vectors.T / singular_values)[:, : min(output_count, rank)]
    return NetworkBranch(hidden, Layer(last[:-1].copy(), last[-1].copy()))
