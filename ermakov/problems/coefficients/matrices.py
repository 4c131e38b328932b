"""Vector and matrix coefficients, for a trap in N dimensions.

Nested lists and callables both become a `LinearCombination`: constant arrays with scalar factors
that depend on time. For a callable, a low-rank factorization of its samples finds the arrays.

A *panel* is a subinterval on which a function is accurately a polynomial, and its ends are *edges*;
see `resolution`.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import override

import numpy as np
from numpy.typing import ArrayLike

from ermakov.core.arrays import Array, as_finite_array, iterate_chunks
from ermakov.core.errors import InputError
from ermakov.core.validation import prefix_errors
from ermakov.numerics import gauss_legendre
from ermakov.problems.coefficients.base import Coefficient, ResolvedCoefficient, Shape
from ermakov.problems.coefficients.breakpoints import SCAN_POINT_COUNT
from ermakov.problems.coefficients.capture import (
    Copier,
    UserFunction,
    capture_function,
    copy_read_only,
)
from ermakov.problems.coefficients.inputs import NUMERIC_KINDS, probe_function
from ermakov.problems.coefficients.low_rank import MAX_BASIS_SIZE, factorize_rows
from ermakov.problems.coefficients.resolution import resolve_panels
from ermakov.problems.coefficients.scalar import (
    CoefficientLike,
    ConstantCoefficient,
    FittedCoefficient,
    as_coefficient,
)

CHUNK_VALUE_COUNT = 2**18  # entries that are evaluated together; bounds memory
MAX_FULL_SCAN_SIZE = 100  # entries; a larger function is too expensive to scan at every point
REDUCED_SCAN_COUNT = SCAN_POINT_COUNT // 8  # scan points for such a function
SCALE_SAMPLE_COUNT = 33  # times at which the magnitude of each entry is estimated; empirical
MAX_PRINTED_SIZE = 9  # entries; the repr of a larger constant gives only its shape


class LinearCombination(Coefficient):
    """The vector or matrix Σₖ factors[k](t) · matrices[k].

    Parameters
    ----------
    matrices : array_like, shape (terms, N) or (terms, N, N)
        The constant arrays.
    factors : list of length terms
        Scalar coefficients, in any form that `as_coefficient` accepts.

    Raises
    ------
    InputError
        If `matrices` is not finite and real, or `factors` is not one scalar for each of them.
    """

    def __init__(self, matrices: ArrayLike, factors: Sequence[CoefficientLike]) -> None:
        self.matrices = as_finite_array("matrices", matrices)
        if not isinstance(factors, list) or (len(factors),) != self.matrices.shape[:1]:
            raise InputError(
                "factors must be a list with one entry for each of the matrices, "
                f"which have shape {self.matrices.shape}; got {factors!r:.60}"
            )
        self.factors = [as_coefficient(factor) for factor in factors]
        self.shape = self.matrices.shape[1:]
        self.has_function = any(factor.has_function for factor in self.factors)
        if shapes := [factor.shape for factor in self.factors if factor.shape]:
            raise InputError(f"each of the factors must be a scalar; got shape {shapes[0]}")

    @override
    def __call__(self, t: float | Array) -> Array:
        weights = np.array([factor(t) for factor in self.factors]).reshape(len(self.factors), -1)
        flat_values = weights.T @ self.matrices.reshape(len(weights), -1)
        return flat_values.reshape(np.shape(t) + self.shape)

    @override
    def resolve_interval(self, start: float, end: float, horizon: float) -> ResolvedCoefficient:
        resolved = [factor.resolve_interval(start, end, horizon) for factor in self.factors]
        combination = LinearCombination(self.matrices, [term.coefficient for term in resolved])
        edges = np.unique(np.concatenate([term.edges for term in resolved]))
        return ResolvedCoefficient(combination, edges)

    @override
    def evaluate_before_start(self) -> Array:
        weights = np.array([factor.evaluate_before_start() for factor in self.factors])
        return np.tensordot(weights, self.matrices, 1)

    @override
    def capture_inputs(self, copier: Copier) -> Coefficient:
        factors = [factor.capture_inputs(copier) for factor in self.factors]
        return self._copy_with(matrices=copy_read_only(self.matrices), factors=factors)

    @override
    def resample_functions(self) -> Coefficient:
        return self._copy_with(factors=[factor.resample_functions() for factor in self.factors])

    def __repr__(self) -> str:
        is_constant = all(isinstance(factor, ConstantCoefficient) for factor in self.factors)
        if is_constant and self.matrices.size <= MAX_PRINTED_SIZE:
            text = np.array2string(self(0.0), separator=", ", formatter={"all": "{:g}".format})
            return text.replace("\n", "")
        return describe_shape(self.shape)


class ArrayFunction(Coefficient):
    """A user's function of t that returns a vector or a matrix.

    Parameters
    ----------
    function : callable
        It is called with arrays of times if it supports them, and otherwise once for each time.
    shape : tuple of int
        The shape of its value at one time.
    start, end : float
        An interval on which `function` may be called, to test whether it supports arrays.
    """

    has_function = True

    def __init__(self, function: UserFunction, shape: Shape, start: float, end: float) -> None:
        self.function = function
        self.shape = shape
        self._time_axis = _find_time_axis(function, start, end)

    @override
    def __call__(self, t: float | Array) -> Array:
        times = np.ravel(t).astype(float)
        with np.errstate(all="ignore"):
            if self._time_axis is None:
                values = np.array([self._evaluate_at_time(time) for time in times])
            else:
                values = np.moveaxis(self.function(times.copy()), self._time_axis, 0)
        if values.dtype.kind not in NUMERIC_KINDS:
            raise InputError(f"the function must return numbers; got dtype {values.dtype}")
        is_valid = np.isfinite(values) & (np.isrealobj(values) or values.imag == 0)
        if not is_valid.all():
            index = tuple(np.argwhere(~is_valid)[0])
            time = times[index[0]]
            raise InputError(f"it is not finite and real at t = {time:.6g}; got {values[index]:g}")
        return values.real.astype(float, copy=False).reshape(np.shape(t) + self.shape)

    def _evaluate_at_time(self, time: float) -> Array:
        try:
            return np.array(self.function(time)).reshape(self.shape)  # it may reuse its array
        except (ValueError, TypeError, ArithmeticError) as error:
            raise InputError(f"the function fails at {time:.6g}: {error}") from error

    def _evaluate_blocks(self, t: Array) -> Iterator[Array]:
        """Yield the values at consecutive chunks of `t`, with one flat row for each time."""
        size = math.prod(self.shape)
        for chunk in iterate_chunks(len(t), CHUNK_VALUE_COUNT // size):
            yield self(t[chunk]).reshape(-1, size)

    @override
    def resolve_interval(self, start: float, end: float, horizon: float) -> ResolvedCoefficient:
        # Panels that resolve a random linear combination of the entries resolve each of them.
        scales = _estimate_entry_scales(self(np.linspace(start, end, SCALE_SAMPLE_COUNT))).ravel()
        random_weights = np.random.default_rng(0).uniform(1, 2, scales.size) / scales
        offset = 4 * scales.size  # twice the expected bound of the sum, so that it never cancels

        def sum_entries(t: Array) -> Array:
            sums = [block @ random_weights for block in self._evaluate_blocks(t.ravel())]
            return np.concatenate(sums).reshape(t.shape) + offset

        scan_count = SCAN_POINT_COUNT if scales.size <= MAX_FULL_SCAN_SIZE else REDUCED_SCAN_COUNT
        edges, _ = resolve_panels(sum_entries, start, end, horizon, scan_count=scan_count)
        nodes = gauss_legendre.compute_nodes(edges[:-1], edges[1:])
        # The Gauss nodes, the Chebyshev nodes and both ends, as `FittedCoefficient` takes them.
        t = np.append([nodes, gauss_legendre.compute_chebyshev_nodes(edges)], [start, end])
        basis, weights = factorize_rows(self._evaluate_blocks(t), scales)
        factors = []
        for column in weights.T:
            values, check_values = column[:-2].reshape(2, *nodes.shape)
            factors.append(FittedCoefficient(edges, values, column[-2:], check_values))
        matrices = (basis * scales).reshape(-1, *self.shape)
        return ResolvedCoefficient(LinearCombination(matrices, factors), edges)

    @override
    def capture_inputs(self, copier: Copier) -> Coefficient:
        return self._copy_with(function=capture_function(self.function, copier))

    def __repr__(self) -> str:
        return "a function"


def describe_shape(shape: Shape) -> str:
    """Return a phrase such as "a 2 × 2 matrix" for a `shape` with one or two axes."""
    return f"a vector of {shape[0]}" if len(shape) == 1 else f"a {shape[0]} × {shape[1]} matrix"


def _estimate_entry_scales(samples: Array) -> Array:
    """Return a positive scale for each entry, from `samples` with shape (times, ...).

    The entries of a vector share one scale. The rows and columns of a matrix may have different
    units, as for x and v, so an entry takes the smaller of its row's and its column's maximum.
    """
    largest = np.abs(samples).max(axis=0)
    if largest.ndim == 1:
        return np.full_like(largest, largest.max() or 1)
    scales = np.minimum.outer(largest.max(axis=1), largest.max(axis=0))
    return np.where(scales > 0, scales, largest.max() or 1)


def _find_time_axis(function: UserFunction, start: float, end: float) -> int | None:
    """Return the axis of time in the result of `function` for an array of times.

    It is the one axis that grows from a call with 7 times to a call with 11. The result is None if
    there is no such axis, or if the array call disagrees with a call at a single time.
    """
    t = np.linspace(start, end, 13)[1:-1]
    short_result = probe_function(function, t[:7])
    long_result = probe_function(function, t)
    expected = probe_function(function, t[3])
    if short_result is None or long_result is None or short_result.ndim != long_result.ndim:
        return None
    with suppress(ValueError):  # no unique axis, or shapes that cannot be compared
        (axis,) = np.flatnonzero(np.subtract(long_result.shape, short_result.shape) == len(t) - 7)
        if expected is None:  # it accepts only arrays
            return int(axis)
        actual = long_result.take(3, axis).ravel()
        if np.allclose(actual, expected.ravel(), rtol=1e-9, atol=1e-12 * np.abs(expected).max()):
            return int(axis)
    return None


def convert_to_dense(entries: object) -> object:
    """Return `entries` as an array if it is a SciPy sparse matrix, and otherwise unchanged."""
    return entries.toarray() if hasattr(entries, "toarray") else entries


def combine_entries(entries: object) -> LinearCombination:
    """Convert the entries of a vector or a matrix to one coefficient.

    Parameters
    ----------
    entries : array_like or sparse matrix
        Each entry is a scalar coefficient in any form.

    Returns
    -------
    LinearCombination
        Its first term holds the constant entries. Equal formulas share one further term, as do
        entries that are the same object.

    Raises
    ------
    InputError
        If the rows differ in length, an entry is invalid or too many entries depend on time.
    """
    entries = convert_to_dense(entries)
    if isinstance(entries, np.ndarray) and entries.dtype.kind in NUMERIC_KINDS:
        return LinearCombination([as_finite_array("it", entries)], [1])
    array = np.array(entries, object)
    if array.ndim > 2 or any(isinstance(entry, list | tuple | np.ndarray) for entry in array.flat):
        raise InputError(f"it must have equally long rows of scalars; got {entries!r:.60}")
    constant_part = np.zeros(array.shape)
    factors: dict[str | int, Coefficient] = {}
    indices = defaultdict(list)
    for index, entry in np.ndenumerate(array):
        key = entry if isinstance(entry, str) else id(entry)
        with prefix_errors(f"entry {list(index)}"):
            factor = factors.get(key) or as_coefficient(entry)
        if isinstance(factor, ConstantCoefficient):
            constant_part[index] = factor.value
        else:
            factors[key] = factor
            indices[key].append(index)
    if len(factors) * array.size > MAX_BASIS_SIZE:
        raise InputError(f"too many entries depend on t ({len(factors):,}); pass one function of t")
    matrices = np.zeros((1 + len(factors), *array.shape))
    matrices[0] = constant_part
    for matrix, factor_indices in zip(matrices[1:], indices.values(), strict=True):
        matrix[tuple(np.transpose(factor_indices))] = 1
    return LinearCombination(matrices, [1, *factors.values()])
