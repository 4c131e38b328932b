"""A network that is separable in ξ and θ, with a Gaussian envelope that covers the whole line.

    F(ξ, θ) = exp(−ξ²/2σ²) Σₖ gₖ(ξ) bₖ(θ).

g is an MLP with one hidden layer, and the bₖ, the *head*, are a fixed basis in time (see `heads`).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ermakov.core.arrays import Array, iterate_chunks
from ermakov.nn.heads import TimeBasis
from ermakov.nn.mlp import Layer, propagate_forward

CHUNK_ACTIVATION_COUNT = 2**16  # activations in one pass, so that they stay in cache
ENVELOPE_CUTOFF = 38  # in units of σ; farther out, the envelope underflows


class SpatialOperator(NamedTuple):
    """The operator  value + slope·∂ + curvature·∂²  in ξ, with a scalar or a value per point."""

    value: float | Array = 0.0
    slope: float | Array = 0.0
    curvature: float | Array = 0.0


def create_input_channels(xi: Array) -> Array:
    """Return the stack, (3, points, 1), for which an MLP g gives g, g′ and g″/2 at `xi`."""
    return np.array([xi, np.ones_like(xi), np.zeros_like(xi)])[..., None]


def compute_channel_factors(operator: SpatialOperator, xi: Array, envelope: float) -> Array:
    """Express an operator on exp(−ξ²/2σ²) g(ξ) as a linear combination of g, g′ and g″/2.

    Parameters
    ----------
    operator : SpatialOperator
    xi : ndarray, shape (points,)
    envelope : float
        The width σ. It may be infinite.

    Returns
    -------
    ndarray, shape (3, points, 1)
        The factors on the output channels for `create_input_channels(xi)`.
    """
    value, slope, curvature = operator
    log_slope: Array = -xi / envelope**2  # G′/G, for the envelope G
    relative_curvature: Array = log_slope**2 - envelope**-2  # G″/G
    on_value: Array = value + slope * log_slope
    on_value = on_value + curvature * relative_curvature
    on_curvature = 2 * curvature
    on_slope: Array = slope + on_curvature * log_slope
    factors: Array = np.array(np.broadcast_arrays(on_value, on_slope, on_curvature))
    log_envelope: Array = xi * log_slope / 2
    return (np.exp(log_envelope) * factors)[..., None]


@dataclass(frozen=True)
class SeparableNetwork:
    """A trained network F(ξ, θ).

    Attributes
    ----------
    hidden : Layer
        The tanh layer, with a weight of shape (1, units).
    last : Layer
        The output layer, with a real or complex weight of shape (units, terms).
    envelope : float
        The width σ of the Gaussian envelope.
    head : TimeBasis
    points : ndarray
        The collocation points in ξ at which it was trained.
    """

    hidden: Layer[Array]
    last: Layer[Array]
    envelope: float
    head: TimeBasis
    points: Array

    @property
    def width(self) -> int:
        """The number of hidden units."""
        return len(self.hidden.bias)

    def apply_operators(self, xi: Array, *operators: SpatialOperator) -> Array:
        """Apply operators to each enveloped gₖ.

        Parameters
        ----------
        xi : ndarray, shape (points,)
        *operators : SpatialOperator
            The operators, whose coefficients are evaluated at `xi`.

        Returns
        -------
        ndarray, shape (operators, points, terms)
        """
        factors = np.array([compute_channel_factors(op, xi, self.envelope) for op in operators])
        layers = [self.hidden, _to_real_layer(self.last)]
        results = []
        for chunk in iterate_chunks(len(xi), CHUNK_ACTIVATION_COUNT // self.width):
            channels, _ = propagate_forward(np, layers, create_input_channels(xi[chunk]))
            results.append((factors[:, :, chunk] * channels).sum(axis=1))
        return np.concatenate(results, axis=1).view(self.last.weight.dtype)

    def __call__(self, xi: Array, theta: Array) -> Array:
        """Return F at `xi`, of shape (times, points), and `theta`, of shape (times,)."""
        values = np.zeros(xi.shape, self.last.weight.dtype)
        head_values, _ = self.head(theta)
        for row, b in enumerate(head_values.T[..., None]):
            support = np.flatnonzero(np.abs(xi[row]) < ENVELOPE_CUTOFF * self.envelope)
            if not len(support):
                continue
            # At one time, the head reduces the output layer to a single output.
            layers = [self.hidden, _to_real_layer(Layer(self.last.weight @ b, self.last.bias @ b))]
            for chunk in iterate_chunks(len(support), CHUNK_ACTIVATION_COUNT // self.width):
                points = xi[row, support[chunk]]
                g = propagate_forward(np, layers, points[None, :, None])[0].view(values.dtype)
                gaussian = np.exp(-((points / self.envelope) ** 2) / 2)
                values[row, support[chunk]] = g[0, :, 0] * gaussian
        return values


def _to_real_layer(layer: Layer[Array]) -> Layer[Array]:
    """Return `layer` with each complex output as two real ones."""
    return Layer(*(np.ascontiguousarray(array).view(float) for array in layer))
