"""The array operations in which Adam and L-BFGS are written, and their NumPy implementation.

The optimizers are written once, against `Backend`. A *run* is one training of one network.
`NumpyBackend` trains one run, and `batch.TorchBatchBackend` trains many runs of one shape together:

    ==========  ============  =====================
    quantity    one run       batch
    ==========  ============  =====================
    scalar      ()            (runs, 1)
    vector      (n,)          (runs, n)
    matrix      (m, n)        (runs, m, n)
    ==========  ============  =====================

The shapes in this module are those of one run. In a batch every run computes every operation, but
only the *active* runs, those that requested it, may change their state. Therefore all state is
written through `update_array`, `update_row` and `fill_zeros`, and no code branches on its values.
"""

from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Protocol, override

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve_triangular

from ermakov.core.arrays import Array, Tensor

# An unbound method of `OptimizerState`. It takes scalars, and returns a tuple of scalars.
type StateOperation[A] = Callable[..., tuple[A, ...]]
type ArgumentsByRun = Mapping[int, Sequence[float]]


class Backend[A: (Array, Tensor)](Protocol):
    """The interface between the optimizers and their arrays, which have the type `A`.

    Attributes
    ----------
    xp : module
        The array namespace, `numpy` or `torch`.
    """

    xp: ModuleType

    def create_array(self, value: ArrayLike) -> A:
        """Return a new array that holds `value` for every run."""

    def create_index(self, indices: A) -> tuple[A, ...]:
        """Return the index that selects each run's own `indices` along an array's first axis."""

    def get_common_length(self, count: A, max_length: int) -> int:
        """Return a length that holds min(`count`, `max_length`) entries for every run."""

    def select_where(self, condition: A, if_true: A, if_false: A) -> A:
        """Return `if_true` for the runs that meet `condition`, and `if_false` for the others."""

    def update_array(self, old: A, new: A, where: A | bool = True) -> A:
        """Return `new` for the active runs for which `where` holds, and `old` for the others.

        It may overwrite `old`. The caller must assign the result.
        """

    def update_row(self, rows: A, index: A, row: A, where: A) -> None:
        """Set `rows` at `index` to `row`, for the active runs for which `where` holds."""

    def fill_zeros(self, array: A) -> None:
        """Set `array` to zero in place, for the active runs."""

    def is_finite(self, v: A) -> A:
        """Return, for each run, whether all entries of the vector `v` are finite."""

    def dot(self, u: A, v: A) -> A:
        """Return the inner product of the vectors `u` and `v`."""

    def matvec(self, matrix: A, v: A, transposed: bool = False) -> A:
        """Return the product of `matrix`, or of its transpose if `transposed`, with `v`."""

    def solve_upper(self, symmetric: A, v: A, transposed: bool) -> A:
        """Return R⁻¹`v`, or R⁻ᵀ`v` if `transposed`, for the upper triangle R of `symmetric`."""

    def execute_operation(
        self, operation: StateOperation[A], state: object, arguments: ArgumentsByRun
    ) -> dict[int, list[float]]:
        """Apply an operation to the runs that requested it.

        Parameters
        ----------
        operation : callable
            An unbound method of `state`.
        state : OptimizerState
            The state of all runs.
        arguments : mapping
            The scalar arguments of each active run, by run index.

        Returns
        -------
        dict
            The scalars that `operation` returned for each active run, by run index.
        """


class NumpyBackend(Backend[Array]):
    """The backend for one run on the CPU. Updates rebind arrays instead of copying them."""

    xp = np

    @override
    def create_array(self, value: ArrayLike) -> Array:
        return np.array(value)

    @override
    def create_index(self, indices: Array) -> tuple[Array, ...]:
        return (indices,)

    @override
    def get_common_length(self, count: Array, max_length: int) -> int:
        return min(int(count), max_length)

    @override
    def select_where(self, condition: Array, if_true: Array, if_false: Array) -> Array:
        return if_true if condition else if_false

    @override
    def update_array(self, old: Array, new: Array, where: Array | bool = True) -> Array:
        return new if where else old

    @override
    def update_row(self, rows: Array, index: Array, row: Array, where: Array) -> None:
        if where:
            rows[index] = row

    @override
    def fill_zeros(self, array: Array) -> None:
        array[:] = 0

    @override
    def is_finite(self, v: Array) -> Array:
        return np.isfinite(v).all(axis=-1)

    @override
    def dot(self, u: Array, v: Array) -> Array:
        return u @ v

    @override
    def matvec(self, matrix: Array, v: Array, transposed: bool = False) -> Array:
        return v @ matrix if transposed else matrix @ v

    @override
    def solve_upper(self, symmetric: Array, v: Array, transposed: bool) -> Array:
        R = np.asfortranarray(symmetric.T)
        return solve_triangular(R, v, trans=int(transposed), check_finite=False)

    @override
    def execute_operation(
        self, operation: StateOperation[Array], state: object, arguments: ArgumentsByRun
    ) -> dict[int, list[float]]:
        return {0: list(map(float, operation(state, *arguments[0])))}
