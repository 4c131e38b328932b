"""The interface that every function of time in a problem implements.

A *panel* is a subinterval on which a function is accurately a polynomial, and its ends are *edges*;
see `resolution`.
"""

from abc import ABC, abstractmethod
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np

from ermakov.core.arrays import Array
from ermakov.problems.coefficients.capture import Copier

type Shape = tuple[int, ...]


class ResolvedCoefficient(NamedTuple):
    """A coefficient on an interval, with the panels that resolve it.

    Attributes
    ----------
    coefficient : Coefficient
        An equivalent coefficient that calls no user's function on the interval.
    edges : ndarray, shape (panels + 1,)
        The times between which the coefficient is smooth and slowly varying, including both ends.
    """

    coefficient: Coefficient
    edges: Array


class Coefficient(ABC):
    """A real scalar, vector or matrix that depends on time.

    Attributes
    ----------
    shape : tuple of int
        The shape of its value at one time.
    has_function : bool
        Whether evaluating it may call a user's callable.
    nesting_depth : int
        The number of levels of `Piecewise` that it consists of.
    """

    shape: Shape = ()
    has_function = False
    nesting_depth = 0

    @abstractmethod
    def __call__(self, t: float | Array) -> Array:
        """Return finite real values with shape ``np.shape(t) + self.shape``."""

    @abstractmethod
    def resolve_interval(self, start: float, end: float, horizon: float) -> ResolvedCoefficient:
        """Find the jumps and pulses in an interval, and replace each callable by a polynomial fit.

        Parameters
        ----------
        start, end : float
            The interval.
        horizon : float
            The length of the whole time range that the interval is part of. It sets the spacing
            of the scan for pulses.

        Returns
        -------
        ResolvedCoefficient

        Raises
        ------
        InputError
            If the coefficient is undefined, not finite or not real there, or varies too fast.
        """

    def evaluate_before_start(self) -> Any:
        """Return the value just before t = 0, which differs only at a break of a `Piecewise`.

        It is a float if `shape` is empty and otherwise an array, so the caller knows its type.
        """
        return self(0.0) if self.shape else float(self(0.0))

    def capture_inputs(self, copier: Copier) -> Coefficient:
        """Return a copy, made with `copier`, that no change to a user's object affects."""
        return self

    def resample_functions(self) -> Coefficient:
        """Return the same coefficient with each function interpolated through other nodes.

        The difference between the two measures the sampling error without calling a function.
        """
        return self

    def _copy_with(self, **attributes: object) -> Self:
        """Return a shallow copy with `attributes` replaced, which are not validated."""
        duplicate = copy(self)
        vars(duplicate).update(attributes)
        return duplicate


def restrict_edges(edges: Array, start: float, end: float) -> Array:
    """Return `start`, those of `edges` that lie strictly between it and `end`, and `end`."""
    return np.concatenate([[start], edges[(start < edges) & (edges < end)], [end]])
