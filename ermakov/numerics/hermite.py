"""The Hermite functions hₙ(ξ): the orthonormal eigenfunctions of the oscillator with ħ = m = ω = 1.

SciPy's Hermite polynomials overflow at high levels, so the functions come from their recurrence:

    h₀ = π^(−1/4) exp(−ξ²/2),    hₙ = √(2/n) (ξ hₙ₋₁ − √((n − 1)/2) hₙ₋₂).
"""

from collections.abc import Iterator
from math import sqrt

import numpy as np

from ermakov.core.arrays import Array

LEVELS_PER_BLOCK = 16  # steps of the recurrence between rescalings; too few for it to overflow
TAIL_WIDTH = 9.0  # this far beyond its turning point, any level is below rounding error


def compute_support_radius(level: int) -> float:
    """Return the |ξ| beyond which the Hermite functions up to `level` are negligible."""
    return sqrt(2 * level + 1) + TAIL_WIDTH


def iterate_hermite_blocks(xi: Array, count: int) -> Iterator[tuple[slice, Array, Array]]:
    """Evaluate any number of Hermite functions, in blocks of consecutive levels.

    h₀ underflows at points where high levels are still significant, so the recurrence runs on
    rescaled values and tracks the logarithm of their scale separately.

    Parameters
    ----------
    xi : ndarray, shape (...)
        The points, with at least one axis.
    count : int
        The number of levels, starting from 0.

    Yields
    ------
    levels : slice
    block : ndarray, shape (levels, ...)
    scale : ndarray, shape (...)
        The functions of those levels are ``scale * block``.
    """
    max_xi = 2 * compute_support_radius(count)  # a larger ξ could overflow within one block
    xi = np.clip(xi, -max_xi, max_xi)
    log_scale = -(xi**2) / 2 - np.log(np.pi) / 4
    previous = np.zeros_like(xi)
    current = np.ones_like(xi)
    for start in range(0, count, LEVELS_PER_BLOCK):
        stop = min(start + LEVELS_PER_BLOCK, count)
        block = np.empty((stop - start + 1, *xi.shape))  # the extra row starts the next block
        block[0] = current
        for n, row in enumerate(block[1:], start=start + 1):
            np.multiply(xi, current, out=row)
            row -= sqrt((n - 1) / 2) * previous
            row *= sqrt(2 / n)
            previous = current
            current = row
        yield slice(start, stop), block[:-1], np.exp(log_scale)
        if stop < count:
            magnitude = np.abs(previous) + np.abs(current)
            previous = previous / magnitude
            current = current / magnitude
            log_scale = log_scale + np.log(magnitude)


def tabulate_hermite(xi: Array, count: int) -> Array:
    """Return the first `count` Hermite functions at `xi`, with shape (count, *xi.shape).

    The recurrence is not rescaled, so `count` must be at most about 700. Higher levels extend to
    points where h₀ underflows, and need `iterate_hermite_blocks`.
    """
    table = np.empty((count, *xi.shape))
    table[0] = np.pi**-0.25 * np.exp(-(xi**2) / 2)
    lower_term = np.zeros_like(xi)
    for n in range(1, count):
        np.multiply(xi, table[n - 1], out=table[n])
        table[n] -= lower_term
        table[n] *= sqrt(2 / n)
        np.multiply(table[n - 1], sqrt(n / 2), out=lower_term)
    return table


def evaluate_hermite(level: int, xi: Array) -> Array:
    """Return the Hermite function of any `level` at `xi`, with the shape of `xi`."""
    for _, block, scale in iterate_hermite_blocks(np.ravel(xi), level + 1):
        values = scale * block[-1]
    return values.reshape(np.shape(xi))
