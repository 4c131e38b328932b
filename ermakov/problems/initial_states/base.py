"""A problem's initial state in any dimension, and the conversion steps that both kinds share.

The `initial` argument of a problem is called its specification. A scalar problem converts it to a
`SampledInitialState`, with samples on a uniform grid. A problem in matrix form converts it to a
`HermiteInitialState`, with a Hermite series.

The *profile* is the state as a function of x. The *trap* is the values of the coefficients in which
the state was prepared, which may differ from those after a quench at t = 0.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from ermakov.core.arrays import Array, Function
from ermakov.core.errors import InputError
from ermakov.core.validation import prefix_errors, require_known
from ermakov.numerics.moments import Moments
from ermakov.problems.coefficients.capture import ReadOnlyDict
from ermakov.problems.coefficients.constraints import SYMMETRIC_COEFFICIENTS, require_symmetric
from ermakov.problems.coefficients.fields import Field
from ermakov.problems.coefficients.inputs import parse_float
from ermakov.problems.coefficients.matrices import describe_shape
from ermakov.problems.coefficients.schedule import Schedule
from ermakov.problems.dimensions import create_unit_array
from ermakov.problems.initial_states.named import Eigenstate, Equilibrium, Gaussian

# Coefficients at one time, by name: all floats in a scalar problem, all arrays in matrix form.
type TrapValues = dict[str, Any]


class ProblemParameters(Protocol):
    """The attributes of a `Problem` that are set before its initial state is computed."""

    is_complex: ClassVar[bool]
    field_name: ClassVar[str | None]
    is_matrix_form: bool
    dimension: int
    constants: ReadOnlyDict[float]
    schedule: Schedule
    field: Field | None

    @property
    def exponent(self) -> float:
        """The power of the density in the diffusion term."""


@dataclass(frozen=True)
class InitialState(ABC):
    """The state at t = 0.

    Attributes
    ----------
    specification : object
        A copy of the user's argument.
    profile : callable
        The function of x that the samples or the series approximate.
    trap : dict
        The coefficients just before t = 0, by name. It is read-only.
    error : float
        The relative L2 error of the samples or the series.
    """

    specification: object
    profile: Function
    trap: TrapValues
    error: float

    @property
    @abstractmethod
    def moments(self) -> Moments:
        """The moments in the lab frame."""

    @property
    @abstractmethod
    def is_positive(self) -> bool:
        """Whether it is a density with no negative value."""

    @property
    def added_energy(self) -> float:
        """The energy just before t = 0, beyond that of the harmonic trap."""
        return 0.0

    @property
    def is_mixed(self) -> bool:
        """Whether it is a mixed quantum state, which has moments but no wavefunction."""
        return False

    @abstractmethod
    def select_points(self, max_count: int) -> Array:
        """Return at most `max_count` positions that cover the state."""

    def __call__(self, x: Array) -> Array:
        """Evaluate the state at `x`, of shape (...) for a scalar problem and (..., N) otherwise."""
        return self.profile(x)

    def __repr__(self) -> str:
        if isinstance(self.specification, tuple):
            return f"{np.size(self.specification[0]):,} samples"
        return "a function" if callable(self.specification) else repr(self.specification)


@dataclass(frozen=True, repr=False)
class SavedState:
    """An initial state as a saved solution holds it, so that loading does not compute it again.

    Attributes
    ----------
    specification : object
        The user's argument, or None if that involved a function.
    trap : dict
        The coefficients just before t = 0, by name.
    """

    specification: object
    trap: TrapValues

    def get_specification(self) -> object:
        """Return the user's argument or, if that was not saved, this object as its substitute."""
        return self if self.specification is None else self.specification


def evaluate_initial_trap(specification: object, problem: ProblemParameters) -> TrapValues:
    """Evaluate the coefficients of the trap in which the initial state was prepared.

    For an `Equilibrium` or an `Eigenstate`, they are its arguments, and an omitted one has the
    problem's value at t = 0. For any other state they are the problem's values just before t = 0.

    Parameters
    ----------
    specification : object
        The `initial` argument.
    problem : ProblemParameters

    Returns
    -------
    dict
        The coefficients by name, without a potential or a drift.

    Raises
    ------
    InputError
        If `specification` has an invalid coefficient, or is a quantum state for a density.
    """
    trap = {}
    for name, coefficient in problem.schedule.values.items():
        with prefix_errors(name):
            if isinstance(specification, Equilibrium):
                trap[name] = coefficient(0.0) if coefficient.shape else float(coefficient(0.0))
            else:
                trap[name] = coefficient.evaluate_before_start()
    if isinstance(specification, Equilibrium):
        trap |= _parse_overrides(specification, problem)
    if not problem.is_complex and isinstance(specification, Eigenstate):
        raise InputError("an Eigenstate is a wavefunction; for a density use Equilibrium")
    momentum = specification.momentum if isinstance(specification, Gaussian) else 0
    if not problem.is_complex and np.any(momentum):
        raise InputError(f"a density has no momentum; got momentum={momentum}, so omit it")
    return trap


def _parse_overrides(equilibrium: Equilibrium, problem: ProblemParameters) -> TrapValues:
    """Validate the coefficients of `equilibrium`, and convert them to the problem's shapes."""
    known_names = list(problem.schedule.values)
    if problem.field_name and not problem.is_matrix_form:
        known_names += ["g", "potential"] if problem.is_complex else ["drift"]
    if isinstance(equilibrium, Eigenstate):
        known_names.append("n")  # only as a suggestion for a misspelled name
    trap: TrapValues = {}
    for name, value in equilibrium.trap.items():
        require_known("coefficient", name, known_names)
        if problem.is_matrix_form:
            trap[name] = broadcast_argument(name, value, create_unit_array(name, problem.dimension))
            if name in SYMMETRIC_COEFFICIENTS:
                _require_symmetric_matrix(name, trap[name])
        elif name != problem.field_name:
            trap[name] = parse_float(name, value)
    return trap


def _require_symmetric_matrix(name: str, matrix: Array) -> None:
    with prefix_errors(name):
        require_symmetric(name, lambda _: matrix[None], np.zeros(1))


def broadcast_argument(name: str, value: float | Array, unit: Array) -> Array:
    """Return `value`, the argument `name`, in the shape of `unit`. A scalar multiplies `unit`."""
    shape = np.shape(value)
    if shape not in ((), unit.shape):
        raise InputError(f"{name} must be {describe_shape(unit.shape)}; got shape {shape}")
    return np.asarray(value) if shape else value * unit


def create_unconfined_error(name: str, received: str) -> InputError:
    """Return the error for a non-confining coefficient `name`; `received` describes its value."""
    class_name = "Eigenstate" if name == "omega2" else "Equilibrium"
    requirement = "diffusion" if name == "D" else "a confining trap"
    return InputError(
        f"{class_name}() requires {requirement}; got {received} at t=0. Pass {name} > 0, the trap "
        f"before a quench as in {class_name}({name}=1), or another initial state."
    )
