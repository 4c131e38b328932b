"""Fields: the functions of x and t that add to the harmonic trap, a potential or a drift velocity.

A field is given as a formula, whose structure shows where it may have narrow features, or as a
callable, which can only be sampled. A callable is evaluated for all times in one broadcast call if
that agrees with calls at single times, and otherwise for one time or one point at a time.
"""

import dis
import inspect
from abc import ABC, abstractmethod
from types import FunctionType, MethodType
from typing import Any, override

import numpy as np

from ermakov.core.arrays import Array
from ermakov.core.errors import InputError
from ermakov.problems.coefficients import inputs
from ermakov.problems.coefficients.capture import UserFunction, capture_function
from ermakov.problems.coefficients.formula import Formula, MultivariateFormula

type FieldLike = float | str | UserFunction | None

VERIFIED_ROWS = (0, -1)  # rows of a broadcast call that are compared with calls at a single time
BROADCAST_TOLERANCE = 1e-12  # relative tolerance of that comparison; allows rounding differences
CONSTANT_CHECK_COUNT = 16  # positions at which a function must return the same single number
MIN_BROADCAST_ROW_COUNT = 4  # with fewer times, verifying a broadcast call costs more than it saves


class Field(ABC):
    """A real function of position and time.

    Attributes
    ----------
    name : str
        The name of the problem's argument, "potential" or "drift".
    has_function : bool
        Whether evaluating it on [0, T] calls a user's callable.
    is_smooth : bool
        Whether its form rules out pulses and narrow features.
    x_range : tuple of float
        The interval of x on which it is known.
    """

    name: str
    has_function = False
    is_smooth = False
    x_range = (-np.inf, np.inf)

    @abstractmethod
    def tabulate_values(self, x: Array, t: Array) -> Array:
        """Evaluate the field without checking that its values are finite and real.

        Parameters
        ----------
        x : ndarray, shape (points,) or (times, points)
            Positions, shared by all times or in one row for each.
        t : ndarray, shape (times,)

        Returns
        -------
        ndarray, shape (times, points)
            The values. The shape is (1, points) if `x` is shared and the field is known not to
            depend on t.
        """

    def evaluate_unchecked(self, x: Array, t: float) -> Array:
        """Return the values at the one time `t`, with the shape of `x`, without validation."""
        return self.tabulate_values(np.ravel(x), np.array([t], float))[0].reshape(np.shape(x))

    def __call__(self, x: Array, t: Array) -> Array:
        """Return validated ``tabulate_values`` with shape (times, points). It may be read-only."""
        values = self.require_finite(self.tabulate_values(x, t), x, t)
        return values if len(values) == len(t) else values.repeat(len(t), axis=0)

    def evaluate_at_time(self, x: Array, t: float) -> Array:
        """Return finite real values at the one time `t`, with the shape of `x`."""
        return self(np.ravel(x), np.array([t], float))[0].reshape(np.shape(x))

    def require_finite(self, values: Array, x: Array, t: Array) -> Array:
        """Return the `values` tabulated at `x` and `t` as real numbers, or raise `InputError`."""
        is_valid = np.isfinite(values)
        if np.iscomplexobj(values):
            is_valid &= values.imag == 0
        if not is_valid.all():
            row, column = np.argwhere(~is_valid)[0]
            position = np.broadcast_to(x, values.shape)[row, column]
            raise InputError(
                f"{self.name} is not finite and real at x = {position:.6g}, t = {t[row]:.6g}; "
                f"got {values[row, column]:.6g}"
            )
        return values.real

    def is_static(self, x: Array, start: float, end: float) -> bool:
        """Return whether the field is known to be constant in t from `start` to `end` at `x`."""
        return len(self.tabulate_values(x, np.linspace(start, end, MIN_BROADCAST_ROW_COUNT))) == 1

    def accepts_arrays(self, x: Array, t: float) -> bool:
        """Return False if each of the positions `x` needs its own Python call at the time `t`."""
        return True

    def require_defined_until(self, end: float) -> None:  # noqa: B027 (most fields always are)
        """Raise `InputError` if the field cannot be evaluated up to the time `end`."""

    def slice_in_time(self, x: float) -> Formula | None:
        """Return a time-dependent formula at the position `x`, or None for any other field."""
        return None

    def find_breakpoints(self, t: float) -> Array:
        """Return the positions at which a formula may have a narrow feature at the time `t`."""
        return np.empty(0)

    def __repr__(self) -> str:
        return "a function"


