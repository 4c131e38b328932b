"""Interpolation and integration on panels, from the values at each panel's Gauss-Legendre nodes.

A panel is one interval of a partition, usually of time. On it, a function is represented by the
polynomial of degree `NODE_COUNT` − 1 through its values at the nodes. A *fraction* is a position
within a panel: 0 at its start and 1 at its end.

The weights and matrices are for a panel of length 1. Multiply a single integral by the panel's
length, and a double integral by its square. Each matrix acts on a row of values from the right:

>>> values = 3 * NODE_FRACTIONS**2
>>> np.allclose(values @ SINGLE_INTEGRAL, np.append(NODE_FRACTIONS, 1) ** 3)
True
"""

import numpy as np
from numpy.polynomial import chebyshev, legendre

from ermakov.core.arrays import Array

NODE_COUNT = 16  # the quadrature is exact for polynomials up to degree 31
_STANDARD_NODES, _STANDARD_WEIGHTS = legendre.leggauss(NODE_COUNT)  # on [−1, 1]
NODE_FRACTIONS = (_STANDARD_NODES + 1) / 2
WEIGHTS = _STANDARD_WEIGHTS / 2

# From the values at the nodes to the Chebyshev coefficients of their interpolant.
TO_CHEBYSHEV = np.linalg.inv(chebyshev.chebvander(_STANDARD_NODES, NODE_COUNT - 1)).T


def _build_integration_matrix(order: int, end_weights: Array) -> Array:
    """Return the matrix of the `order`-fold integral, with `end_weights` as its last column."""
    antiderivatives = chebyshev.chebint(TO_CHEBYSHEV.T, order, lbnd=-1, scl=0.5)
    matrix = chebyshev.chebval(np.append(_STANDARD_NODES, 1), antiderivatives)
    matrix[:, -1] = end_weights
    return matrix


# From the values to their integrals from the panel's start to each node and, last, to its end.
# The shape is (NODE_COUNT, NODE_COUNT + 1).
SINGLE_INTEGRAL = _build_integration_matrix(1, WEIGHTS)
DOUBLE_INTEGRAL = _build_integration_matrix(2, WEIGHTS * (1 - NODE_FRACTIONS))


def compute_nodes(start: Array, end: Array) -> Array:
    """Return the nodes of the panels from `start` to `end`, with shape (panels, NODE_COUNT)."""
    return start[:, None] + (end - start)[:, None] * NODE_FRACTIONS


def compute_interior_times(start: float, end: float, fractions: Array) -> Array:
    """Return the times at `fractions` of the step from `start` to `end`, strictly inside it.

    A coefficient may be discontinuous at either endpoint, so a time that rounds to one is moved
    inward to the next floating-point number.
    """
    times = start + (end - start) * fractions
    return np.clip(times, np.nextafter(start, end), np.nextafter(end, start))


def compute_interpolation_weights(fractions: Array) -> Array:
    """Return the nodes' weights in the interpolant at `fractions`, with shape (..., NODE_COUNT)."""
    return chebyshev.chebvander(2 * fractions - 1, NODE_COUNT - 1) @ TO_CHEBYSHEV.T


# A second set of nodes, and the matrix from the values at them to the values at the Gauss nodes.
CHEBYSHEV_FRACTIONS = (chebyshev.chebpts1(NODE_COUNT) + 1) / 2
FROM_CHEBYSHEV_NODES = np.linalg.inv(compute_interpolation_weights(CHEBYSHEV_FRACTIONS)).T


def compute_chebyshev_nodes(edges: Array) -> Array:
    """Return the Chebyshev nodes of the panels between `edges`, with shape (panels, NODE_COUNT)."""
    return edges[:-1, None] + np.diff(edges)[:, None] * CHEBYSHEV_FRACTIONS


def compute_average_weights(fractions: Array) -> tuple[Array, Array]:
    """Compute the weights of the nodes in integrals from the panel's start to each fraction s.

    The integrals are divided by s or s², so they keep their relative accuracy as s tends to 0.

    Parameters
    ----------
    fractions : ndarray, shape (n,)

    Returns
    -------
    single_weights, double_weights : ndarray, shape (n, NODE_COUNT)
        The weights in ∫f/s and in ∫∫f/s².
    """
    interpolation = compute_interpolation_weights(fractions[:, None] * NODE_FRACTIONS)
    return WEIGHTS @ interpolation, DOUBLE_INTEGRAL[:, -1] @ interpolation


def split_panels(edges: Array, part_counts: Array) -> Array:
    """Return the new `edges` after each panel i is divided into `part_counts[i]` equal parts.

    Examples
    --------
    >>> split_panels(np.array([0, 1, 3]), np.array([2, 1]))
    array([0. , 0.5, 1. , 3. ])
    """
    edge_indices = np.append(0, np.cumsum(part_counts))
    return np.interp(np.arange(edge_indices[-1] + 1), edge_indices, edges)


def find_panel(edges: Array, t: Array | float) -> Array:
    """Return the index of the panel between `edges` that contains each `t`.

    An interior edge belongs to the panel on its right. The first and last panels extend to ±∞.
    """
    return np.searchsorted(edges[1:-1], t, side="right")
