"""The initial state of a problem in matrix form, converted from any specification to a series.

A `Gaussian`, an `Equilibrium` and an `Eigenstate` have exact Hermite series. A formula or a
function is projected on one numerically.

The *specification* is the `initial` argument, and the *profile* is the state as a function of
position. The *frame* of a series is its center, width, wavevector and chirp. *Hints* are positions
at which a formula may have a narrow peak.
"""

import re
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice, product
from typing import override

import numpy as np
lazy from scipy.linalg import matrix_balance, solve_continuous_lyapunov

from ermakov.core.arrays import Array, Function, as_finite_array
from ermakov.core.errors import InputError
from ermakov.numerics import fock, hermite_series
from ermakov.numerics.hermite_series import HermiteSeries
from ermakov.numerics.moments import Moments
from ermakov.problems.coefficients.capture import ReadOnlyDict, UserFunction
from ermakov.problems.coefficients.formula import Formula, MultivariateFormula
from ermakov.problems.coefficients.inputs import probe_function
from ermakov.problems.initial_states import base
from ermakov.problems.initial_states.base import ProblemParameters, broadcast_argument
from ermakov.problems.initial_states.hermite_projection import MAX_LEVEL_COUNTS, project_profile
from ermakov.problems.initial_states.named import Equilibrium, Gaussian, capture_specification
from ermakov.problems.initial_states.support import sample_unit_ball

# Relative deviation from the uncertainty bound, up or down, within which a covariance is pure.
PURITY_TOLERANCE = 1e-6
SINGULARITY_TOLERANCE = 1e-14  # a smaller eigenvalue, relative to the largest, counts as zero
MAX_AMPLITUDE_COUNT = 2**22  # amplitudes in the series of an eigenstate; bounds memory
MAX_HINT_COUNT = 2**16  # hints taken from a formula; bounds the time of the search
MIXED_STATE_MESSAGE = (
    "the initial state is a mixed state, which has no wavefunction; "
    "use its covariance, occupations and marginals"
)


@dataclass(frozen=True, repr=False)
class SavedHermiteState(base.SavedState):
    """A saved `HermiteInitialState` that is not a Gaussian."""

    series: HermiteSeries
    error: float

    def __repr__(self) -> str:
        return "a saved series"


@dataclass(frozen=True, repr=False)
class HermiteInitialState(base.InitialState):
    """An initial state in N dimensions, whose `profile` takes positions of shape (points, N).

    Attributes
    ----------
    series : HermiteSeries
        The expansion of the state. For a mixed state, only its frame is meaningful.
    reduced : Moments
        The moments in the frame of `series`.
    """

    series: HermiteSeries
    reduced: Moments

    @property
    @override
    def moments(self) -> Moments:
        return self.reduced.apply_affine_map(self.series.center, self.series.to_lab)

    @property
    @override
    def is_mixed(self) -> bool:
        return self.reduced is not self.series.reduced

    @cached_property
    @override
    def is_positive(self) -> bool:
        series = self.series
        if series.is_complex or series.is_gaussian:
            return not series.is_complex
        values = series(self._sample_ball(series.compute_support_radius(1e-6), 1000))
        return bool(values.min() >= -10 * self.error * values.max())

    @override
    def select_points(self, max_count: int) -> Array:
        return self._sample_ball(3, max_count)

    def _sample_ball(self, radius: float, max_count: int) -> Array:
        """Return positions within `radius` in the frame of the series."""
        s = sample_unit_ball(len(self.series.q))[:max_count]
        return self.series.q + radius * s @ self.series.L.T

    @override
    def __call__(self, x: Array) -> Array:
        if self.is_mixed:
            raise InputError(MIXED_STATE_MESSAGE)
        return np.nan_to_num(self.profile(x.reshape(-1, x.shape[-1]))).reshape(x.shape[:-1])


