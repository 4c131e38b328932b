"""The frame of the Fokker-Planck equation in N dimensions, for any Γ and a possibly singular D.

A particle that starts at x is later at Φx + b, plus Gaussian noise of covariance C, where

    Φ′ = −ΓΦ,    b′ = −Γ(b − center),    C′ = 2D − ΓC − CΓᵀ.

On each panel, Φ is the Picard series Σ Φₙ with Φ₀ = I and Φₙ₊₁ = −∫ΓΦₙ. Variation of constants then
gives b = Φ ∫Φ⁻¹Γ·center and C = Φ (∫Φ⁻¹ 2D Φ⁻ᵀ) Φᵀ. The flow of a panel (see
`ermakov.frames.matrix_base`) holds the three integrands, in N, N and 1 columns:

    flow = h [Φ′, Φ⁻¹ 2D Φ⁻ᵀ, Φ⁻¹Γ·center],    for a panel of length h.

The transitions (b, Φ, C) compose associatively, so they take the role of transfer matrices: their
prefix compositions give the state at every edge.
"""

from typing import NamedTuple, override

import numpy as np

from ermakov.core.arrays import Array
from ermakov.core.errors import InputError
from ermakov.frames.base import StoredFrame
from ermakov.frames.matrix_base import MatrixFrame, sum_over_nodes
from ermakov.frames.panels import require_bounded_width
from ermakov.numerics.gauss_legendre import SINGLE_INTEGRAL, WEIGHTS, compute_average_weights
from ermakov.problems.equations import Problem

PICARD_ITERATION_COUNT = 26  # a panel spans up to 2 e-foldings, and 2²⁶/26! is below rounding error
_NODE_INTEGRAL = SINGLE_INTEGRAL[:, :-1].T.copy()  # acts on the axis of the nodes from the left


class MatrixDiffusiveState(NamedTuple):
    """The Gaussian transition x = center + to_lab·η + noise, at several times.

    For a frame, η is the coordinate of the Hermite series of the initial state.

    Attributes
    ----------
    center : ndarray, shape (times, N)
    to_lab : ndarray, shape (times, N, N)
    noise : ndarray, shape (times, N, N)
        The covariance of the noise.
    """

    center: Array
    to_lab: Array
    noise: Array

    def apply_transition(self, later: MatrixDiffusiveState) -> MatrixDiffusiveState:
        """Return the composition of this transition and then the `later` one."""
        Phi = later.to_lab
        center = later.center + (Phi @ self.center[..., None])[..., 0]
        noise = later.noise + Phi @ self.noise @ Phi.mT
        return MatrixDiffusiveState(center, Phi @ self.to_lab, noise)

    def get_rows(self, rows: Array | slice) -> MatrixDiffusiveState:
        """Return the state at the times with the indices `rows`."""
        return MatrixDiffusiveState(*(field[rows] for field in self))

    def set_rows(self, rows: Array | slice, source: MatrixDiffusiveState) -> None:
        """Overwrite the state at the times with the indices `rows` with `source`."""
        for field, values in zip(self, source, strict=True):
            field[rows] = values

    @property
    def width(self) -> Array:
        """The lower triangular L for which LLᵀ is the covariance of x if η is standard normal."""
        try:
            return np.linalg.cholesky(self.to_lab @ self.to_lab.mT + self.noise)
        except np.linalg.LinAlgError:
            raise InputError(
                "the density has become too narrow along an oblique axis for double precision: "
                "its covariance is numerically singular. Use an earlier t or a larger D"
            ) from None


