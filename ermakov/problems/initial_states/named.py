"""The initial states that users specify by name: `Gaussian`, `Equilibrium` and `Eigenstate`.

They only hold validated arguments. A problem converts them to samples or to a Hermite series.
"""

from copy import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ermakov.core.arrays import as_finite_array
from ermakov.core.errors import InputError
from ermakov.problems.coefficients.capture import ReadOnlyDict, capture_function, copy_read_only
from ermakov.problems.coefficients.fields import FieldLike
from ermakov.problems.coefficients.inputs import parse_float
from ermakov.problems.initial_states.samples import Samples

MAX_LEVEL = 5000  # bounds the time to evaluate a Hermite function
MAX_PRINTED_ENTRY_COUNT = 9  # the repr of a larger array gives only its shape


class Gaussian:
    """A Gaussian initial state of unit norm.

    The density u, or |ψ|², is proportional to exp(−(x − mean)² / (2·covariance)). A wavefunction
    also has the phase momentum·(x − mean)/ħ. Any number may be a constant formula, like "pi/2".

    Parameters
    ----------
    mean : float or array_like, shape (N,) or (2N,)
        The mean position. For a wavefunction in matrix form, 2N entries are the mean of (x, p/m).
    covariance : float or array_like, shape (N, N) or (2N, 2N)
        The variance of x, not its standard deviation. For a wavefunction, a 2N × 2N matrix is the
        covariance of (x, p/m), which can describe a squeezed or a thermal state.
    momentum : float or array_like, shape (N,)
        The mean momentum ⟨p⟩ of a wavefunction. It must be zero for a density.

    Raises
    ------
    InputError
        If an argument is not finite and real, or a scalar `covariance` is not positive. The problem
        checks the shapes, and that a matrix is positive definite and obeys the uncertainty bound.

    Examples
    --------
    >>> import ermakov as ek
    >>> ek.Gaussian(1, "0.5^2", momentum=3)
    Gaussian(1, 0.25, momentum=3)
    >>> ek.FokkerPlanck(D=1, initial=ek.Gaussian([0, 1], [[2, 1], [1, 2]]), T=1).dimension
    2
    """

    def __init__(self, mean: ArrayLike, covariance: ArrayLike, momentum: ArrayLike = 0) -> None:
        self.mean = _parse_numbers("mean", mean)
        self.covariance = _parse_numbers("covariance", covariance, positive=True)
        self.momentum = _parse_numbers("momentum", momentum)

    def __repr__(self) -> str:
        momentum = f", momentum={_format_value(self.momentum)}" if np.any(self.momentum) else ""
        return f"Gaussian({_format_value(self.mean)}, {_format_value(self.covariance)}{momentum})"


class Equilibrium:
    """The stationary state of the whole trap at t = 0, with unit norm.

    For `FokkerPlanck` it is the Boltzmann density u ∝ exp(−U/D), where U is the potential of the
    harmonic trap and the drift. For `PorousMedium` it is Barenblatt's profile. For `Schrodinger`
    it is the ground state, including any `potential` and `g`.

    Parameters
    ----------
    **trap : float, str, array_like or callable
        The trap before a quench at t = 0, with the names and units of the problem's arguments:
        `D`, `gamma`, `center` and `drift`, or `omega2`, `center`, `force`, `g` and `potential`.
        A coefficient is a constant: a number, a constant formula, a vector or a matrix. A `drift`
        or a `potential` takes the same forms as in the problem, and is evaluated at t = 0.
        An omitted argument has the problem's value at t = 0.

    Raises
    ------
    InputError
        If a coefficient is not finite and real. The problem raises it for an unknown name, and for
        a trap that is not confining.

    Examples
    --------
    The variance is D/γ, for the γ before the quench:

    >>> import ermakov as ek
    >>> problem = ek.FokkerPlanck(D=1, gamma=1, initial=ek.Equilibrium(gamma=4), T=1)
    >>> ek.solve(problem).columns([0])["std"].round(6)
    array([0.5])
    """

    def __init__(self, **trap: FieldLike | ArrayLike) -> None:
        self.trap: dict[str, Any] = {
            name: value if name in ("potential", "drift") else _parse_numbers(name, value)
            for name, value in trap.items()
        }

    def _format_arguments(self) -> list[str]:
        return [f"{name}={_format_value(value)}" for name, value in self.trap.items()]

    def __repr__(self) -> str:
        return f"Equilibrium({', '.join(self._format_arguments())})"


