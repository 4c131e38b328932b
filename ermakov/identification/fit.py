"""The public function `identify`, and its result `TrapFit` in the user's units."""

from dataclasses import dataclass
from typing import Any, override

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit
from threadpoolctl import ThreadpoolController
lazy from matplotlib.figure import Figure

from ermakov.core.arrays import Array, as_finite_array, iterate_chunks
from ermakov.core.runtime import limit_blas_threads
from ermakov.identification.diagnosis import TrapDiagnosis, fit_and_diagnose
from ermakov.identification.measurement import validate_measurement
from ermakov.identification.symmetric import expand_triangle
from ermakov.inverse.result import FitResult, compute_band, warn_if_doubtful
lazy from ermakov.identification.plotting import draw_trap_fit

OUTPUT_FILENAMES = ("omega2.csv", "trap.json", "trap.png", "trap.pdf")
INTEGRATION_ERROR = 1e-6  # error of the time stepping, relative to the scale of an entry
ENDPOINT_TOLERANCE = 1e-9  # a scaled time this close to the record is inside it
CHUNK_SIZE = 4096  # times whose variances are computed together; limits the memory
PLOT_POINTS_PER_SPLINE = 8
_THREADPOOL_CONTROLLER = ThreadpoolController()


@dataclass(frozen=True, repr=False)
class TrapFit(FitResult):
    """The matrix Ω²(t) of a harmonic trap with N axes, as estimated by `identify`.

    Ω² is in the inverse square of the unit of the measured times. `chi2` is None if `identify` was
    called without `samples`, and `doubts` is empty if a closed harmonic trap explains the data.
    `write` creates omega2.csv, trap.json, trap.png and trap.pdf. A fit shares no array with its
    inputs, and works with `pickle`.

    Attributes
    ----------
    diagnosis
        The estimator's state in scaled units. It is not part of the stable interface.

    Examples
    --------
    >>> t = np.linspace(0, 3, 31)
    >>> S = np.array([[np.cos(2 * t), np.sin(2 * t) / 2], [-2 * np.sin(2 * t), np.cos(2 * t)]])
    >>> fit = identify(t, np.einsum("ikt,jkt->tij", S, S), samples=1000)
    >>> lower, upper = fit.band([1.0, 2.0])
    >>> lower.shape
    (2, 1, 1)
    >>> bool(np.all((lower < 4) & (4 < upper)))
    True
    >>> fit.doubts
    []
    """

    _TABLE_FILENAME = "omega2.csv"
    _REPORT_STEM = "trap"

    diagnosis: TrapDiagnosis

    @property
    def times(self) -> Array:
        """The measured times in ascending order, shape (times,)."""
        return self.diagnosis.data.times.copy()

    @property
    def velocity_correction(self) -> float:
        """The dimensionless factor by which v on all axes should be multiplied to fit best.

        It is 1 within `velocity_correction_std` if the units are consistent, and is not applied.
        """
        return self.diagnosis.scale_test.common_correction

    @property
    def velocity_correction_std(self) -> float:
        """The standard deviation of `velocity_correction`; of order 1 in a stationary state."""
        return self.diagnosis.scale_test.common_correction_std

    @property
    def covariances(self) -> Array:
        """The fitted covariances at `times`, shape (times, 2N, 2N), in the units of the input."""
        # Each frame is a factor L of the covariance LLᵀ, in scaled units.
        L = self.diagnosis.estimate.path.frames / self.diagnosis.data.variable_scales[:, None]
        return L @ L.mT

    def omega2(self, t: ArrayLike) -> Array:
        """Evaluate the estimate of Ω².

        Parameters
        ----------
        t
            Finite times of any shape, in the unit of `times`.

        Returns
        -------
        ndarray, shape (*t.shape, N, N)
            Symmetric matrices. Outside the measured times, Ω² keeps its first or last value.
        """
        entries = self.diagnosis.estimate.entry_spline(self._scale_times(t).clip(0, 1))
        return self._convert_entries(entries)

    def uncertainty(self, t: ArrayLike) -> Array:
        """Evaluate the standard deviation of each entry of `omega2`.

        It combines the posterior variance, detail that the splines do not resolve, any systematic
        misfit, and the effect of a detected scale error.

        Parameters
        ----------
        t
            Finite times of any shape, in the unit of `times`.

        Returns
        -------
        ndarray, shape (*t.shape, N, N)
            In the unit of Ω². It is infinite outside the measured times.
        """
        diagnosis = self.diagnosis
        estimate = diagnosis.estimate
        scaled_times = self._scale_times(t)
        points = scaled_times.clip(0, 1).ravel()
        error_spline = estimate.splines.estimate_discretization_error(estimate.path.coefficients.T)
        variances = error_spline(points) ** 2
        for chunk in iterate_chunks(len(points), CHUNK_SIZE) if len(points) else ():
            B = estimate.splines.evaluate_basis(points[chunk])
            for entry, covariance in enumerate(estimate.error_covariances):
                variances[chunk, entry] += (B * (B @ covariance)).sum(axis=1)
        model_error = diagnosis.scatter if diagnosis.has_pattern or self.doubts else 0
        model_error += diagnosis.scale_test.relative_omega2_error
        variances += ((INTEGRATION_ERROR + model_error) * estimate.entry_scales) ** 2
        stds = np.sqrt(variances).reshape(*scaled_times.shape, variances.shape[1])
        is_outside = np.abs(scaled_times - 0.5) > 0.5 + ENDPOINT_TOLERANCE
        return np.where(is_outside[..., None, None], np.inf, self._convert_entries(stds))

    @override
    def band(self, t: ArrayLike) -> tuple[Array, Array]:
        """Evaluate the pointwise 95% band of each entry of `omega2`.

        Parameters
        ----------
        t
            Finite times of any shape, in the unit of `times`.

        Returns
        -------
        lower, upper : ndarray, shape (*t.shape, N, N)
            In the unit of Ω², and infinite outside the measured times. If the noise was
            estimated, the half-width is a quantile of Student's t distribution.
        """
        dof = self.diagnosis.estimate.degrees_of_freedom if self.chi2 is None else np.inf
        return compute_band(self.omega2(t), self.uncertainty(t), stdtrit(dof, 0.975))

    def _scale_times(self, t: ArrayLike) -> Array:
        data = self.diagnosis.data
        return np.asarray((as_finite_array("t", t) - data.times[0]) / data.duration)

    def _convert_entries(self, entries: Array) -> Array:
        """Convert upper triangles of the scaled Ω² to matrices in the user's units."""
        data = self.diagnosis.data
        return expand_triangle(entries, data.axis_count) / data.duration**2

    @override
    def _get_diagnostics(self) -> TrapDiagnosis:
        return self.diagnosis

    @override
    def _draw_figure(self) -> Figure:
        point_count = PLOT_POINTS_PER_SPLINE * self.diagnosis.estimate.splines.size
        t = np.linspace(self.times[0], self.times[-1], point_count)
        return draw_trap_fit(self.diagnosis, self.covariances, t, self.omega2(t), self.band(t))

    @override
    def _build_report(self) -> dict[str, Any]:
        t = np.unique(self.times)
        lower, upper = self.band(t)
        return {
            "t": t.tolist(),
            "omega2": self.omega2(t).tolist(),
            "lower": lower.tolist(),
            "upper": upper.tolist(),
            "chi2": self.chi2,
            "scatter": self.diagnosis.scatter,
            "velocity_correction": self.velocity_correction,
            "velocity_correction_std": self.velocity_correction_std,
        }

    @override
    def _build_table(self, report: dict[str, Any]) -> dict[str, Array]:
        columns = {"t": np.array(report["t"])}
        for i, j in zip(*np.triu_indices(self.diagnosis.data.axis_count), strict=True):
            for name in ("omega2", "lower", "upper"):
                columns[f"{name}_{i + 1}{j + 1}"] = np.array(report[name])[:, i, j]
        return columns

    @override
    def _build_summary(self) -> tuple[str, dict[str, str]]:
        N = self.diagnosis.data.axis_count
        t = self.times
        omega2 = self.omega2(t)
        lower, upper = self.band(t)
        half_widths = np.median(upper - lower, axis=0) / 2
        correction = f"{self.velocity_correction:.4g} ± {self.velocity_correction_std:.2g}"
        rows = {
            "scatter": f"{self.diagnosis.scatter:.2g} of a variance",
            "parameters": f"{self.diagnosis.estimate.parameter_counts.sum():.0f} effective",
            "scale of v": f"fits best × {correction}",
        }
        for i, j in zip(*np.triu_indices(N), strict=True):
            value_range = f"{omega2[:, i, j].min():.4g} to {omega2[:, i, j].max():.4g}"
            rows[f"Ω²[{i + 1},{j + 1}]"] = f"{value_range}, typically ± {half_widths[i, j]:.2g}"
        return f"Ω²(t) for N = {N} from {len(t):,} covariances, t = {t[0]:.6g} to {t[-1]:.6g}", rows


