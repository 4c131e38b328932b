"""The forward model: propagate each covariance to the next time, by multiple shooting.

Σ = LLᵀ evolves as L′ = AL, with A = [[0, I], [−Ω², 0]]. In the frame L, a sample covariance C
becomes log(L⁻¹CL⁻ᵀ): noise with zero mean and the same distribution at all times, however squeezed
the state is. Each time has its own L, so that a phase error cannot accumulate over many periods.

A "component" is one of the N(2N + 1) numbers of such a logarithm, packed by `pack_symmetric`. An
"entry" is one of the N(N + 1)/2 distinct entries of Ω². A "defect" is the logarithm of LLᵀ at one
time relative to its value propagated from the previous time. A "panel" is four equal time steps.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from ermakov.core.arrays import Array, iterate_chunks
from ermakov.identification import symmetric
from ermakov.identification.measurement import CovarianceMeasurement
from ermakov.identification.splines import SplineBasis

MAX_PANEL_RADIANS = 0.8  # phase advance of the fastest motion in one panel
FREQUENCY_MARGIN = 4  # factor by which a trial Ω may exceed the frequency that set the steps
BOOLE_WEIGHTS = np.array([7, 32, 12, 32, 7]) / 90  # quadrature on the five nodes of a panel
GAUSS_NODES = 0.5 + np.array([-1, 1]) / np.sqrt(12)  # Gauss-Legendre nodes within one step
TAYLOR_DEGREE = 10  # degree of the series for the matrix exponential of one step
KNOT_TOLERANCE = 1e-12  # a knot this close to a measured time does not split a panel
MAX_BLOCK_INTERVALS = 128  # limits the memory of one dense block of the Jacobian
SPLINES_PER_BLOCK = 8  # keeps the blocks narrow, and so mostly nonzero


@dataclass(frozen=True)
class ShootingPath:
    """A trial Ω² with a frame L at each time. Each frame is rotated to continue the one before."""

    coefficients: Array  # (entries, splines)
    frames: Array  # (times, 2N, 2N)
    node_frames: Array  # (nodes, 2N, 2N): L propagated from the preceding time
    defects: Array  # (times − 1, components): each LLᵀ relative to the propagated one
    offsets: Array  # (times, components): each measured covariance relative to its LLᵀ

    def compute_residuals(self, weights: Array) -> Array:
        """Return the data relative to the nearest continuous trajectory of this Ω².

        `weights` has shape (times,). The result has shape (times, components).
        """
        deviations = self.offsets + np.pad(self.defects.cumsum(axis=0), ((1, 0), (0, 0)))
        return deviations - weights @ deviations / weights.sum()

    def correct_frames(self, weights: Array) -> Array:
        """Return the frames of the trajectory nearest under `weights`, to first order."""
        shifts = self.offsets - self.compute_residuals(weights)
        log_corrections = symmetric.unpack_symmetric(shifts, self.frames.shape[1]) / 2
        return self.frames @ symmetric.apply_to_eigenvalues(np.exp, log_corrections)


class ShootingIntegrator:
    """Fixed time steps between the measured times, and quadrature on their nodes.

    Each interval between two times is split at the knots, and then into panels of four equal steps.

    Parameters
    ----------
    data
        The measurement.
    splines
        The basis of each entry of Ω².
    frequency
        The largest scaled frequency that the steps must resolve.

    Attributes
    ----------
    pair_intervals, pair_splines
        The indices of each pair of an interval and a B-spline that overlap, sorted by interval.
    """

    def __init__(self, data: CovarianceMeasurement, splines: SplineBasis, frequency: float) -> None:
        self.data = data
        self.splines = splines
        self.frequency = frequency
        t = data.scaled_times
        edges, self._panel_intervals = _create_panels(t, splines.breakpoints[1:-1], frequency)
        widths = np.diff(edges)
        node_offsets: Array = np.outer(widths, np.linspace(0, 1, 5))
        nodes = edges[:-1, None] + node_offsets
        intervals = np.arange(len(t) - 1)
        self._last_panels = np.searchsorted(self._panel_intervals, intervals, "right") - 1
        self._step_sizes = np.repeat(widths / 4, 4)
        gauss_times = nodes[:, :4].ravel() + np.outer(GAUSS_NODES, self._step_sizes)
        self._gauss_bases = [splines.evaluate_basis(times) for times in gauss_times]

        # The quadrature maps f at the nodes to ∫ B_i(t) f(t) dt over interval k, for each pair.
        B = splines.evaluate_basis(nodes.ravel()).tocoo()
        pair_keys = self._panel_intervals[B.row // 5] * splines.size + B.col
        distinct_keys, pair_indices = np.unique(pair_keys, return_inverse=True)
        self.pair_intervals, self.pair_splines = np.divmod(distinct_keys, splines.size)
        node_weights = np.outer(widths, BOOLE_WEIGHTS).ravel()
        self._quadrature = csr_array((B.data * node_weights[B.row], (pair_indices, B.row)))

    def can_resolve(self, coefficients: Array) -> bool:
        """Return whether the steps are short enough for the Ω² with these `coefficients`."""
        frequency = compute_frequency_bound(coefficients, self.data.axis_count)
        return frequency < FREQUENCY_MARGIN * self.frequency

    def propagate_frames(self, coefficients: Array, frames: Array) -> ShootingPath:
        """Propagate each frame to the next time, and compare it with the frame and the data there.

        Parameters
        ----------
        coefficients
            The spline coefficients of Ω², shape (entries, splines).
        frames
            A factor L of the trial covariance at each time, shape (times, 2N, 2N).
        """
        size = frames.shape[1]
        step_intervals = np.repeat(self._panel_intervals, 4)
        # S[p, j] propagates from the start of the interval to node j of panel p.
        S = accumulate_products(self._compute_step_matrices(coefficients), step_intervals)
        S = S.reshape(-1, 4, size, size)
        # Node 0 is the last node of the previous panel, or the identity where an interval starts.
        S = np.concatenate([np.roll(S[:, 3:], 1, axis=0), S], axis=1)
        S[np.append(0, self._last_panels[:-1] + 1), 0] = np.eye(size)

        # L is defined up to a rotation. Remove the one in the polar decomposition of each mismatch.
        mismatches = np.linalg.solve(S[self._last_panels, 4] @ frames[:-1], frames[1:])
        U, singular_values, Vt = np.linalg.svd(mismatches)
        corrections: list[Array] = [np.eye(size)[None], (U @ Vt).mT]
        rotations = accumulate_products(np.concatenate(corrections))
        defects = _compute_log_gram(rotations[:-1].mT @ U, singular_values)
        frames = frames @ rotations
        node_frames = (S @ frames[self._panel_intervals, None]).reshape(-1, size, size)
        U, singular_values, _ = np.linalg.svd(np.linalg.solve(frames, self.data.cholesky_factors))
        offsets = _compute_log_gram(U, singular_values)
        return ShootingPath(coefficients, frames, node_frames, defects, offsets)

    def compute_sensitivities(self, path: ShootingPath) -> Array:
        """Return Y = ∫ L⁻¹ δA L dt along `path`, shape (pairs, entries, 2N, 2N).

        A unit change of one coefficient multiplies the L at the end of an interval by I + Y.
        """
        N = self.data.axis_count
        L = path.node_frames
        basis = symmetric.create_symmetric_basis(N)
        integrands = -np.linalg.inv(L)[:, None, :, N:] @ basis @ L[:, None, :N]
        integrals = self._quadrature @ integrands.reshape(len(L), -1)
        return integrals.reshape(-1, *integrands.shape[1:])

    def iterate_blocks(self, values: Array) -> Iterator[tuple[slice, slice, Array]]:
        """Arrange the nonzero `values` of a Jacobian, (pairs, entries, components), in blocks.

        Yields
        ------
        intervals, splines : slice
            Consecutive intervals, and the B-splines that overlap them.
        block : Array
            Shape (intervals, components, entries, splines).
        """
        interval_count = len(self._last_panels)
        block_length = 1 + SPLINES_PER_BLOCK * interval_count // self.splines.size
        for intervals in iterate_chunks(interval_count, min(MAX_BLOCK_INTERVALS, block_length)):
            pairs = slice(*np.searchsorted(self.pair_intervals, [intervals.start, intervals.stop]))
            k = self.pair_intervals[pairs] - intervals.start
            i = self.pair_splines[pairs]
            block = np.zeros((k[-1] + 1, values.shape[2], values.shape[1], np.ptp(i) + 1))
            block[k, :, :, i - i.min()] = values[pairs].mT
            yield intervals, slice(i.min(), i.max() + 1), block

    def _compute_step_matrices(self, coefficients: Array) -> Array:
        """Return the fourth-order Magnus propagators, which are exact where Ω² is constant."""
        N = self.data.axis_count
        h = self._step_sizes[:, None, None]
        early, late = (symmetric.expand_triangle(B @ coefficients.T, N) for B in self._gauss_bases)
        commutator: Array = h**2 * (late - early)
        commutator = commutator * np.sqrt(3) / 12
        drift: Array = h * np.eye(N)
        restoring: Array = -h * (early + late) / 2
        exponent = np.block([[commutator, drift], [restoring, -commutator]])
        exponential = identity = np.eye(2 * N)
        for order in range(TAYLOR_DEGREE, 0, -1):
            exponential = identity + exponent @ exponential / order
        return exponential


def compute_frequency_bound(coefficients: Array, axis_count: int) -> float:
    """Bound the frequencies and growth rates of Ω² on `axis_count` axes from its `coefficients`."""
    eigenvalues = np.linalg.eigvalsh(symmetric.expand_triangle(coefficients.T, axis_count))
    return float(np.sqrt(np.abs(eigenvalues).max()))


def accumulate_products(matrices: Array, groups: Array | None = None) -> Array:
    """Return M_k ⋯ M_1 M_0 for each M_k in `matrices`, by recursive doubling.

    The product restarts wherever the ascending labels `groups` change.
    """
    products = matrices.copy()
    groups = np.zeros(len(matrices)) if groups is None else groups
    stride = 1
    while len(indices := stride + np.flatnonzero(groups[stride:] == groups[:-stride])):
        products[indices] = products[indices] @ products[indices - stride]
        stride *= 2
    return products


def _create_panels(t: Array, knots: Array, frequency: float) -> tuple[Array, Array]:
    """Return the edges of the panels, and the index of the interval of `t` that contains each."""
    next_times: Array = t[np.searchsorted(t, knots - KNOT_TOLERANCE)]
    distances = np.abs(knots - next_times)
    breakpoints = np.concatenate([t, knots[distances > KNOT_TOLERANCE]])
    order = np.argsort(breakpoints, kind="stable")
    intervals = np.cumsum(order < len(t))[:-1] - 1
    breakpoints = breakpoints[order]
    radians: Array = np.diff(breakpoints) * frequency
    panel_counts: Array = (radians / MAX_PANEL_RADIANS).astype(int) + 1
    edge_indices = np.append(0, panel_counts.cumsum())
    all_indices: Array = np.arange(edge_indices[-1] + 1)
    edges = np.interp(all_indices, edge_indices, breakpoints)
    return edges, np.repeat(intervals, panel_counts)


def _compute_log_gram(U: Array, singular_values: Array) -> Array:
    """Return the packed log(TTᵀ) from the left singular vectors and the singular values of T."""
    log_eigenvalues: Array = 2 * np.log(singular_values)
    return symmetric.pack_symmetric((U * log_eigenvalues[:, None]) @ U.mT)
