"""Coefficients from numbers, formulas and callables of t, and their piecewise combination.

`as_coefficient` selects the class for a user's argument. When a problem is constructed, each
callable is replaced by a `FittedCoefficient`, so that solvers and saved files need no user code.

A *panel* is a subinterval on which a function is accurately a polynomial, and its ends are *edges*;
see `resolution`.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NoReturn, override

import numpy as np
from numpy.typing import ArrayLike

from ermakov.core.arrays import Array, Function, as_finite_array
from ermakov.core.errors import InputError
from ermakov.numerics import gauss_legendre
from ermakov.numerics.gauss_legendre import NODE_COUNT
from ermakov.problems.coefficients.base import Coefficient, ResolvedCoefficient, restrict_edges
from ermakov.problems.coefficients.breakpoints import SCAN_POINT_COUNT, locate_breakpoints
from ermakov.problems.coefficients.capture import (
    Copier,
    UserFunction,
    capture_function,
    copy_read_only,
)
from ermakov.problems.coefficients.formula import Formula
from ermakov.problems.coefficients.inputs import VectorizedFunction, parse_float
from ermakov.problems.coefficients.resolution import resolve_panels
from ermakov.problems.coefficients.table import Table

type CoefficientLike = float | str | UserFunction | Sequence[Any] | Array

MAX_PIECE_COUNT = 100_000  # bounds the time to resolve a Piecewise; the manual states this limit
MAX_NESTING_DEPTH = 16  # levels of one Piecewise inside another, which are evaluated recursively


def as_coefficient(value: CoefficientLike) -> Coefficient:
    """Convert a user's argument to a coefficient.

    Parameters
    ----------
    value : float, str, callable, array_like or Coefficient
        A number, a formula in t, a function of t, or the entries of a vector or a matrix.

    Returns
    -------
    Coefficient

    Raises
    ------
    InputError
        If a formula is invalid or a scalar is not finite and real. The message does not name the
        argument, so call this function inside `prefix_errors`.
    """
    if isinstance(value, Coefficient):
        return value
    if isinstance(value, str):
        return FunctionCoefficient(Formula(value, "t"))
    if callable(value):
        return FunctionCoefficient(VectorizedFunction(value), value)
    if isinstance(value, list | tuple) or np.size(value) != 1 or np.ndim(value) == 2:
        return EntryList(value)
    return ConstantCoefficient(parse_float("it", value))


class ConstantCoefficient(Coefficient):
    """A scalar that equals `value` at all times."""

    def __init__(self, value: float) -> None:
        self.value = value

    @override
    def __call__(self, t: float | Array) -> Array:
        return np.full(np.shape(t), self.value)

    @override
    def resolve_interval(self, start: float, end: float, horizon: float) -> ResolvedCoefficient:
        return ResolvedCoefficient(self, np.array([start, end]))

    def __repr__(self) -> str:
        return f"{self.value:g}"


class EntryList(Coefficient):
    """The unvalidated `entries` of a vector or a matrix, as nested lists or an array.

    A problem in N dimensions replaces it by a `LinearCombination`. In any other problem, using it
    raises `InputError`.
    """

    def __init__(self, entries: object) -> None:
        self.entries = entries

    @override
    def __call__(self, *_: object, **__: object) -> NoReturn:
        raise InputError(
            "give a number, a formula, a function, a Table or a Piecewise; got an object of type "
            f"{type(self.entries).__name__}. In N dimensions, give omega2, D or gamma as an "
            "N × N matrix"
        )

    resolve_interval = __call__


class FunctionCoefficient(Coefficient):
    """A scalar formula or callable, whose jumps and pulses have to be searched for.

    Parameters
    ----------
    function : Formula or VectorizedFunction
        Maps an array of times to values of the same shape.
    user_function : callable, optional
        The user's callable that `function` wraps, if it is not a formula.
    """

    def __init__(self, function: Function, user_function: UserFunction | None = None) -> None:
        self.function = function
        self.user_function = user_function
        self.has_function = user_function is not None

    @override
    def __call__(self, t: float | Array) -> Array:
        t = np.asarray(t, float)
        values = np.asarray(self.function(t))
        if values.dtype.kind == "c":
            _require_valid_values(values.imag == 0, "real", values, t)
        _require_valid_values(np.isfinite(values), "finite", values, t)
        return values.real

    @override
    def resolve_interval(self, start: float, end: float, horizon: float) -> ResolvedCoefficient:
        if isinstance(formula := self.function, Formula):
            self(start)  # raises at once for a singularity there, such as that of log(t)
            times = locate_breakpoints(formula.events, formula.breakpoints, start, end, horizon)
            scan_count = 0 if formula.is_smooth else SCAN_POINT_COUNT
            edges, _ = resolve_panels(self, start, end, horizon, times, scan_count)
            return ResolvedCoefficient(self, edges)
        edges, values = resolve_panels(self, start, end, horizon)
        # A function may reuse the array that it returns.
        ends = self(np.array([start, end])).copy()
        check_values = self(gauss_legendre.compute_chebyshev_nodes(edges)).copy()
        return ResolvedCoefficient(FittedCoefficient(edges, values, ends, check_values), edges)

    @override
    def capture_inputs(self, copier: Copier) -> Coefficient:
        if self.user_function is None:
            return self
        return as_coefficient(capture_function(self.user_function, copier))

    def __repr__(self) -> str:
        return repr(self.function) if isinstance(self.function, Formula) else "a function"


def _require_valid_values(is_valid: Array, requirement: str, values: Array, t: Array) -> None:
    """Raise `InputError` for the earliest of the times `t` at which `is_valid` is false."""
    if np.count_nonzero(is_valid) < is_valid.size:
        index = np.where(is_valid, np.inf, t).argmin()
        raise InputError(
            f"it is not {requirement} at t = {t.flat[index]:.6g}; got {values.flat[index]:.6g}"
        )


class FittedCoefficient(Coefficient):
    """The piecewise polynomial that replaces a function of t.

    Parameters
    ----------
    edges : array_like, shape (panels + 1,)
        The times that bound the panels.
    values : array_like, shape (panels, 16)
        The function at each panel's Gauss nodes.
    ends : array_like, shape (2,)
        The function at the first and the last edge. These values also apply beyond those edges.
    check_values : array_like, shape (panels, 16), optional
        The function at each panel's Chebyshev nodes, for `resample_functions`.
    """

    def __init__(
        self,
        edges: ArrayLike,
        values: ArrayLike,
        ends: ArrayLike,
        check_values: ArrayLike | None = None,
    ) -> None:
        self.edges = as_finite_array("edges", edges)
        self.ends = as_finite_array("ends", ends)
        self.values = as_finite_array("values", values).reshape(len(self.edges) - 1, NODE_COUNT)
        self.check_values = check_values
        # The series describes the deviation from a middle node, so that a constant stays exact.
        self._offsets = self.values[:, NODE_COUNT // 2]
        self._series = (self.values - self._offsets[:, None]) @ gauss_legendre.TO_CHEBYSHEV

    @override
    def __call__(self, t: float | Array) -> Array:
        panel = gauss_legendre.find_panel(self.edges, t)
        left = self.edges[panel]
        right = self.edges[panel + 1]
        # The Chebyshev polynomials are Tₖ(cos θ) = Re exp(iθ)ᵏ.
        angle = np.arccos(np.clip(2 * (t - left) / (right - left) - 1, -1, 1))
        chebyshev = np.vander(np.exp(1j * np.ravel(angle)), NODE_COUNT, increasing=True).real
        deviations = np.vecdot(chebyshev, self._series[np.ravel(panel)]).reshape(np.shape(t))
        first, last = self.ends
        values: Array = self._offsets[panel] + deviations
        values = np.where(t >= self.edges[-1], last, values)
        return np.where(t <= self.edges[0], first, values)

    @override
    def resolve_interval(self, start: float, end: float, horizon: float) -> ResolvedCoefficient:
        if end > self.edges[-1]:
            raise InputError(
                f"a function is saved only up to T = {self.edges[-1]:g}; got t = {end:g}. "
                "Solve the original problem with a larger T"
            )
        return ResolvedCoefficient(self, restrict_edges(self.edges, start, end))

    @override
    def evaluate_before_start(self) -> float:
        return float(self.ends[0])

    @override
    def resample_functions(self) -> Coefficient:
        if self.check_values is None:
            return self
        deviations = np.reshape(self.check_values, self.values.shape) - self._offsets[:, None]
        values = self._offsets[:, None] + deviations @ gauss_legendre.FROM_CHEBYSHEV_NODES
        return FittedCoefficient(self.edges, values, self.ends)

    def __repr__(self) -> str:
        return "a function"


class Piecewise(Coefficient):
    """A coefficient that switches from one definition to the next at given times.

    The solvers place a panel edge at every break, so a pulse that is declared this way is resolved
    however short it is. A break at t = 0 describes a quench: the piece before it is the trap in
    which the initial state was prepared, and the jump counts as work. `Equilibrium` and
    `Eigenstate` take that earlier trap from their own arguments instead.

    Parameters
    ----------
    breaks : array_like, shape (n,)
        The switching times in the problem's time unit, strictly ascending. At a break, the later
        piece applies.
    pieces : iterable of length n + 1
        The coefficient before the first break, between consecutive breaks and after the last one.
        Each is a number, a formula in t, a function of t, a `Table`, another `Piecewise` or, in N
        dimensions, a vector or a matrix. Every piece receives the problem's time t, not the time
        since its break.

    Attributes
    ----------
    breaks : ndarray, shape (n,)
    pieces : list of Coefficient

    Raises
    ------
    InputError
        If `breaks` is not finite and strictly ascending, a piece is invalid, the number of pieces
        is not n + 1 or exceeds 100,000, or the nesting is more than 16 levels deep.

    See Also
    --------
    Table : Interpolation of many values, also as steps with ``rule="hold"``.

    Examples
    --------
    A center that rests until t = 1 and then moves at speed 2:

    >>> Piecewise([1], [0, "2*(t - 1)"])([0.5, 1.0, 3.0])
    array([0., 0., 4.])

    A short pulse:

    >>> Piecewise([50, 50.001], [1, 200, 1])([49.999, 50, 50.001])
    array([  1., 200.,   1.])
    """

    def __init__(self, breaks: ArrayLike, pieces: Iterable[CoefficientLike]) -> None:
        self.breaks = np.atleast_1d(as_finite_array("breaks", breaks))
        if self.breaks.ndim != 1 or (np.diff(self.breaks) <= 0).any():
            received = np.array2string(self.breaks, threshold=10, separator=", ")
            raise InputError(f"breaks must be a list of ascending times; got {received}")
        pieces = list(pieces) if np.iterable(pieces) and not isinstance(pieces, str) else [pieces]
        if len(pieces) != len(self.breaks) + 1 or len(pieces) > MAX_PIECE_COUNT:
            raise InputError(
                f"pieces must have one more entry than breaks, and at most {MAX_PIECE_COUNT:,}; "
                f"got lengths {len(pieces)} and {len(self.breaks)}"
            )
        self.pieces = [as_coefficient(piece) for piece in pieces]
        self.shape = max(piece.shape for piece in self.pieces)
        self.nesting_depth = 1 + max(piece.nesting_depth for piece in self.pieces)
        self.has_function = any(piece.has_function for piece in self.pieces)
        if self.nesting_depth > MAX_NESTING_DEPTH:
            raise InputError(f"pieces may nest {MAX_NESTING_DEPTH} deep; use one flat Piecewise")

    def __call__(self, t: ArrayLike) -> Array:
        """Return the values at the times `t`. Each piece is evaluated only where it applies."""
        times = np.ravel(t).astype(float)
        order = np.argsort(times, kind="stable")
        bounds = np.concatenate([[0], np.searchsorted(times[order], self.breaks), [len(times)]])
        values = np.empty(times.shape + self.shape)
        for index in np.flatnonzero(np.diff(bounds)):
            start, stop = bounds[index : index + 2]
            rows: Array = order[start:stop]
            values[rows] = self.pieces[index](times[rows])
        return values.reshape(np.shape(t) + self.shape)

    def iterate_pieces(self) -> Iterator[tuple[Coefficient, float, float]]:
        """Yield each piece with the times at which it starts and ends, which may be infinite."""
        breaks = self.breaks.tolist()
        return zip(self.pieces, [-np.inf, *breaks], [*breaks, np.inf], strict=True)

    @override
    def resolve_interval(self, start: float, end: float, horizon: float) -> ResolvedCoefficient:
        pieces = []
        left_edges = []
        for piece, left, right in self.iterate_pieces():
            if max(left, start) < min(right, end):
                piece, edges = piece.resolve_interval(max(left, start), min(right, end), horizon)
                left_edges.append(edges[:-1])
            elif left == end and piece.has_function:  # it applies at t = end alone
                piece = Table([start, end], [piece(end)] * 2, "hold")
            pieces.append(piece)
        edges = np.concatenate([*left_edges, [end]])
        return ResolvedCoefficient(Piecewise(self.breaks, pieces), edges)

    @override
    def evaluate_before_start(self) -> Any:
        return self.pieces[np.searchsorted(self.breaks, 0)].evaluate_before_start()

    @override
    def capture_inputs(self, copier: Copier) -> Coefficient:
        pieces = [piece.capture_inputs(copier) for piece in self.pieces]
        return self._copy_with(breaks=copy_read_only(self.breaks), pieces=pieces)

    @override
    def resample_functions(self) -> Coefficient:
        return self._copy_with(pieces=[piece.resample_functions() for piece in self.pieces])

    def __repr__(self) -> str:
        return f"{len(self.pieces)} pieces"
