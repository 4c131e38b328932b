"""The public function `invert`, and its result `Fit` in the user's units."""

from dataclasses import dataclass
from typing import Any, override

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController
lazy from matplotlib.figure import Figure

from ermakov.core.arrays import Array
from ermakov.core.errors import InputError
from ermakov.core.runtime import limit_blas_threads
from ermakov.core.validation import parse_count
from ermakov.inverse.estimator import MAX_SPLINE_COUNT, Estimate, ScaleError, estimate_potential
from ermakov.inverse.measurement import Measurement, describe_unit_checks, validate_measurement
from ermakov.inverse.misfit import Diagnosis
from ermakov.inverse.observations import BOX_RADIUS, prepare_observations
from ermakov.inverse.priors import TREND_STD
from ermakov.inverse.result import NORMAL_QUANTILE, FitResult, compute_band, warn_if_doubtful
lazy from ermakov.inverse.network_estimator import estimate_by_network
lazy from ermakov.inverse.plotting import draw_fit

METHODS = ("spline", "net")
OUTPUT_FILENAMES = ("potential.csv", "fit.json", "fit.png", "fit.pdf")
MIN_SPLINES_PER_LOBE = 3  # fewer cannot represent the well of the ground state
PERTURBATION_WIDTH = 0.5  # s.d. in scaled x of a Gaussian that the noise could conceal; empirical
PLOT_RADIUS = 1.15 * BOX_RADIUS  # shows the growth of the band beyond the walls
_THREADPOOL_CONTROLLER = ThreadpoolController()


