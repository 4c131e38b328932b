"""Validation of users' numbers, sampled curves and callables, and their conversion to floats."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from ermakov.core.arrays import Array, as_finite_array
from ermakov.core.errors import InputError
from ermakov.core.validation import prefix_errors
from ermakov.problems.coefficients.capture import UserFunction
from ermakov.problems.coefficients.formula import MAX_QUOTED_LENGTH, Formula

MAX_ROW_COUNT = 2_000_000  # rows in a table or in samples; the manual states this limit
NUMERIC_KINDS = "biufc"  # the values of `dtype.kind` for booleans and numbers


def parse_float(name: str, value: object, positive: bool = False) -> float:
    """Convert a user's scalar argument to a finite float.

    Parameters
    ----------
    name : str
        The subject of an error message: the argument's name, or "it" inside `prefix_errors`.
    value : object
        A real number other than a bool, an array of one such number, or a constant formula.
    positive : bool
        Whether to reject zero and negative numbers.

    Returns
    -------
    float

    Raises
    ------
    InputError
        If `value` is anything else, or is not finite.

    Examples
    --------
    >>> parse_float("T", "2^-3", positive=True)
    0.125
    """
    if isinstance(value, str):
        with prefix_errors(name):
            formula = Formula(value, "t")
        value = f"{value!r}, a function of t" if formula.constant is None else formula.constant
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    if isinstance(value, int) and abs(value) > sys.float_info.max:  # float() would raise
        value = np.inf
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        received = str(value)[:MAX_QUOTED_LENGTH]
        raise InputError(f"{name} must be a finite real number; got {received}")
    if positive and float(value) <= 0:
        raise InputError(f"{name} must be positive; got {float(value):g}")
    return float(value)


def validate_curve(
    name: str, points: ArrayLike, values: ArrayLike, is_complex: bool = False, max_ndim: int = 1
) -> tuple[Array, Array]:
    """Validate the samples of a function of one variable, and put them in ascending order.

    Parameters
    ----------
    name : str
        The name of `points` in an error message.
    points : array_like, shape (rows,)
        The sample points, strictly ascending or strictly descending.
    values : array_like, shape (rows, ...)
        The function at `points`. For either array, shape (rows, 1) is read as (rows,).
    is_complex : bool
        Whether `values` may be complex.
    max_ndim : int
        The largest number of axes that `values` may have.

    Returns
    -------
    points, values : ndarray
        Copies in double precision.

    Raises
    ------
    InputError
        If an entry is not finite, the shapes do not match or `points` is not strictly monotonic.
    """
    arrays = [as_finite_array(name, points), as_finite_array("values", values, is_complex)]
    x, y = (array[:, 0] if array.shape[1:] == (1,) else array for array in arrays)
    shapes_match = x.ndim == 1 and x.shape == y.shape[:1] and y.ndim <= max_ndim
    if not (shapes_match and 2 <= len(x) <= MAX_ROW_COUNT):
        raise InputError(
            f"{name} and values must have the same length, from 2 to {MAX_ROW_COUNT:,}; "
            f"got shapes {arrays[0].shape} and {arrays[1].shape}"
        )
    direction = -1 if x[-1] < x[0] else 1
    is_unordered = direction * np.diff(x) <= 0
    if is_unordered.any():
        previous, current = x[is_unordered.argmax() :][:2]
        raise InputError(f"{name} must be distinct and in order; {current:g} follows {previous:g}")
    return x[::direction].copy(), y[::direction].copy()


@contextmanager
def convert_spline_errors() -> Iterator[None]:
    """Replace SciPy's error from the construction of a spline by an `InputError`.

    On the result of `validate_curve`, SciPy fails only through overflow or a singular matrix.
    """
    try:
        yield
    except ValueError:
        raise InputError(
            "no spline interpolates the rows, because their spacing or values are too uneven; "
            "remove nearly coincident rows and extreme values"
        ) from None


def probe_function(function: UserFunction, points: float | Array) -> Array | None:
    """Call `function` on a copy of `points`; return None if it fails or returns no numbers."""
    try:
        with np.errstate(all="ignore"):
            values = np.array(function(np.copy(points)[()]))
    except TypeError, ValueError, AttributeError, IndexError, ArithmeticError:
        return None
    return values if values.dtype.kind in NUMERIC_KINDS else None


class VectorizedFunction:
    """A user's function of one variable, applied to an array of any shape.

    Parameters
    ----------
    function : callable
        Takes a 1-D array or a single number, and returns one number for each argument.
    """

    def __init__(self, function: UserFunction) -> None:
        self.function = function

    def __call__(self, points: Array) -> Array:
        """Return real or complex double-precision values with the shape of `points`."""
        flat_points = np.ravel(points)
        with np.errstate(all="ignore"):
            try:
                values = np.asarray(self.function(flat_points.copy()))
            except TypeError, ValueError, AttributeError:  # it may accept only scalars
                values = np.empty(0)
            if values.size != flat_points.size:
                values = np.array([self._evaluate_point(point) for point in flat_points.tolist()])
        if values.size != flat_points.size or values.dtype.kind not in NUMERIC_KINDS:
            raise InputError(
                "the function must return one number for each argument; got "
                f"{values.size} values of dtype {values.dtype} for {flat_points.size} arguments"
            )
        double_type = np.promote_types(values.dtype, float)
        return values.astype(double_type, copy=False).reshape(np.shape(points))

    def _evaluate_point(self, point: float) -> object:
        try:
            value = self.function(point)
        except OverflowError, ZeroDivisionError:
            return np.nan
        except (ValueError, TypeError) as error:
            raise InputError(f"the function fails at {point:.6g}: {error}") from error
        if isinstance(value, float | int) or np.size(value) != 1:
            return value
        return np.ravel(value)[0]