def create_hermite_state(initial: object, problem: ProblemParameters) -> HermiteInitialState:
    """Convert the `initial` argument of a problem in matrix form.

    Parameters
    ----------
    initial : object
        A formula, a function of positions, a `Gaussian`, an `Equilibrium`, an `Eigenstate`, a saved
        state, or the initial state of another problem in matrix form.
    problem : ProblemParameters

    Returns
    -------
    HermiteInitialState

    Raises
    ------
    InputError
        If `initial` has another type, cannot be expanded, or is not a valid state of the equation.
    """
    if isinstance(initial, HermiteInitialState):
        return create_hermite_state(initial.specification, problem)
    initial = capture_specification(initial)
    trap = base.evaluate_initial_trap(initial, problem)
    N = problem.dimension
    profile = mixed_moments = None
    error = 1e-15 * N  # the rounding error of a closed form
    match initial:
        case SavedHermiteState(series=series, error=error, trap=trap):
            initial = initial.get_specification()
            if isinstance(initial, str):
                profile, _ = _parse_formula(initial, N)
        case Gaussian() if problem.is_complex:
            series, mixed_moments = _convert_quantum_gaussian(problem, initial)
        case Gaussian():
            L = _factorize_covariance(initial.covariance, N)
            mean = broadcast_argument("mean", initial.mean, np.ones(N))
            series = HermiteSeries.from_normal(mean, L)
        case Equilibrium() if problem.is_complex:
            series = _compute_eigenstate(problem, getattr(initial, "n", 0), **trap)
        case Equilibrium():
            series = _compute_stationary_density(**trap)
        case str():
            profile, hints = _parse_formula(initial, N)
            series, error = project_profile(profile, problem.is_complex, trap["center"], hints)
        case _ if callable(initial):
            profile = _vectorize_function(initial, N)
            series, error = project_profile(
                profile, problem.is_complex, trap["center"], np.zeros((0, N))
            )
        case _:
            raise InputError(
                f"in {N} dimensions give a formula, a function of points with shape (..., {N}), a "
                f"Gaussian, an Eigenstate or an Equilibrium; got type {type(initial).__name__}"
            )
    moments = mixed_moments or series.reduced
    profile = profile or series
    return HermiteInitialState(initial, profile, ReadOnlyDict(trap), error, series, moments)


def _parse_formula(text: str, N: int) -> tuple[Function, Array]:
    """Return a formula's profile, and its breakpoints, such as (5, −1) for (x − 5)² + (y + 1)²."""
    axes = {name: axis for axis, name in enumerate("xyz"[:N])}
    axes |= {f"x{axis + 1}": axis for axis in range(N)}
    formula = MultivariateFormula(text, axes)
    breakpoints = [{0.0} for _ in range(N)]
    for name in axes.keys() & re.findall(r"\w+", text):
        fixed = {other: 0 for other in axes if other != name}
        breakpoints[axes[name]] |= Formula(text, name, fixed).breakpoints
    hints = islice(product(*map(sorted, breakpoints)), MAX_HINT_COUNT)
    return partial(_evaluate_formula, formula), np.array(list(hints))


def _evaluate_formula(formula: MultivariateFormula, x: Array) -> Array:
    return np.broadcast_to(formula(x.T), len(x))


def _vectorize_function(function: UserFunction, N: int) -> Function:
    """Return the profile of a user's `function`, which takes either rows of points or one point."""
    points = np.outer(np.geomspace(1e-9, 0.5, N + 2), np.ones(N))
    batch = probe_function(function, points)
    results = [probe_function(function, point) for point in points]
    scalars = [result.item() for result in results if result is not None and result.size == 1]
    takes_rows = batch is not None and batch.size == len(points)
    # A reduction such as a sum may mix the rows, so compare with the calls at single points.
    if batch is not None and batch.size == len(scalars) == len(points):
        actual, expected = np.nan_to_num([batch.ravel(), scalars], posinf=0, neginf=0) + 0j
        takes_rows = np.abs(actual - expected).max() <= 1e-5 * np.abs(expected).max()
    if not (takes_rows or scalars):
        raise InputError(f"the function must map points of shape (..., {N}) to one number each")
    return partial(_evaluate_function, function, takes_rows)


def _evaluate_function(function: UserFunction, takes_rows: bool, x: Array) -> Array:
    def evaluate_point(point: Array) -> complex:
        value = probe_function(function, point)
        return np.nan if value is None else value.item()

    with np.errstate(all="ignore"):
        values = np.ravel(function(x.copy(order="F")) if takes_rows else [*map(evaluate_point, x)])
    return values.astype(np.promote_types(values.dtype, float), copy=False)


def _factorize_covariance(argument: float | Array, size: int) -> Array:
    """Return the Cholesky factor of a user's covariance of `size` variables."""
    covariance = broadcast_argument("covariance", argument, np.eye(size))
    stds = np.sqrt(np.abs(covariance.diagonal()))
    try:
        if (np.abs(covariance - covariance.T) > 1e-8 * np.outer(stds, stds)).any():
            raise np.linalg.LinAlgError
        return np.linalg.cholesky((covariance + covariance.T) / 2)
    except np.linalg.LinAlgError:
        raise InputError("covariance must be symmetric and positive definite") from None


