"""The problems that users construct: an equation in the lab frame, an initial state and a time T.

`FokkerPlanck`, `PorousMedium` and `Schrodinger` share `Problem`, which validates the arguments,
copies them, resolves the coefficients in time and converts the initial state.

A *coefficient* is a function of t. The *field* is a function of x and t that adds to the harmonic
trap: a potential or a drift. To *resolve* a coefficient is to split [0, T] into intervals on which
it is smooth; the `Schedule` holds the results. In *matrix form* the coefficients are vectors and
matrices, and otherwise the problem is *scalar*.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection
from copy import copy
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Self, override

import numpy as np

from ermakov.core.arrays import Array, Tensor
from ermakov.core.errors import InputError
from ermakov.core.validation import get_default_hbar, get_default_mass, prefix_errors
from ermakov.numerics.hermite_series import HermiteSeries
from ermakov.problems.coefficients.base import Coefficient
from ermakov.problems.coefficients.capture import Copier, ImmutableValue, ReadOnlyDict
from ermakov.problems.coefficients.fields import Field, FieldLike, as_field
from ermakov.problems.coefficients.inputs import parse_float
from ermakov.problems.coefficients.scalar import (
    CoefficientLike,
    FunctionCoefficient,
    as_coefficient,
)
from ermakov.problems.coefficients.schedule import Schedule
from ermakov.problems.dimensions import broadcast_coefficients, infer_matrix_size
from ermakov.problems.fingerprints import Fingerprint, take_fingerprints
from ermakov.problems.initial_states.base import InitialState
from ermakov.problems.initial_states.hermite_state import HermiteInitialState, create_hermite_state
from ermakov.problems.initial_states.sampled_state import (
    InitialStateLike,
    SampledInitialState,
    create_sampled_state,
)
from ermakov.problems.initial_states.samples import Samples

# Positions at which a field's formula is searched for pulses in time, in standard deviations from
# the initial mean.
FIELD_PROBE_OFFSETS = np.array([-3.1, -0.6, 0.9, 2.7])
MAX_EXPONENT = 20  # upper limit on the porous-medium exponent n; empirical
CONSTANT_NAMES = ("mass", "hbar", "exponent", "T")


class ResidualOperator[A](NamedTuple):
    """The coefficients of the residual time·u_t + curvature·u_xx + slope·u_x + value·u.

    They are all arrays or all tensors. The sign is such that curvature ≥ 0.
    """

    time: A
    curvature: A
    slope: A
    value: A

    def compute_residual[B: (Array, Tensor)](
        self: ResidualOperator[Any], u: B, u_t: B, u_x: B, u_xx: B
    ) -> B:
        """Return the residual of `u`, given its derivatives `u_t`, `u_x` and `u_xx`."""
        return self.time * u_t + self.curvature * u_xx + self.slope * u_x + self.value * u


class Problem(ABC, ImmutableValue):
    """An equation on all of space, with an initial state and a final time T.

    A problem is validated on construction. It is immutable, and holds copies of its arguments.

    Attributes
    ----------
    equation : str
        The name of the equation in a problem file.
    is_complex : bool
        Whether the unknown is a wavefunction instead of a density.
    field_name : str or None
        The argument that holds `field`.
    constants : mapping of str to float
        `T` and, if the equation has them, `mass`, `hbar` and `exponent`.
    coefficients : mapping of str to Coefficient
        The functions of time, by the name of their argument.
    field : Field or None
        The function of x and t that adds to the trap: a potential or a drift.
    is_matrix_form : bool
        Whether the coefficients are vectors and matrices.
    dimension : int
        The number of coordinates, N.
    schedule : Schedule
        The coefficients, resolved on [0, T].
    initial : InitialState
    """

    equation: ClassVar[str]
    is_complex: ClassVar[bool]
    field_name: ClassVar[str | None] = None

    def __init__(
        self,
        coefficients: dict[str, CoefficientLike],
        initial: object,
        field: FieldLike | Field = None,
        schedule_edges: Array | None = None,
        **constants: float,
    ) -> None:
        self.constants = ReadOnlyDict(
            {name: parse_float(name, value, positive=True) for name, value in constants.items()}
        )
        self.coefficients: dict[str, Coefficient] = {}
        for name, value in coefficients.items():
            with prefix_errors(name):
                self.coefficients[name] = as_coefficient(value)
        with prefix_errors(self.field_name):
            self.field = as_field(str(self.field_name), field)
        matrix_size = infer_matrix_size(self.coefficients, initial, self.T, self.is_complex)
        self.is_matrix_form = matrix_size > 0
        self.dimension = max(matrix_size, 1)
        if self.is_matrix_form:
            if names := self.anharmonic_terms:
                raise InputError(
                    f"{' and '.join(names)} cannot be used with matrices: "
                    "in N dimensions only linear equations in harmonic traps are solved"
                )
            self.coefficients = broadcast_coefficients(self.coefficients, self.dimension, self.T)
        copier = Copier()
        copies = {name: value.capture_inputs(copier) for name, value in self.coefficients.items()}
        self.coefficients = ReadOnlyDict(copies)
        if schedule_edges is None:
            self.schedule = Schedule.from_coefficients(self.coefficients, 0, self.T, horizon=self.T)
        else:
            self.schedule = Schedule(self.coefficients, schedule_edges)
        with prefix_errors("initial"):
            create_state = create_hermite_state if self.is_matrix_form else create_sampled_state
            state: InitialState = create_state(initial, self)
        if self.field:
            # Add schedule edges at the jumps and pulses in time of a formula field.
            positions = state.moments.x + np.sqrt(state.moments.xx) * FIELD_PROBE_OFFSETS
            formulas = filter(None, map(self.field.slice_in_time, positions))
            probes = tuple((self.field.name, FunctionCoefficient(formula)) for formula in formulas)
            self.schedule = Schedule(self.schedule.values, self.schedule.edges, probes)
            if schedule_edges is None:
                self.schedule = self.schedule.add_probes(probes, horizon=self.T)
        fingerprints = take_fingerprints(self.coefficients, self.field, state, self.schedule.edges)
        self._fingerprints = tuple(fingerprints)
        self.initial: InitialState = state  # last, since it makes the problem immutable

    @classmethod
    def restore(cls, arguments: dict[str, Any], schedule_edges: Array) -> Self:
        """Construct a saved problem, without searching its coefficients for features again.

        Parameters
        ----------
        arguments : dict
            The arguments of the subclass's constructor, none of which holds a callable.
        schedule_edges : ndarray
            The edges of the problem's `schedule`.

        Returns
        -------
        Problem
        """
        coefficients = dict(arguments)
        initial = coefficients.pop("initial")
        field = coefficients.pop(cls.field_name, None) if cls.field_name else None
        constants = {name: coefficients.pop(name) for name in arguments if name in CONSTANT_NAMES}
        problem = cls.__new__(cls)
        Problem.__init__(problem, coefficients, initial, field, schedule_edges, **constants)
        return problem

    def require_unchanged(self, names: Collection[str | None]) -> None:
        """Raise `InputError` if a callable among the arguments `names` has changed its values."""
        for fingerprint in self._fingerprints:
            if fingerprint.name in names:
                fingerprint.require_unchanged()

    def with_field(self, field: Field, fingerprint: Fingerprint) -> Self:
        """Return a copy that uses the equivalent `field` and also checks `fingerprint`."""
        duplicate = copy(self)
        vars(duplicate).update(field=field, _fingerprints=(*self._fingerprints, fingerprint))
        return duplicate

    @property
    def initial_samples(self) -> Samples:
        """The initial state of a scalar problem, on a uniform grid."""
        assert isinstance(self.initial, SampledInitialState)
        return self.initial.samples

    @property
    def initial_series(self) -> HermiteSeries:
        """The initial state of a problem in matrix form, as a Hermite series."""
        assert isinstance(self.initial, HermiteInitialState)
        return self.initial.series

    @property
    def exponent(self) -> float:
        """The power of the density in the diffusion term, which is 1 for a linear equation."""
        return self.constants.get("exponent", 1)

    @property
    def anharmonic_terms(self) -> list[str]:
        """The names of the arguments that rule out an exact propagator."""
        names = [
            name for name in (*self.coefficients, *self.constants) if name in ("g", "exponent")
        ]
        return [self.field.name, *names] if self.field else names

    def __setattr__(self, name: str, value: object) -> None:
        if "initial" in vars(self):  # the schedule and the initial state would be stale
            raise AttributeError(
                f"a problem cannot be changed; construct a new one with that {name}"
            )
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"a problem cannot be changed; construct a new one without {name}")

    @property
    def T(self) -> float:
        """The final time."""
        return self.constants["T"]

    def extend_schedule(self, end: float) -> Schedule:
        """Return a schedule on [0, `end`]; raise `InputError` if an argument is undefined there."""
        if end <= self.T:
            return self.schedule
        if self.field:
            self.field.require_defined_until(end)
        return self.schedule.extend_until(self.coefficients, end)

    @abstractmethod
    def create_operator(self, x: Array, t: Array) -> ResidualOperator[Array]:
        """Return the operator of the harmonic, linear part at the positions `x` and times `t`."""

    def __repr__(self) -> str:
        field = {self.field.name: self.field} if self.field else {}
        arguments = {**self.coefficients, **field, "initial": self.initial}
        parts = [f"{name}={value!r}" for name, value in arguments.items()]
        parts += [f"{name}={value:g}" for name, value in self.constants.items()]
        return f"{type(self).__name__}({', '.join(parts)})"


def _create_coefficient_property(name: str) -> property:
    return property(lambda problem: problem.coefficients[name], doc=f"The coefficient `{name}`.")


class DiffusionProblem(Problem):
    """The base class of the equations for a density."""

    is_complex = False
    D = _create_coefficient_property("D")
    gamma = _create_coefficient_property("gamma")
    center = _create_coefficient_property("center")

    @override
    def create_operator(self, x: Array, t: Array) -> ResidualOperator[Array]:
        gamma = self.gamma(t)
        return ResidualOperator(-np.ones_like(x), self.D(t), gamma * (x - self.center(t)), gamma)


class FokkerPlanck(DiffusionProblem):
    """The Fokker-Planck equation for a density u(x, t) in a time-dependent trap.

    On the whole line, with c = `center`::

        u_t = D(t) u_xx + ((γ(t) (x − c(t)) − drift(x, t)) u)_x

    With N × N matrices for D or γ, it is u_t = div(D grad u + γ (x − c) u) in N dimensions.

    `D`, `gamma` and `center` are coefficients. A coefficient is a number, a formula in t, a
    function of t, a `Table` or a `Piecewise`; in N dimensions it may be a vector or a matrix of
    them. Pass all arguments by name, in any consistent units.

    Parameters
    ----------
    D : coefficient
        The diffusivity, in length²/time. It must not be negative; a matrix must be symmetric and
        positive semidefinite.
    gamma : coefficient
        The stiffness γ of the harmonic trap, in 1/time. It may have either sign.
    center : coefficient
        The position of the harmonic trap.
    drift : float, str or callable, optional
        An added velocity, in length/time: a constant, a formula in x and t, or a function of
        (x, t). It cannot be combined with matrices.
    initial : str, callable, tuple, Gaussian or Equilibrium
        The density at t = 0. A formula in x, a function of x or samples (x, values) are not
        renormalized, and must have a positive mass and a finite second moment. In N dimensions, a
        formula is in x, y, z or x1, x2, ..., a function takes points of shape (..., N), and samples
        are not supported.
    T : float or str
        The final time: a positive number or a constant formula.

    Raises
    ------
    InputError
        If an argument is invalid, or is not finite on [0, T]. The message names the argument.

    Examples
    --------
    >>> import ermakov as ek
    >>> ek.FokkerPlanck(D=1, gamma="2 + sin(t)", initial="exp(-x^2)", T=3)
    FokkerPlanck(D=1, gamma='2 + sin(t)', center=0, initial='exp(-x^2)', T=3)

    Without a trap, the variance grows by 2Dt:

    >>> problem = ek.FokkerPlanck(D=2, initial=ek.Gaussian(0, 1), T=2)
    >>> ek.solve(problem).columns([0, 2])["std"].round(6)
    array([1., 3.])
    """

    equation = "fokker-planck"
    field_name: ClassVar[str | None] = "drift"

    def __init__(
        self,
        *,
        D: CoefficientLike,
        gamma: CoefficientLike = 0,
        center: CoefficientLike = 0,
        drift: FieldLike = None,
        initial: InitialStateLike,
        T: float,
    ) -> None:
        super().__init__({"D": D, "gamma": gamma, "center": center}, initial, drift, T=T)


class PorousMedium(DiffusionProblem):
    """The porous-medium equation for a density u(x, t) ≥ 0 in a time-dependent harmonic trap.

    On the whole line, with n = `exponent` and c = `center`::

        u_t = D(t) (uⁿ)_xx + γ(t) ((x − c(t)) u)_x

    A coefficient is a number, a formula in t, a function of t, a `Table` or a `Piecewise`. Matrices
    are not supported. Pass all arguments by name, in any consistent units.

    Parameters
    ----------
    exponent : float
        The power n, above 1 and at most 20.
    D : coefficient
        The diffusion coefficient, such that D·uⁿ⁻¹ is in length²/time. It must not be negative.
    gamma : coefficient
        The stiffness γ of the trap, in 1/time. It may have either sign.
    center : coefficient
        The position of the trap.
    initial : str, callable, tuple, Gaussian or Equilibrium
        The density at t = 0, as for `FokkerPlanck`, with no negative value. `Equilibrium` is
        Barenblatt's profile of unit mass.
    T : float or str
        The final time: a positive number or a constant formula.

    Raises
    ------
    InputError
        If an argument is invalid, or is not finite on [0, T]. The message names the argument.

    Examples
    --------
    >>> import ermakov as ek
    >>> ek.PorousMedium(exponent=3, D=1, initial=ek.Equilibrium(gamma=2), T=5)
    PorousMedium(D=1, gamma=0, center=0, initial=Equilibrium(gamma=2), exponent=3, T=5)
    """

    equation = "porous-medium"

    def __init__(
        self,
        *,
        exponent: float = 2,
        D: CoefficientLike,
        gamma: CoefficientLike = 0,
        center: CoefficientLike = 0,
        initial: InitialStateLike,
        T: float,
    ) -> None:
        if not 1 < parse_float("exponent", exponent) <= MAX_EXPONENT:
            raise InputError(f"exponent must be above 1, and up to {MAX_EXPONENT}; got {exponent}")
        coefficients = {"D": D, "gamma": gamma, "center": center}
        super().__init__(coefficients, initial, exponent=exponent, T=T)


class Schrodinger(Problem):
    """The Schrödinger or Gross-Pitaevskii equation for ψ(x, t) in a time-dependent trap.

    On the whole line, with c = `center` and F = `force`::

        iħ ψ_t = −ħ² ψ_xx / 2m + (V + g(t) |ψ|²) ψ
        V = m ω²(t) (x − c(t))² / 2 − F(t) x + potential(x, t)

    With a symmetric N × N matrix for ω², it is a coupled trap in N dimensions, and c and F are
    vectors.

    `omega2`, `center`, `force` and `g` are coefficients. A coefficient is a number, a formula in t,
    a function of t, a `Table` or a `Piecewise`; in N dimensions it may be a vector or a matrix of
    them. Pass all arguments by name, in any consistent units.

    Parameters
    ----------
    omega2 : coefficient
        The squared angular frequency ω² of the harmonic trap, in 1/time². It may have either sign.
    center : coefficient
        The position of the harmonic trap.
    force : coefficient
        A uniform force, in energy/length.
    potential : float, str or callable, optional
        An added energy: a constant, a formula in x and t, or a function of (x, t). It cannot be
        combined with matrices.
    g : coefficient
        The interaction, such that g|ψ|² is an energy: positive for repulsion and negative for
        attraction. It cannot be combined with matrices.
    mass, hbar : float, optional
        The mass m and ħ. Both are 1 by default. A `mass` below 1e-9 or an `hbar` below 1e-12
        implies SI units, and then the other must be given too.
    initial : str, callable, tuple, Gaussian, Equilibrium or Eigenstate
        The wavefunction at t = 0, in the forms that `FokkerPlanck` describes or as an `Eigenstate`.
        A formula, a function or samples may be complex, and are not renormalized.
    T : float or str
        The final time: a positive number or a constant formula.

    Raises
    ------
    InputError
        If an argument is invalid, or is not finite on [0, T]. The message names the argument.

    Examples
    --------
    A quench from ω = 2 to ω = 1 doubles the width of the ground state in a quarter period:

    >>> import ermakov as ek
    >>> problem = ek.Schrodinger(omega2=1, initial=ek.Eigenstate(0, omega2=4), T="pi/2")
    >>> ek.solve(problem).columns([0, problem.T])["std"].round(6)
    array([0.5, 1. ])
    """

    equation = "schrodinger"
    is_complex = True
    field_name: ClassVar[str | None] = "potential"
    omega2 = _create_coefficient_property("omega2")
    center = _create_coefficient_property("center")
    force = _create_coefficient_property("force")

    def __init__(
        self,
        *,
        omega2: CoefficientLike,
        center: CoefficientLike = 0,
        force: CoefficientLike = 0,
        potential: FieldLike = None,
        g: CoefficientLike = 0,
        mass: float | None = None,
        hbar: float | None = None,
        initial: InitialStateLike,
        T: float,
    ) -> None:
        coefficients = {"omega2": omega2, "center": center, "force": force}
        if not (isinstance(g, Real) and g == 0):
            coefficients["g"] = g
        if hbar is None and mass is not None:
            hbar = get_default_hbar(parse_float("mass", mass, positive=True))
        hbar = 1.0 if hbar is None else hbar
        if mass is None:
            mass = get_default_mass(parse_float("hbar", hbar, positive=True))
        super().__init__(coefficients, initial, potential, mass=mass, hbar=hbar, T=T)

    @property
    def mass(self) -> float:
        """The mass of the particle."""
        return self.constants["mass"]

    @property
    def hbar(self) -> float:
        """The reduced Planck constant, in the problem's units."""
        return self.constants["hbar"]

    def evaluate_harmonic_potential(
        self, x: Array, omega2: float | Array, center: float | Array, force: float | Array
    ) -> Array:
        """Return V at `x` without the added potential, for given `omega2`, `center` and `force`."""
        return self.mass * omega2 * (x - center) ** 2 / 2 - force * x

    @override
    def create_operator(self, x: Array, t: Array) -> ResidualOperator[Array]:
        ones = np.ones_like(x)
        V = self.evaluate_harmonic_potential(x, self.omega2(t), self.center(t), self.force(t))
        kinetic_factor = self.hbar**2 / (2 * self.mass)
        return ResidualOperator(1j * self.hbar * ones, kinetic_factor * ones, 0 * ones, -V)