@dataclass(frozen=True, repr=False, eq=False)
class Fit(FitResult):
    """A potential V(x), as estimated by `invert` from densities and energies.

    Positions are in the unit of the measured x, and V is in that of the energies. `doubts` is
    empty if the fit explains the data. `write` creates potential.csv, fit.json, fit.png and
    fit.pdf. A fit shares no array with its inputs, and works with `pickle`.

    Attributes
    ----------
    method
        "spline" or "net".
    measurement, estimate
        The validated input, and the estimator's state in scaled units. They are not part of the
        stable interface.

    Examples
    --------
    >>> x = np.linspace(-4, 4, 101)
    >>> fit = invert(x, [np.exp(-x**2), x**2 * np.exp(-x**2)], [0.5, 1.5])
    >>> fit.energies.round(2)
    array([0.5, 1.5])
    >>> lower, upper = fit.band(1.0)
    >>> bool(lower < 0.5 < upper)
    True
    >>> fit.determined([0.0, 10.0]).tolist()
    [True, False]
    """

    _TABLE_FILENAME = "potential.csv"
    _REPORT_STEM = "fit"

    method: str
    measurement: Measurement
    estimate: Estimate

    @property
    def x(self) -> Array:
        """The measured positions in ascending order, shape (points,)."""
        return self.measurement.x.copy()

    @property
    @override
    def chi2(self) -> float:
        """The reduced χ² before the noise is scaled up to match a misfit; near 1 for a good fit."""
        return float(self.estimate.diagnosis.chi2)

    @property
    def energies(self) -> Array:
        """The lowest eigenvalues of the fitted V, shape (states,)."""
        return self.estimate.compute_levels()

    @property
    def depth(self) -> float:
        """The highest of `energies` minus the minimum of V."""
        nodes = self.estimate.data.units.unscale_x(self.estimate.model.box.nodes)
        return float(self.energies[-1] - self.potential(nodes).min())

    def potential(self, x: ArrayLike) -> Array:
        """Evaluate the estimate of V.

        Parameters
        ----------
        x
            Positions of any shape, in the unit of the measured x.

        Returns
        -------
        ndarray, shape of `x`
            In the unit of the energies. Where the densities vanish it is an extrapolation: see
            `determined`.
        """
        data = self.estimate.data
        scaled_x = data.units.scale_x(x)
        nodes = self.estimate.model.box.nodes
        spline = self.estimate.model.build_spline(self.estimate.coefficients)
        clipped_x = np.clip(scaled_x, -BOX_RADIUS, BOX_RADIUS)
        extrapolation = np.maximum(spline(clipped_x, 1) * (scaled_x - clipped_x), 0)
        limits = data.find_well_limits(nodes, spline(nodes))
        V = data.confine_potential(scaled_x, spline(clipped_x) + extrapolation, limits)
        return data.units.unscale_energy(V)

    def uncertainty(self, x: ArrayLike) -> Array:
        """Evaluate the standard deviation of `potential`.

        Under a prior that favors a parabola, the posterior variance stays small even where there
        are no data. So two variances are added to it: that of the largest local perturbation that
        the noise could conceal, and that of detail that the splines do not resolve.

        Parameters
        ----------
        x
            Positions of any shape, in the unit of the measured x.

        Returns
        -------
        ndarray, shape of `x`
            In the unit of the energies. It grows without bound far from the densities.
        """
        estimate = self.estimate
        scaled_x = estimate.data.units.scale_x(x)
        grid = np.linspace(-BOX_RADIUS, BOX_RADIUS, 8 * estimate.model.size)
        B = estimate.model.basis(grid)
        variance = np.abs(((B @ estimate.covariance) * B).sum(axis=1))
        distances = np.subtract.outer(estimate.model.centers, grid)
        perturbations = np.exp(-(distances**2) / (2 * PERTURBATION_WIDTH**2))
        # The posterior variance of each perturbation's height, under a prior s.d. of TREND_STD.
        variance += 1 / (((estimate.system.R @ perturbations) ** 2).sum(axis=0) + TREND_STD**-2)
        variance += (B @ estimate.discretization_error) ** 2
        extrapolation_std = TREND_STD * np.maximum(np.abs(scaled_x) - BOX_RADIUS, 0)
        std = np.interp(scaled_x, grid, np.sqrt(variance)) + extrapolation_std
        return estimate.data.units.energy * std

    @override
    def band(self, x: ArrayLike) -> tuple[Array, Array]:
        """Evaluate the pointwise 95% band of `potential`.

        Parameters
        ----------
        x
            Positions of any shape, in the unit of the measured x.

        Returns
        -------
        lower, upper : ndarray, shape of `x`
            In the unit of the energies.
        """
        return compute_band(self.potential(x), self.uncertainty(x))

    def determined(self, x: ArrayLike) -> Array:
        """Test where the data determine V.

        Parameters
        ----------
        x
            Positions of any shape, in the unit of the measured x.

        Returns
        -------
        ndarray of bool, shape of `x`
            True where `band` is narrower than `depth`.
        """
        return 2 * NORMAL_QUANTILE * self.uncertainty(x) < self.depth

    @override
    def _get_diagnostics(self) -> Diagnosis:
        return self.estimate.diagnosis

    @override
    def _draw_figure(self) -> Figure:
        left, right = self.estimate.data.units.unscale_x(np.array([-PLOT_RADIUS, PLOT_RADIUS]))
        x = np.linspace(max(self.x[0], left), min(self.x[-1], right), 800)
        return draw_fit(self.estimate, x, self.potential(x), self.band(x), self.depth)

    @override
    def _build_report(self) -> dict[str, Any]:
        lower, upper = self.band(self.x)
        return {
            "method": self.method,
            "x": self.x.tolist(),
            "potential": self.potential(self.x).tolist(),
            "lower": lower.tolist(),
            "upper": upper.tolist(),
            "determined": self.determined(self.x).tolist(),
            "energies": self.energies.tolist(),
            "chi2": self.chi2,
        }

    @override
    def _build_table(self, report: dict[str, Any]) -> dict[str, Array]:
        columns = {name: np.array(report[name]) for name in ("x", "potential", "lower", "upper")}
        return columns | {"determined": np.array(report["determined"], int)}

    @override
    def _build_summary(self) -> tuple[str, dict[str, str]]:
        x = self.x
        levels = self.energies
        edges = np.flatnonzero(np.diff(self.determined(x), prepend=False, append=False))
        intervals = [f"{x[start]:.4g} to {x[stop - 1]:.4g}" for start, stop in edges.reshape(-1, 2)]
        title = f"Potential from {len(levels)} densities at {len(x):,} points, by {self.method}"
        return title, {
            "levels": "  ".join(f"{E:.6g}" for E in levels),
            "measured": "  ".join(f"{E:.6g}" for E in self.measurement.energies),
            "determined": f"x = {', '.join(intervals)}" if intervals else "nowhere",
        }