def _convert_quantum_gaussian(
    problem: ProblemParameters, gaussian: Gaussian
) -> tuple[HermiteSeries, Moments | None]:
    """Return the series and, for a mixed state, the moments in its frame."""
    N = problem.dimension
    mass = problem.constants["mass"]
    hbar = problem.constants["hbar"]
    mean = gaussian.mean
    momentum = gaussian.momentum
    if np.shape(mean) == (2 * N,) and not np.any(momentum):
        momentum = mass * mean[N:]
        mean = mean[:N]
    q = broadcast_argument("mean", mean, np.ones(N))
    k = broadcast_argument("momentum", momentum, np.ones(N)) / hbar
    if np.shape(gaussian.covariance) != (2 * N, 2 * N):
        L = np.sqrt(2) * _factorize_covariance(gaussian.covariance, N)
        return HermiteSeries(np.array(1 + 0j), q, L, k, np.zeros((N, N))), None
    factor = _factorize_covariance(gaussian.covariance, 2 * N)
    factor = np.repeat([1, mass / hbar], N)[:, None] * factor  # from (x, p/m) to (x, k)
    # nu holds the symplectic eigenvalues, which are all 1/2 for a pure state.
    nu, Z = hermite_series.decompose_williamson(factor @ factor.T)
    if nu[0] < (1 - PURITY_TOLERANCE) / 2:
        raise InputError(
            "the covariance of (x, p/m) violates the uncertainty relation: each symplectic "
            f"eigenvalue must be at least 0.5 ħ; got {nu[0]:.6g} ħ"
        )
    L, U, chirp = hermite_series.decompose_frame(Z)
    series = HermiteSeries(np.array(1 + 0j), q, L, k, chirp)
    modes = np.vstack([U, 1j * U])
    moments = Moments(1.0, np.zeros(2 * N), (modes * nu @ modes.conj().T).real)
    return series, moments if nu[-1] > (1 + PURITY_TOLERANCE) / 2 else None


def _compute_eigenstate(
    problem: ProblemParameters, n: float | Array, omega2: Array, center: Array, force: Array
) -> HermiteSeries:
    """Return the state with `n` quanta in the normal modes of the trap."""
    N = problem.dimension
    mass = problem.constants["mass"]
    eigenvalues, modes = np.linalg.eigh(omega2)
    if eigenvalues[0] <= SINGULARITY_TOLERANCE * abs(eigenvalues[-1]):
        received = f"omega2 with the eigenvalue {eigenvalues[0]:.3g}"
        raise base.create_unconfined_error("omega2", received)
    first_nonzero = (np.abs(modes) > 1e-6).argmax(axis=0)  # fixes the sign of each mode
    leading_entries: Array = modes[first_nonzero, range(N)]
    modes = modes * np.sign(leading_entries)
    lengths = np.sqrt(problem.constants["hbar"] / (mass * np.sqrt(eigenvalues)))
    L, rotation = hermite_series.factorize_triangular_unitary(modes * lengths)
    amplitudes = np.array(1 + 0j)
    if np.any(n):
        if np.size(n) != N:
            raise InputError(f"n must list the quanta in each of the {N} normal modes; got {n}")
        count = int(np.sum(n)) + 1
        if count > MAX_LEVEL_COUNTS.get(N, count) or (count + 1) ** N > MAX_AMPLITUDE_COUNT:
            raise InputError(f"{count - 1} quanta in {N} modes exceed the memory limit; reduce n")
        amplitudes = np.zeros((1, *[count] * N), complex)
        amplitudes[(0, *np.ravel(n).astype(int))] = 1
        amplitudes = fock.apply_unitary(amplitudes, rotation[None])[0]
    minimum = center + np.linalg.solve(omega2, force / mass)
    return HermiteSeries(amplitudes, minimum, L, np.zeros(N), np.zeros((N, N)))


def _compute_stationary_density(D: Array, gamma: Array, center: Array) -> HermiteSeries:
    """Solve ΓΣ + ΣΓᵀ = 2D for the covariance Σ, in units that balance Γ."""
    balanced, (units, _) = matrix_balance(gamma, permute=False, separate=True)
    rates = np.linalg.eigvals(balanced)
    if not rates.real.min() > SINGULARITY_TOLERANCE * np.abs(rates).max():
        received = f"gamma with an eigenvalue of real part {rates.real.min():.3g}"
        raise base.create_unconfined_error("gamma", received)
    scale = np.outer(units, units)
    covariance = solve_continuous_lyapunov(balanced, as_finite_array("2D", 2 * D / scale))
    if not np.linalg.eigvalsh(covariance)[0] > SINGULARITY_TOLERANCE * np.abs(covariance).max():
        raise base.create_unconfined_error("D", "a D that does not reach every direction")
    L = np.linalg.cholesky(scale * (covariance + covariance.T) / 2)
    return HermiteSeries.from_normal(center, L)
