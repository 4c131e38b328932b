"""Antiderivatives by composite Gauss-Legendre quadrature on adaptive panels.

A *panel* is a subinterval on which a function is accurately a polynomial, and its ends are *edges*;
see `resolution`.
"""

import numpy as np

from ermakov.core.arrays import Array, Function
from ermakov.core.errors import InputError
from ermakov.numerics.gauss_legendre import WEIGHTS, compute_nodes, find_panel
from ermakov.problems.coefficients.resolution import MISFIT_TOLERANCE, resolve_panels

RANGE_TOLERANCE = 1e-6  # relative to the interval's length; allows a time in single precision


class RunningIntegral:
    """The integral of a function from `start` to a variable upper limit t.

    The integrals over whole panels are summed once. A call adds the part of the panel that
    contains t, for which it evaluates the integrand again.

    Parameters
    ----------
    integrand : callable
        Maps an array to real values of the same shape. It may have kinks and jumps, but it is not
        scanned for narrow pulses.
    end, start : float
        The largest upper limit, and the lower limit.
    tolerance : float
        The relative error of the polynomial that approximates the integrand on a panel.

    Attributes
    ----------
    edges : ndarray, shape (panels + 1,)
        The boundaries of the panels.
    evaluate_derivative : callable
        The integrand.

    Examples
    --------
    >>> RunningIntegral(np.cos, np.pi)(np.array([np.pi / 6, np.pi / 2])).round(12)
    array([0.5, 1. ])
    """

    def __init__(
        self, integrand: Function, end: float, start: float = 0, tolerance: float = MISFIT_TOLERANCE
    ) -> None:
        self.start = start
        self.end = end
        self.evaluate_derivative = integrand
        length = end - start
        offsets, values = resolve_panels(
            lambda offset: integrand(start + offset), 0, length, length, None, 0, tolerance
        )
        self.edges = start + offsets
        self._edge_integrals = np.append(0, np.cumsum(np.diff(offsets) * (values @ WEIGHTS)))

    def __call__(self, t: Array) -> Array:
        """Return the integral up to each of `t`, which must lie in [`start`, `end`]."""
        times = np.ravel(t).astype(float)
        margin = RANGE_TOLERANCE * (self.end - self.start)
        if not ((self.start - margin <= times) & (times <= self.end + margin)).all():
            raise InputError(
                f"the integral covers {self.start:g} to {self.end:g}; "
                f"got {times.min():g} to {times.max():g}"
            )
        panel = find_panel(self.edges, times)
        left = self.edges[panel]
        mean_values = self.evaluate_derivative(compute_nodes(left, times)) @ WEIGHTS
        return (self._edge_integrals[panel] + (times - left) * mean_values).reshape(np.shape(t))
