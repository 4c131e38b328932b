"""The initial state of a scalar problem, converted from any specification to `Samples`.

The *specification* is the `initial` argument, the *profile* is the state as a function of x, and
the *field* is the added potential or drift. A scalar problem is one that is not in matrix form.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import ceil, sqrt
from typing import Any, override

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.interpolate import make_interp_spline

from ermakov.core.arrays import Array, Function
from ermakov.core.errors import InputError
from ermakov.numerics.moments import Moments
from ermakov.problems.coefficients import inputs
from ermakov.problems.coefficients.capture import ReadOnlyDict
from ermakov.problems.coefficients.fields import Field, as_field
from ermakov.problems.coefficients.formula import Formula
from ermakov.problems.initial_states import base, equilibrium
from ermakov.problems.initial_states.adaptive_sampling import sample_profile
from ermakov.problems.initial_states.energy import compute_added_energy
from ermakov.problems.initial_states.named import Equilibrium, Gaussian, capture_specification
from ermakov.problems.initial_states.profiles import INVALID_DENSITY_MESSAGE
from ermakov.problems.initial_states.samples import ROUNDING_TOLERANCE, Samples

type InitialStateLike = (
    str | Callable[[Any], Any] | tuple[ArrayLike, ArrayLike] | Gaussian | Equilibrium
)

MIN_MASS_FRACTION = 1e-6  # a mass ∫u below this fraction of ∫|u| counts as zero
MIN_SPLINE_POINT_COUNT = 6  # the minimum for a quintic spline


@dataclass(frozen=True, repr=False)
class SavedSampledState(base.SavedState):
    """A saved `SampledInitialState`. `is_positive` is None if the file does not record it."""

    samples: Samples
    added_energy: float
    is_positive: bool | None

    def __repr__(self) -> str:
        return "saved samples"


@dataclass(frozen=True, repr=False)
class SampledInitialState(base.InitialState):
    """An initial state on the line.

    Attributes
    ----------
    samples : Samples
    field : Field or None
        The potential or the drift just before t = 0, unless `known_energy` is given.
    known_energy : float or None
        The value of `added_energy`, if it cannot be computed later.
    is_profile_positive : bool
        The value of `is_positive`, decided from the profile: samples may undershoot beside an edge.
    """

    samples: Samples
    field: Field | None
    known_energy: float | None
    is_profile_positive: bool

    @property
    @override
    def moments(self) -> Moments:
        return self.samples.moments

    @property
    @override
    def is_positive(self) -> bool:
        return self.is_profile_positive

    @cached_property
    @override
    def added_energy(self) -> float:
        if self.known_energy is not None:
            return self.known_energy
        return compute_initial_energy(self.field, self.trap, self.samples)

    @override
    def select_points(self, max_count: int) -> Array:
        x = self.samples.compute_offsets(0)
        return x[:: ceil(len(x) / max_count)]


def create_sampled_state(initial: object, problem: base.ProblemParameters) -> SampledInitialState:
    """Convert the `initial` argument of a scalar problem.

    Parameters
    ----------
    initial : object
        Any form that `FokkerPlanck` or `Schrodinger` documents, `Samples`, a saved state, or the
        initial state of another scalar problem.
    problem : ProblemParameters

    Returns
    -------
    SampledInitialState

    Raises
    ------
    InputError
        If `initial` has another type, cannot be sampled, or is not a valid state of the equation.
    """
    if isinstance(initial, SampledInitialState):
        return create_sampled_state(initial.specification, problem)
    if isinstance(initial, SavedSampledState):
        return _restore_state(initial)
    initial = capture_specification(initial)
    trap = ReadOnlyDict(base.evaluate_initial_trap(initial, problem))
    is_complex = problem.is_complex
    field = problem.field
    profile: Function
    match initial:
        case Samples():
            profile = samples = initial
        case str():
            profile = Formula(initial, "x")
            samples = sample_profile(profile, is_complex, profile.breakpoints)
        case Gaussian():
            profile, samples = equilibrium.sample_gaussian(problem, initial)
        case Equilibrium():
            if problem.field_name in initial.trap:
                field = as_field(problem.field_name, initial.trap[problem.field_name])
            n = int(inputs.parse_float("n", getattr(initial, "n", 0)))
            profile, samples = equilibrium.compute_stationary_state(problem, trap, field, n)
        case _ if callable(initial):
            profile = inputs.VectorizedFunction(initial)
            samples = sample_profile(profile, is_complex)
        case _ if isinstance(initial, tuple | list | np.ndarray) and len(initial) == 2:
            initial = inputs.validate_curve("x", initial[0], initial[1], is_complex=True)
            profile, samples = _interpolate_samples(*initial, is_complex)
        case _:
            raise InputError(
                "give a formula in x, a function, samples (x, values), a Gaussian, an Eigenstate "
                f"or an Equilibrium; got an object of type {type(initial).__name__}"
            )
    if not is_complex:
        has_mass = samples.values.sum() > MIN_MASS_FRACTION * np.abs(samples.values).sum()
        if not (has_mass and samples.variance > 0):
            raise InputError(INVALID_DENSITY_MESSAGE)
    is_positive = not is_complex and _is_nonnegative(initial, profile, samples)
    if problem.exponent > 1 and not is_positive:
        raise InputError("the density of a porous medium must not be negative; clip it at zero")
    energy = None
    if field and field.has_function:  # a user's callable must not be called after the solve
        energy = compute_initial_energy(field, trap, samples)
        field = None
    return SampledInitialState(
        initial, profile, trap, samples.error, samples, field, energy, is_positive
    )


def compute_initial_energy(field: Field | None, trap: dict[str, float], samples: Samples) -> float:
    """Return `compute_added_energy` of `samples` at t = 0, in the given `field` and `trap`."""
    if not (field or trap.get("g")):
        return 0.0
    x, values = samples.oversample(3)  # a product has higher wavenumbers than its factors
    return compute_added_energy(field, trap, 0, x, values)


def _is_nonnegative(initial: object, profile: Function, samples: Samples) -> bool:
    if profile is samples:
        return bool(samples.is_positive)
    values = initial[1] if isinstance(initial, tuple) else profile(samples.compute_offsets(0))
    return bool(values.real.min() >= -ROUNDING_TOLERANCE * values.real.max())


def _restore_state(saved: SavedSampledState) -> SampledInitialState:
    samples = saved.samples
    initial = saved.get_specification()
    profile: Function = Formula(initial, "x") if isinstance(initial, str) else samples
    is_positive = saved.is_positive
    if is_positive is None:
        is_positive = np.isrealobj(samples.values) and bool(samples.is_positive)
    trap = ReadOnlyDict(saved.trap)
    return SampledInitialState(
        initial, profile, trap, samples.error, samples, None, saved.added_energy, is_positive
    )


def _evaluate_spline(spline: Function, low: float, high: float, x: Array) -> Array:
    return np.where((low <= x) & (x <= high), spline(np.clip(x, low, high)), 0)


def _interpolate_samples(x: Array, values: Array, is_complex: bool) -> tuple[Function, Samples]:
    """Fit a quintic spline, whose distance from a cubic one adds to the error of the samples."""
    if len(x) < MIN_SPLINE_POINT_COUNT:
        raise InputError(
            f"samples must have at least {MIN_SPLINE_POINT_COUNT} points; got {len(x)}"
        )
    with inputs.convert_spline_errors():
        cubic, quintic = (make_interp_spline(x, values, degree) for degree in (3, 5))
    if not values.any():
        raise InputError("it is zero everywhere; pass samples with a nonzero value")
    profile = partial(_evaluate_spline, quintic, x[0], x[-1])
    midpoints = (x[1:] + x[:-1]) / 2
    gaps = np.diff(x)
    midpoint_values = quintic(midpoints)
    deviations = np.abs(midpoint_values - cubic(midpoints))
    error = sqrt(gaps @ deviations**2 / (gaps @ np.abs(midpoint_values) ** 2))
    samples = sample_profile(
        profile, is_complex, probes=np.union1d(x, midpoints), tolerance=error / 1000
    )
    return profile, replace(samples, error=samples.error + 4 * error)
