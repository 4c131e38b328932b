"""The batching and caching that the two matrix frames share.

A matrix frame solves its ODEs once on a whole panel (see `ermakov.frames.panels`), which gives the
panel's *flow*: the derivatives of its fundamental solutions at the Gauss-Legendre nodes, with shape
(panels, nodes, N, 2N + 1). The transfer matrix up to any fraction s of the panel is a weighted sum
of the flow over the nodes. Panels are processed in batches that fit in the CPU cache.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, override

import numpy as np

from ermakov.core.arrays import Array, iterate_chunks
from ermakov.core.errors import InputError
from ermakov.frames.base import Frame
from ermakov.frames.panels import locate_times, map_chunks
from ermakov.numerics.gauss_legendre import NODE_COUNT, compute_nodes
from ermakov.problems.equations import Problem

WORKSPACE_SIZE = 2**13  # numbers for each node of a batch, so that it fits in the CPU cache
RATE_BATCH_RATIO = 8  # multiplies the batch size in `_compute_rate`; empirical
MIN_TIME_CHUNK_SIZE = 16  # times that are evaluated together, however large N is; empirical
MAX_CACHE_SIZE = 2**24  # numbers in the cached flows (128 MiB); further flows are recomputed
MAX_STATE_SIZE = 2**28  # numbers in the states at all the edges (2 GiB)
LENGTH_TOLERANCE = 1e-12  # relative; panels whose lengths differ only by rounding share a flow

type BatchEvaluator = Callable[[Array, Array, Array], Sequence[Array]]


class _SolvedBatch(NamedTuple):
    """The `flow` of panels with the lengths `h` and the coefficients `trap` at their nodes."""

    h: Array
    trap: list[Array]
    flow: Array

    def has_inputs(self, h: Array, trap: list[Array]) -> bool:
        """Return whether `flow` also applies to the lengths `h` and the coefficients `trap`."""
        if h.shape != self.h.shape or not (abs(h / self.h - 1) < LENGTH_TOLERANCE).all():
            return False
        return all(map(np.array_equal, trap, self.trap, strict=True))


class MatrixFrame[ProblemType: Problem, State](Frame[ProblemType, State]):
    """The base class of the frames of problems in matrix form, with the parameters of `Frame`."""

    @property
    @abstractmethod
    def _state_size(self) -> int:
        """The count of numbers that the frame keeps at each edge."""

    @abstractmethod
    def _compute_batch_rate(self, t: Array) -> Array:
        """Return `_compute_rate` for one batch of panels."""

    @abstractmethod
    def _solve_panels(self, h: Array, trap: list[Array]) -> Array:
        """Return the flow of panels of lengths `h`, with the coefficients `trap` at the nodes."""

    @override
    def _initialize_attributes(self) -> None:
        self._batch_size = WORKSPACE_SIZE // self._state_size + 1
        self._last_batch: _SolvedBatch | None = None
        self._flow_cache: dict[bytes, Array] = {}
        # A finer frame is evaluated only once, so it caches nothing.
        self._max_cache_size = 0 if self._is_finer else MAX_CACHE_SIZE

    @override
    def _compute_rate(self, t: Array) -> Array:
        return map_chunks(self._compute_batch_rate, t, size=RATE_BATCH_RATIO * self._batch_size)

    def _require_state_memory(self) -> None:
        size = len(self.edges) * self._state_size
        # A finer frame has up to twice as many panels. Each number takes 8e-9 GB.
        if size > MAX_STATE_SIZE * (2 if self._is_finer else 1):
            raise InputError(
                f"t = {self.end:g} is too long for {self.problem.dimension} dimensions: the frame "
                f"needs {8e-9 * size:.1f} GB, and the limit is {8e-9 * MAX_STATE_SIZE:.1f} GB. "
                "Use a shorter time"
            )

    def _iterate_batches(self, panels: Array) -> Iterator[Array]:
        return (panels[chunk] for chunk in iterate_chunks(len(panels), self._batch_size))

    def _evaluate_in_batches(self, evaluate_batch: BatchEvaluator, t: Array) -> list[Array]:
        """Return the arrays that ``evaluate_batch(panels, rows, s)`` computes, in the order of `t`.

        In each call, `panels` are distinct, and time i is at the fraction s[i] of panels[rows[i]].
        """
        order = np.argsort(t)
        times, all_panels = locate_times(self.edges, t[order])
        results = []
        for chunk in iterate_chunks(len(times), max(self._batch_size, MIN_TIME_CHUNK_SIZE)):
            panels = all_panels[chunk]
            start = self.edges[panels]
            s = (times[chunk] - start) / (self.edges[panels + 1] - start)
            for batch in self._iterate_batches(np.unique(panels)):
                mask = (batch[0] <= panels) & (panels <= batch[-1])
                results.append(evaluate_batch(batch, batch.searchsorted(panels[mask]), s[mask]))
        inverse_order = np.argsort(order)
        return [np.concatenate(arrays)[inverse_order] for arrays in zip(*results, strict=True)]

    def _compute_flow(self, panels: Array) -> tuple[Array, list[Array]]:
        """Return the flow of `panels`, and the coefficients at their nodes.

        The last flow is reused while the coefficients and the panel lengths stay the same. If N is
        so large that a batch is one panel, the flows are also cached by panel.
        """
        start = self.edges[panels]
        end = self.edges[panels + 1]
        trap = self.schedule(compute_nodes(start, end))
        key = panels.tobytes()
        if key in self._flow_cache:
            return self._flow_cache[key], trap
        h = end - start
        batch = self._last_batch
        if batch is None or not batch.has_inputs(h, trap):
            batch = self._last_batch = _SolvedBatch(h, trap, self._solve_panels(h, trap))
        if self._batch_size == 1 and len(self._flow_cache) * batch.flow.size < self._max_cache_size:
            self._flow_cache[key] = batch.flow
        return batch.flow, trap


def sum_over_nodes(weights: Array, flow: Array) -> Array:
    """Compute the weighted sum of a matrix over the nodes of each panel.

    Parameters
    ----------
    weights : ndarray, shape (nodes,) or (panels, nodes)
    flow : ndarray, shape (panels, nodes, rows, columns)
        A first axis of length 1 is broadcast.

    Returns
    -------
    ndarray, shape (panels, rows, columns)
    """
    flat = flow.reshape(len(flow), NODE_COUNT, -1)
    return (weights[..., None, :] @ flat).reshape(-1, *flow.shape[2:])