def identify(times: ArrayLike, covariances: ArrayLike, samples: ArrayLike | None = None) -> TrapFit:
    """Estimate Ω²(t) in  x″ = −Ω²(t)(x − c(t))  from the covariances of (x, v = p/m) over time.

    Each entry of Ω² is a cubic spline whose smoothness is selected by the Bayesian evidence. The
    state may be classical or quantum, and need not be Gaussian. The trap must be harmonic and
    closed, and the noise must be independent between times.

    Parameters
    ----------
    times
        Shape (times,), in any order, spacing and unit. Values may repeat. At least 5 must be
        distinct, with six or more in the shortest period of the motion.
    covariances
        Shape (times, 2N, 2N), of x1, …, xN, v1, …, vN, for N up to 6. The unit of v is that of x
        divided by that of `times`. Products of operators are symmetrized.
    samples
        The number of independent samples behind each covariance, at least 2N + 2: one number, or
        shape (times,). By default the noise is estimated from the data, and `chi2` is None.

    Returns
    -------
    TrapFit
        Ω²(t) with its 95% band, in the inverse square of the unit of `times`.

    Raises
    ------
    InputError
        For invalid input, data that cannot determine the trap (such as position widths alone), or
        a gross misfit. It is a `ValueError`.

    Warns
    -----
    DoubtfulFitWarning
        If `doubts` is not empty, as when the scale of v fails its test. The band is then wider.

    Examples
    --------
    A trap with ω = 2 propagates the initial covariance I to SSᵀ:

    >>> t = np.linspace(0, 3, 31)
    >>> S = np.array([[np.cos(2 * t), np.sin(2 * t) / 2], [-2 * np.sin(2 * t), np.cos(2 * t)]])
    >>> identify(t, np.einsum("ikt,jkt->tij", S, S)).omega2(1.5).round(4)
    array([[4.]])
    """
    data = validate_measurement(times, covariances, samples)
    with limit_blas_threads(_THREADPOOL_CONTROLLER):  # threads slow down matrices this small
        fit = TrapFit(fit_and_diagnose(data))
        doubts = fit.doubts  # computed on first access
    warn_if_doubtful(doubts)
    return fit