def invert(
    x: ArrayLike,
    densities: ArrayLike,
    energies: ArrayLike,
    density_noise: ArrayLike | None = None,
    energy_noise: ArrayLike | None = None,
    mass: float = 1,
    hbar: float | None = None,
    *,
    method: str = "spline",
    seed: int = 0,
) -> Fit:
    """Estimate V(x) in  −ħ²ψₙ″/2m + Vψₙ = Eₙψₙ  from the noisy |ψₙ|² and Eₙ of the lowest states.

    Parameters
    ----------
    x
        Distinct positions, shape (points,), in any order, spacing and unit. There must be at least
        16, and five for each state.
    densities
        Shape (states, points), ground state first, each in any normalization. There may be 1 to
        20 states, with none skipped.
    energies
        Shape (states,), ascending to within their noise. They alone determine the offset of V.
    density_noise
        The standard deviation of the densities, in their units: a scalar, or of shape (states,) or
        (states, points). By default it is estimated from the data.
    energy_noise
        The standard deviation of the energies: a scalar, or of shape (states,). By default 2% of
        the mean level spacing, or of ħω/4 for an oscillator with as wide a ground state, if larger.
    mass, hbar
        In the units of x and the energies. `hbar` defaults to 1, but must be given with a mass
        below 1e-9, which is taken to be in kg.
    method
        "spline", or "net" for the Project 2 network, which is slower and less precise.
    seed
        A non-negative integer that seeds the network's weights.

    Returns
    -------
    Fit
        V and its band, in the units of the input. It shares no array with the arguments.

    Raises
    ------
    InputError
        For invalid input or a gross misfit. It is a `ValueError`.

    Warns
    -----
    DoubtfulFitWarning
        If the residuals exceed the noise. The band is then widened.

    Examples
    --------
    >>> x = np.linspace(-4, 4, 101)
    >>> fit = invert(x, [np.exp(-x**2), x**2 * np.exp(-x**2)], [0.5, 1.5])
    >>> fit.potential([1.0, 2.0]).round(2)
    array([0.5, 2. ])
    """
    if method not in METHODS:
        raise InputError(f"method must be one of {', '.join(METHODS)}; got {method!r}")
    seed = parse_count("seed", seed)
    measurement = validate_measurement(
        x, densities, energies, density_noise, energy_noise, mass, hbar
    )
    try:
        with limit_blas_threads(_THREADPOOL_CONTROLLER):  # threads slow down matrices this small
            estimate = estimate_potential(prepare_observations(measurement))
    except ScaleError as error:
        advice = describe_unit_checks(measurement)
        raise InputError(f"no potential was found for these data: {error}. {advice}") from None
    advice = _format_advice(estimate, measurement)
    if cause := estimate.diagnosis.gross_misfit:
        raise InputError(f"no potential was found for these data: {cause}. {advice}")
    if method == "net":
        estimate = estimate_by_network(estimate, seed)
    fit = Fit(method, measurement, estimate)
    warn_if_doubtful(fit.doubts, advice)
    return fit


def _format_advice(estimate: Estimate, measurement: Measurement) -> str:
    """Describe the likely causes of a misfit, given the spline `estimate`."""
    if not estimate.diagnosis.doubts:
        return "The spline method fits these data"
    if estimate.data.lobe_width * MAX_SPLINE_COUNT < MIN_SPLINES_PER_LOBE * 2 * BOX_RADIUS:
        return "The ground state is too narrow, against the extent of the others, to be resolved"
    truncation = "The data end before the densities vanish, which can mislead the fit. "
    advice = (
        "Check that the densities are |ψ|² of the lowest states, in order and with no background. "
    ) + describe_unit_checks(measurement)
    return truncation + advice if estimate.data.truncated_ends else advice