class Eigenstate(Equilibrium):
    """A level of a `Schrodinger` problem's trap at t = 0: Hψ = Eₙψ, with unit norm.

    Parameters
    ----------
    n : int or array_like of int, shape (N,)
        The index of the level, from 0 for the ground state to 5000. In N dimensions it lists the
        quanta in each normal mode, from the lowest frequency up. With an interaction it must be 0.
    **trap : float, str, array_like or callable
        The trap before a quench at t = 0, as for `Equilibrium`.

    Raises
    ------
    InputError
        If `n` is not an integer in that range, or a coefficient is not finite and real. The problem
        raises it if it describes a density, or if the trap does not bind the level.

    Examples
    --------
    The energy is (n + ½)ħω:

    >>> import ermakov as ek
    >>> problem = ek.Schrodinger(omega2=4, initial=ek.Eigenstate(3), T=1)
    >>> ek.solve(problem).columns([0])["energy"].round(6)
    array([7.])
    """

    def __init__(self, n: ArrayLike = 0, **trap: FieldLike | ArrayLike) -> None:
        super().__init__(**trap)
        self.n = _parse_numbers("n", n)
        if not np.isin(self.n, range(MAX_LEVEL + 1)).all():
            raise InputError(f"n must be a whole number from 0 to {MAX_LEVEL}; got {n!s}")

    def __repr__(self) -> str:
        return f"Eigenstate({', '.join([_format_value(self.n), *self._format_arguments()])})"


def capture_specification(specification: object) -> object:
    """Return a copy of an `initial` `specification` that changes to the original do not affect.

    A formula and samples are returned unchanged. Arrays of samples are copied on validation.
    """
    if isinstance(specification, Gaussian | Equilibrium):
        duplicate = copy(specification)
        vars(duplicate).update(_capture_entries(vars(specification)))
        return duplicate
    if callable(specification) and not isinstance(specification, Samples):
        return capture_function(specification)
    return specification


def _capture_entries(entries: dict[str, object]) -> ReadOnlyDict[object]:
    return ReadOnlyDict({name: _capture_value(value) for name, value in entries.items()})


def _capture_value(value: object) -> object:
    if isinstance(value, dict):
        return _capture_entries(value)
    if isinstance(value, np.ndarray):
        return copy_read_only(value)
    return capture_function(value) if callable(value) else value


def _parse_numbers(name: str, value: Any, positive: bool = False) -> Any:
    """Convert a user's argument, whose entries may be constant formulas, to a float or an array.

    `positive` applies to a scalar only. Which of the two types is valid depends on the problem.
    """
    if isinstance(value, list | tuple):
        if len(value) and not any(isinstance(row, list | tuple) for row in value):
            value = [parse_float(name, item) if isinstance(item, str) else item for item in value]
        else:
            value = [_parse_numbers(name, row) for row in value]
    elif np.ndim(value) == 0:
        return parse_float(name, value, positive)
    return as_finite_array(name, value)


def _format_value(value: object) -> str:
    if callable(value):
        return "a function"
    if not isinstance(value, np.ndarray):
        return f"{value:g}" if isinstance(value, float) else f"{value!r:.60}"
    if value.size > MAX_PRINTED_ENTRY_COUNT:
        return f"{' × '.join(map(str, value.shape))} values"
    return f"[{', '.join(map(_format_value, value))}]"
