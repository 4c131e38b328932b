"""Detection of changes to state that a user's callable shares with its copy in a problem.

A *fingerprint* holds the callable's values at fixed points. They are recorded when the problem is
constructed, and compared before the callable is called again.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from math import ceil, prod

import numpy as np

from ermakov.core.arrays import Array, Function
from ermakov.core.errors import InputError
from ermakov.numerics import gauss_legendre
from ermakov.problems.coefficients.base import Coefficient
from ermakov.problems.coefficients.fields import Field
from ermakov.problems.coefficients.resolution import INITIAL_PANEL_COUNT
from ermakov.problems.initial_states.base import InitialState

# Relative to the largest value; allows another CPU's rounding after pickling.
FINGERPRINT_TOLERANCE = 1e-12
MAX_VALUE_COUNT = 4096  # values per fingerprint, unless fewer than MIN_TIME_COUNT times remain
MIN_TIME_COUNT = 4  # empirical
INITIAL_POINT_COUNT = 256  # positions at which an initial state is recorded; empirical
# Positions at which a field is recorded, in standard deviations from the initial mean.
FIELD_OFFSETS = np.linspace(-3.1, 2.9, 16)


class FunctionChangedError(InputError):
    """A user's callable no longer returns the values that it returned for the problem."""


class Fingerprint:
    """Reference values of a user's callable, against which it is compared before a later use.

    Parameters
    ----------
    name : str
        The argument of the problem that holds the callable.
    evaluate : callable
        Returns the callable's values at fixed points. It is called once now.
    """

    def __init__(self, name: str, evaluate: Callable[[], Array]) -> None:
        self.name = name
        self._evaluate = evaluate
        self._expected = np.array(evaluate())

    def require_unchanged(self) -> None:
        """Raise `FunctionChangedError` unless the callable still returns the reference values."""
        message = (
            f"{self.name}: the function returns other values than when the problem was "
            "constructed, because state that it reads has changed; restore that state or "
            "construct a new problem"
        )
        try:
            values = self._evaluate()
        except Exception as error:
            raise FunctionChangedError(message) from error
        scale = np.abs(self._expected).max(where=np.isfinite(self._expected), initial=0)
        if values.shape != self._expected.shape or not np.allclose(
            values, self._expected, 0, FINGERPRINT_TOLERANCE * scale, equal_nan=True
        ):
            raise FunctionChangedError(message)


def take_fingerprints(
    coefficients: Mapping[str, Coefficient],
    field: Field | None,
    initial: InitialState,
    edges: Array,
) -> Iterator[Fingerprint]:
    """Yield fingerprints of each callable in a problem that is being constructed.

    Parameters
    ----------
    coefficients : mapping of str to Coefficient
        The coefficients, keyed by the name of the problem's argument.
    field : Field or None
        The problem's potential or drift.
    initial : InitialState
    edges : ndarray
        The edges of the problem's schedule, from 0 to T. The functions are evaluated between them.
    """
    functions: list[tuple[str, Function, int]] = [
        (name, coefficient, prod(coefficient.shape))
        for name, coefficient in coefficients.items()
        if coefficient.has_function
    ]
    if field and field.has_function:
        x = initial.moments.x + np.sqrt(initial.moments.xx) * FIELD_OFFSETS
        functions.append((field.name, partial(field, x), len(x)))
    T = edges[-1]
    for name, function, size in functions:
        if len(edges) <= INITIAL_PANEL_COUNT:
            edges = np.linspace(0, T, INITIAL_PANEL_COUNT + 1)
        t = gauss_legendre.compute_nodes(edges[:-1], edges[1:]).ravel()
        stride = ceil(len(t) / max(MAX_VALUE_COUNT // size, MIN_TIME_COUNT))
        yield Fingerprint(name, partial(function, np.append(t[::stride], T)))

    # `Samples` are callable too, but they are their own profile and call no user code.
    if callable(initial.specification) and initial.profile is not initial.specification:
        points = initial.select_points(INITIAL_POINT_COUNT)
        yield Fingerprint("initial", partial(initial.profile, points))
