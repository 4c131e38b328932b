"""The cubic B-splines in which each entry of Ω² is expanded, in the scaled time on [0, 1]."""

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline
from scipy.sparse import csr_array

from ermakov.core.arrays import Array

DEGREE = 3


class SplineBasis:
    """A basis of `size` cubic B-splines whose knots adapt to the measured `scaled_times`.

    Attributes
    ----------
    breakpoints
        The distinct knots, shape (size − 2,).
    centers
        The Greville abscissae, shape (size,). At each, a spline is about equal to its coefficient.
    """

    def __init__(self, scaled_times: Array, size: int) -> None:
        # Half of the knot density follows the times, to resolve a burst of measurements. The other
        # half is uniform, to cover a gap.
        t = np.unique(scaled_times)
        knot_distribution = (t + np.linspace(0, 1, len(t))) / 2
        self.size = size
        self.breakpoints = np.interp(np.linspace(0, 1, size - DEGREE + 1), knot_distribution, t)
        self.knots = np.pad(self.breakpoints, DEGREE, mode="edge")
        self.centers = np.convolve(self.knots[1:-1], np.ones(DEGREE), "valid") / DEGREE

    def evaluate_basis(self, scaled_times: Array) -> csr_array:
        """Return the value of each B-spline at `scaled_times`, shape (times, size)."""
        return BSpline.design_matrix(scaled_times, self.knots, DEGREE, extrapolate=True)

    def create_spline(self, coefficients: Array) -> BSpline:
        """Return the function with these `coefficients`, shape (size, ...)."""
        return BSpline(self.knots, coefficients, DEGREE)

    def interpolate_values(self, values: Array) -> Array:
        """Return the coefficients of the spline that has `values`, (size, ...), at `centers`."""
        return make_interp_spline(self.centers, values, DEGREE, self.knots).c

    def estimate_discretization_error(self, coefficients: Array) -> BSpline:
        """Estimate the unresolved detail of the splines f with `coefficients`, (size, entries).

        The estimate comes from the jumps of f‴ at the knots. It is about half the height of a
        step, and for a smooth function it decreases as the fourth power of the knot spacing.
        """
        widths = np.diff(self.breakpoints)
        midpoints = self.breakpoints[:-1] + widths / 2
        third_derivatives = self.create_spline(coefficients)(midpoints, DEGREE)
        spacings = np.minimum(widths[1:], widths[:-1])[:, None]
        jumps = np.abs(np.diff(third_derivatives, axis=0)) * spacings**3
        return self.create_spline(np.pad(jumps / 24, ((2, 2), (0, 0)), mode="edge"))