class MatrixDiffusiveFrame(MatrixFrame[Problem, MatrixDiffusiveState]):
    """The frame of a density in N dimensions, with the parameters of `Frame`.

    At t = 0 it is the frame of `problem.initial_series`.
    """

    @override
    def __call__(self, t: Array) -> MatrixDiffusiveState:
        return MatrixDiffusiveState(*self._evaluate_in_batches(self._evaluate_batch, t))

    @override
    def get_edge_states(self, indices: slice) -> MatrixDiffusiveState:
        return self._states.get_rows(indices)

    @override
    def export_state(self) -> dict[str, Array]:
        center, to_lab, noise = self._states
        return {"edges": self.edges, "center": center, "to_lab": to_lab, "noise": noise}

    @property
    @override
    def _state_size(self) -> int:
        return self.problem.dimension * (2 * self.problem.dimension + 1)

    @override
    def _compute_batch_rate(self, t: Array) -> Array:
        """Return the spectral radius of |Γ|, which does not depend on the units of the axes."""
        max_entries = np.abs(self.schedule.values["gamma"](t)).max(axis=1)
        return np.abs(np.linalg.eigvals(max_entries)).max(axis=1, keepdims=True)

    @override
    def _integrate_panels(self) -> None:
        self._require_state_memory()
        N = self.problem.dimension
        count = len(self.edges)
        states = MatrixDiffusiveState(np.zeros((count, N)), *np.zeros((2, count, N, N)))
        states.center[0] = self.problem.initial_series.q
        states.to_lab[0] = self.problem.initial_series.L
        with np.errstate(all="ignore"):
            for panels in self._iterate_batches(np.arange(count - 1)):
                flow, _ = self._compute_flow(panels)
                steps = _compose_prefixes(self._compute_transitions(WEIGHTS, flow))
                states.set_rows(panels + 1, states.get_rows(panels[:1]).apply_transition(steps))
            variances = np.vecdot(states.to_lab, states.to_lab) + states.noise.diagonal(0, 1, 2)
        ratios = variances / variances[0]
        require_bounded_width(self.edges, np.sqrt(ratios.max(axis=1)))
        require_bounded_width(self.edges, np.sqrt(ratios.min(axis=1)))
        self._states = states

    @override
    def _restore_edge_states(self, stored: StoredFrame) -> None:
        self._require_state_memory()
        self._states = MatrixDiffusiveState(stored["center"], stored["to_lab"], stored["noise"])

    @override
    def _solve_panels(self, h: Array, trap: list[Array]) -> Array:
        D, gamma, center = trap
        N = self.problem.dimension
        h = h[:, None, None, None]
        generator = -h * gamma
        term = Phi = np.broadcast_to(np.eye(N), gamma.shape)
        for _ in range(PICARD_ITERATION_COUNT):
            integrand = (generator @ term).reshape(len(h), -1, N * N)
            term = (_NODE_INTEGRAL @ integrand).reshape(gamma.shape)
            Phi = Phi + term
        inverse = np.linalg.inv(Phi)
        noise_source = inverse @ (h * (D + D.mT)) @ inverse.mT
        center_source = -inverse @ (generator @ center[..., None])
        return np.concatenate([generator @ Phi, noise_source, center_source], axis=-1)

    def _compute_transitions(self, weights: Array, flow: Array) -> MatrixDiffusiveState:
        """Return (b, Φ, C) from each panel's start to the end of the quadrature with `weights`."""
        N = self.problem.dimension
        integrals = sum_over_nodes(weights, flow)
        Phi = np.eye(N) + integrals[..., :N]
        offset = (Phi @ integrals[..., -1:])[..., 0]
        return MatrixDiffusiveState(offset, Phi, Phi @ integrals[..., N:-1] @ Phi.mT)

    def _evaluate_batch(self, panels: Array, rows: Array, s: Array) -> MatrixDiffusiveState:
        flow, _ = self._compute_flow(panels)
        weights = s[:, None] * compute_average_weights(s)[0]
        transitions = self._compute_transitions(weights, flow if len(panels) == 1 else flow[rows])
        return self._states.get_rows(panels[rows]).apply_transition(transitions)


def _compose_prefixes(steps: MatrixDiffusiveState) -> MatrixDiffusiveState:
    """Compose each of `steps` with all earlier ones in place, like `compute_prefix_products`."""
    offset = 1
    while offset < len(steps.center):
        rows = slice(offset, None)
        steps.set_rows(rows, steps.get_rows(slice(-offset)).apply_transition(steps.get_rows(rows)))
        offset *= 2
    return steps
