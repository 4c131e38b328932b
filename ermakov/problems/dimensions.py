"""Inference of the dimension N of a problem, and conversion of its coefficients to that size.

A problem is in matrix form if ω², D or γ is a matrix, or if its initial state is a `Gaussian`,
`Equilibrium` or `Eigenstate` with array arguments. Each scalar coefficient then applies equally to
every axis.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from ermakov.core.arrays import Array
from ermakov.core.errors import InputError
from ermakov.core.validation import prefix_errors
from ermakov.problems.coefficients import matrices
from ermakov.problems.coefficients.base import Coefficient, Shape
from ermakov.problems.coefficients.capture import UserFunction
from ermakov.problems.coefficients.constraints import SYMMETRIC_COEFFICIENTS, require_symmetric
from ermakov.problems.coefficients.inputs import probe_function
from ermakov.problems.coefficients.scalar import EntryList, FunctionCoefficient, Piecewise
from ermakov.problems.initial_states.named import Equilibrium, Gaussian

MAX_DIMENSION = 500  # bounds the time and memory of the N × N linear algebra
PROBE_TIME_COUNT = MAX_DIMENSION + 1  # an axis of this length can only be the time axis
MATRIX_COEFFICIENTS = ("omega2", "D", "gamma")  # the other coefficients are vectors
SYMMETRY_CHECK_FRACTIONS = np.array([0, 0.382, 0.854])  # times as fractions of T; empirical


def infer_matrix_size(
    coefficients: Mapping[str, Coefficient], initial: object, T: float, is_complex: bool
) -> int:
    """Infer N from the first matrix coefficient, or otherwise from the initial state.

    Parameters
    ----------
    coefficients : mapping of str to Coefficient
        The coefficients, keyed by the name of the problem's argument.
    initial : object
        The user's `initial` argument.
    T : float
        The final time. A callable is probed inside [0, T]. One that is a piece of a `Piecewise`
        and applies only outside that interval is probed at its nearest break.
    is_complex : bool
        Whether the problem is a Schrödinger equation, whose covariance may include momenta.

    Returns
    -------
    int
        N, or 0 if the problem is not in matrix form. A 1 × 1 matrix gives 1.

    Raises
    ------
    InputError
        If N is not between 1 and `MAX_DIMENSION`, or a covariance leaves it ambiguous.
    """
    sizes = []
    for name in MATRIX_COEFFICIENTS:
        if name in coefficients:
            with prefix_errors(name):
                shapes = _iterate_shapes(coefficients[name], 0, T)
                sizes += [shape[0] for shape in shapes if len(shape) == 2]
    if isinstance(initial, Gaussian) and max(map(np.size, (initial.mean, initial.covariance))) > 1:
        if is_complex and not sizes and not np.ndim(initial.mean):
            _require_unambiguous_covariance(initial, coefficients, T)
        sizes += np.shape(initial.mean) or np.shape(initial.covariance)
    if isinstance(initial, Equilibrium):
        trap_values = [initial.trap[name] for name in MATRIX_COEFFICIENTS if name in initial.trap]
        sizes += [len(value) for value in trap_values if np.ndim(value) == 2]
        levels = getattr(initial, "n", 0)  # only an Eigenstate has n
        sizes += np.shape(levels) if np.size(levels) > 1 else ()
    if sizes and not 1 <= sizes[0] <= MAX_DIMENSION:
        raise InputError(f"a trap may have 1 to {MAX_DIMENSION} dimensions; got {sizes[0]}")
    return sizes[0] if sizes else 0


def _require_unambiguous_covariance(
    initial: Gaussian, coefficients: Mapping[str, Coefficient], T: float
) -> None:
    """Reject a quantum covariance that may be that of x in 2N dimensions or of (x, p/m) in N.

    It is that of x if a momentum, center or force has as many entries as the covariance has rows.
    """
    vector_shapes = [np.shape(initial.momentum)]
    for name in ("center", "force"):
        vector_shapes += _iterate_shapes(coefficients[name], 0, T)
    shape = np.shape(initial.covariance)
    if len(shape) == 2 and shape[0] % 2 == 0 and shape[:1] not in vector_shapes:
        size = shape[0]
        raise InputError(
            f"initial: a {size} × {size} covariance with a scalar mean is ambiguous. For the "
            f"covariance of (x, p/m) in {size // 2}-D, such as a thermal state, pass "
            f"mean=[...] with {size // 2} entries; for that of x alone in {size}-D, a pure state, "
            f"pass {size} entries"
        )


def broadcast_coefficients(
    coefficients: Mapping[str, Coefficient], N: int, T: float
) -> dict[str, Coefficient]:
    """Convert every coefficient to an N × N matrix or a vector of N entries.

    Parameters
    ----------
    coefficients : mapping of str to Coefficient
        The coefficients, keyed by argument name. A scalar applies equally to every axis.
    N : int
        The dimension.
    T : float
        The final time.

    Returns
    -------
    dict of str to Coefficient

    Raises
    ------
    InputError
        If a coefficient has another shape, or fails `require_symmetric` at one of a few times.
    """
    converted = {}
    for name, coefficient in coefficients.items():
        with prefix_errors(name):
            converted[name] = _broadcast_coefficient(coefficient, create_unit_array(name, N), 0, T)
            # Fail before the scan for pulses, which is slow for a large function.
            if name in SYMMETRIC_COEFFICIENTS:
                require_symmetric(name, converted[name], T * SYMMETRY_CHECK_FRACTIONS)
    return converted


def create_unit_array(name: str, N: int) -> Array:
    """Return the array that the scalar 1 stands for as the coefficient `name` in `N` dimensions."""
    return np.eye(N) if name in MATRIX_COEFFICIENTS else np.ones(N)


def _broadcast_coefficient(
    coefficient: Coefficient, unit: Array, start: float, end: float
) -> Coefficient:
    """Return `coefficient` with the shape of `unit`. A scalar is multiplied by `unit`."""
    if isinstance(coefficient, Piecewise):
        pieces = []
        for piece, left, right in _clip_pieces(coefficient, start, end):
            pieces.append(_broadcast_coefficient(piece, unit, left, right))
        return Piecewise(coefficient.breaks, pieces)
    if isinstance(coefficient, EntryList):
        coefficient = matrices.combine_entries(coefficient.entries)
    (shape,) = _iterate_shapes(coefficient, start, end)
    if not shape:
        return matrices.LinearCombination([unit], [coefficient])
    if shape != unit.shape:
        raise InputError(f"it must be {matrices.describe_shape(unit.shape)}; got shape {shape}")
    if isinstance(coefficient, FunctionCoefficient) and coefficient.user_function:
        return matrices.ArrayFunction(coefficient.user_function, shape, start, end)
    return coefficient


def _clip_pieces(
    piecewise: Piecewise, start: float, end: float
) -> Iterator[tuple[Coefficient, float, float]]:
    """Yield each piece with its part of [start, end] or, if it has none, its nearest break."""
    for piece, left, right in piecewise.iterate_pieces():
        yield piece, min(max(start, left), right), max(min(end, right), left)


def _iterate_shapes(coefficient: Coefficient, start: float, end: float) -> Iterator[Shape]:
    """Yield the shape of the value of `coefficient`, or of each piece of a `Piecewise`."""
    if isinstance(coefficient, Piecewise):
        for piece, left, right in _clip_pieces(coefficient, start, end):
            yield from _iterate_shapes(piece, left, right)
    elif isinstance(coefficient, EntryList):
        yield np.array(matrices.convert_to_dense(coefficient.entries), object).shape
    elif isinstance(coefficient, FunctionCoefficient) and coefficient.user_function:
        yield _probe_shape(coefficient.user_function, (start + end) / 2)
    else:
        yield coefficient.shape


def _probe_shape(function: UserFunction, t: float) -> Shape:
    """Return the shape of a user's `function` at the time `t`, or () if it cannot be called."""
    value = probe_function(function, t)
    if value is None:  # it may accept only arrays
        value = probe_function(function, np.full(PROBE_TIME_COUNT, t))
    elif value.shape == (1, 1):  # a 1 × 1 matrix, or a column with one row for each time
        column = probe_function(function, np.full(3, t))
        return () if column is not None and column.shape == (3, 1) else (1, 1)
    if value is None:
        return ()
    # Drop the time axis and any axis of length 1.
    return tuple(length for length in value.shape if length not in (1, PROBE_TIME_COUNT))
