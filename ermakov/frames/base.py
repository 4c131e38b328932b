"""The interface of a frame, for scalar problems and for problems in matrix form.

A *panel* is an interval of time on which the coefficients are smooth, and the *edges* are the
endpoints of the panels. A *schedule* holds the problem's coefficients as functions of time.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Self

from ermakov.core.arrays import Array
from ermakov.frames.panels import refine_panels
from ermakov.problems.equations import Problem

type StoredFrame = Mapping[str, Array]  # the result of `Frame.export_state`


class Frame[ProblemType: Problem, State](ABC):
    """A time-dependent change of variables that removes the harmonic coefficients of a problem.

    The constructor integrates the frame's ODEs and keeps the result at the edges of its panels, as
    `ermakov.frames.panels` describes. Calling the frame returns its `State`, a named tuple of
    arrays whose leading axes are those of the times.

    Parameters
    ----------
    problem : Problem
    end : float
        The last time to cover. The frame always covers [0, problem.T].
    finer : bool
        Whether to use shorter panels and new samples of the user's functions. The difference from
        the default frame estimates its error.
    stored : mapping of str to ndarray, optional
        The result of `export_state`, which replaces the integration.

    Attributes
    ----------
    problem : Problem
    schedule : Schedule
        The coefficients on [0, end].
    end : float
    edges : ndarray, shape (panels + 1,)
        Ascending times from 0 to `end`, between which the frame is smooth.

    Raises
    ------
    InputError
        If the interval needs too many panels, or the width changes by more than a factor of 1e60.
    """

    def __init__(
        self,
        problem: ProblemType,
        end: float,
        finer: bool = False,
        stored: StoredFrame | None = None,
    ) -> None:
        self.problem = problem
        self.schedule = problem.extend_schedule(end)
        if finer:
            self.schedule = self.schedule.resample_functions()
        self.end = self.schedule.end
        self._is_finer = finer
        self._initialize_attributes()
        if stored:
            self.edges = stored["edges"]
            self._restore_edge_states(stored)
        else:
            self.edges = refine_panels(self.schedule.edges, self._compute_rate, finer)
            self._integrate_panels()

    def rebuild_until(self, end: float, finer: bool = False) -> Self:
        """Integrate a new frame up to `end` from the same initial conditions, `finer` if asked."""
        return type(self)(self.problem, end, finer)

    @abstractmethod
    def __call__(self, t: Array) -> State:
        """Evaluate the frame.

        Parameters
        ----------
        t : ndarray
            Times in [0, end], in any order. A scalar frame accepts any shape, and a matrix frame
            the shape (times,).

        Returns
        -------
        State

        Raises
        ------
        InputError
            If a time is outside [0, end].
        """

    @abstractmethod
    def get_edge_states(self, indices: slice) -> State:
        """Return the state at ``edges[indices]``, which requires no integration."""

    @abstractmethod
    def export_state(self) -> dict[str, Array]:
        """Return the edges and the frame at each of them, under their stored keys."""

    @abstractmethod
    def _initialize_attributes(self) -> None:
        """Set the attributes that do not depend on the panels."""

    @abstractmethod
    def _compute_rate(self, t: Array) -> Array:
        """Bound the radians or e-foldings per unit time, for `t` of shape (panels, nodes)."""

    @abstractmethod
    def _integrate_panels(self) -> None:
        """Compute and keep the frame at every edge."""

    @abstractmethod
    def _restore_edge_states(self, stored: StoredFrame) -> None:
        """Keep the frame at every edge from `stored`, in place of `_integrate_panels`."""