class FormulaField(Field):
    """The field `name`, given as the formula `text` in x and t."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.text = text
        self._formula = MultivariateFormula(text, {"x": 0, "t": 1})
        self.is_smooth = self._formula.is_smooth

    @override
    def tabulate_values(self, x: Array, t: Array) -> Array:
        values = self._formula((x, t[:, None]))
        return np.broadcast_to(values, np.broadcast_shapes(np.shape(values), (1, 1), x.shape))

    @override
    def slice_in_time(self, x: float) -> Formula | None:
        formula = Formula(self.text, "t", fixed={"x": x})
        return formula if formula.constant is None else None

    @override
    def find_breakpoints(self, t: float) -> Array:
        if self.is_smooth:
            return np.empty(0)
        zeros = np.sort([*Formula(self.text, "x", fixed={"t": t}).breakpoints])
        # Add the midpoints: a barrier such as a < x < b vanishes at its breakpoints a and b.
        return np.append(zeros, (zeros[1:] + zeros[:-1]) / 2)

    def __repr__(self) -> str:
        return repr(self.text)


class FunctionField(Field):
    """The field `name`, given as a `function` of (x, t) that takes arrays or single numbers."""

    has_function = True

    def __init__(self, name: str, function: UserFunction) -> None:
        self.name = name
        self._function = capture_function(function)
        self._is_static = _ignores_time(function)

    @override
    def is_static(self, x: Array, start: float, end: float) -> bool:
        return self._is_static

    @override
    def evaluate_unchecked(self, x: Array, t: float) -> Array:
        def evaluate_points(points: float | Array) -> object:
            values = self._function(points, float(t))
            if isinstance(values, float | int) and isinstance(points, np.ndarray):
                # One number for an array, as from `pulse(x) if t < 1 else 0`, or from a reduction.
                checked = points[:: len(points) // CONSTANT_CHECK_COUNT + 1].tolist()
                if all(self._function(point, float(t)) == values for point in checked):
                    return np.full(points.shape, values)
            return values

        return inputs.VectorizedFunction(evaluate_points)(x)

    @override
    def accepts_arrays(self, x: Array, t: float) -> bool:
        return inputs.probe_function(lambda points: self._function(points, float(t)), x) is not None

    @override
    def tabulate_values(self, x: Array, t: Array) -> Array:
        if self._is_static:
            return np.atleast_2d(self.evaluate_unchecked(x, t[0])).copy()
        rows = np.broadcast_to(x, (len(t), x.shape[-1]))
        values = self._evaluate_broadcast(x, t) if len(t) >= MIN_BROADCAST_ROW_COUNT else None
        if values is not None:
            actual = values[VERIFIED_ROWS, :]
            expected = [self.evaluate_unchecked(rows[index], t[index]) for index in VERIFIED_ROWS]
            if np.allclose(actual, expected, rtol=BROADCAST_TOLERANCE, atol=0, equal_nan=True):
                return values
        # Each row is copied at once, since the function may reuse the array that it returns.
        pairs = zip(rows, t, strict=True)
        return np.array([self.evaluate_unchecked(row, time).copy() for row, time in pairs])

    def _evaluate_broadcast(self, x: Array, t: Array) -> Array | None:
        """Call the function once with a column of times. Return None if it does not take one."""
        try:
            with np.errstate(all="ignore"):
                values = np.asarray(self._function(x.copy(), t[:, None].copy()))
            shape = np.broadcast_shapes(values.shape, (1, 1), x.shape)
        except Exception:  # any error is raised again, with its time, by the single-time calls
            return None
        # A result without a time axis comes from a reduction over t, such as a sum of pulses.
        if values.dtype.kind not in inputs.NUMERIC_KINDS or shape != (len(t), x.shape[-1]):
            return None
        return np.broadcast_to(values.astype(np.promote_types(values.dtype, float)), shape)


def _ignores_time(function: Any) -> bool:
    """Return whether the code of a callable of (x, t) never reads its argument t."""
    if not isinstance(function, FunctionType | MethodType):
        function = function.__call__
    code = getattr(function, "__code__", None)
    time_index = 1 + isinstance(function, MethodType)  # a method's first argument is self
    if code is None or code.co_argcount <= time_index or "locals" in code.co_names:
        return False
    name = code.co_varnames[time_index]
    # An instruction that accesses local variables names one of them, or a pair.
    operands = [np.ravel(op.argval) for op in dis.get_instructions(code) if "FAST" in op.opname]
    return name not in code.co_cellvars and not any(name in operand for operand in operands)


def as_field(name: str, value: FieldLike | Field) -> Field | None:
    """Convert a user's potential or drift to a field.

    Parameters
    ----------
    name : str
        The name of the problem's argument, "potential" or "drift".
    value : float, str, callable, Field or None
        A constant, a formula in x and t, or a function of (x, t).

    Returns
    -------
    Field or None
        None if `value` is None or the number zero.

    Raises
    ------
    InputError
        If `value` has none of these forms. The caller adds `name` with `prefix_errors`.
    """
    if value is None or isinstance(value, Field):
        return value
    if isinstance(value, FunctionType):
        signature = inspect.signature(value)
        try:
            signature.bind("x", "t")
        except TypeError:
            message = f"a function must take the two arguments (x, t); got {signature}"
            raise InputError(message) from None
    if isinstance(value, str):
        return FormulaField(name, value)
    if callable(value):
        return FunctionField(name, value)
    constant = inputs.parse_float("it", value)
    return FormulaField(name, repr(constant)) if constant else None
