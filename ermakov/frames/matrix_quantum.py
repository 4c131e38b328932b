"""The frame of the Schrödinger equation in N dimensions.

With κ = ħ/m, the center q and a complex N × N matrix Q obey

    q″ = −Ω²(q − center) + force/m,    Q″ = −Ω²Q,    k = q′/κ,    P = Q′/κ.

The rest is algebra (`decompose_frame`): Q = LU gives the width L and the unitary clock U, and PQ⁻¹
gives the chirp. The global phase also needs the action along q, and Θ = arg det Q.

The columns of Re Q and Im Q, and q, all solve y″ = −Ω²y + drive. On a panel of length h, a Picard
series gives 2N + 1 solutions: N undriven ones from y = I, N undriven ones from hy′ = I, and the
driven one from rest. Their values of h²y″ are the columns of the panel's flow (see
`ermakov.frames.matrix_base`), whose single and double integrals form the transfer matrix on
(x, k, 1). The prefix products of those give, at every edge, the (2N + 1) × (2N + 1) matrix

    [[Re Q, Im Q, q], [Re P, Im P, k], [0, 0, 1]].
"""

from functools import cached_property, partial
from typing import NamedTuple, override

import numpy as np

from ermakov.core.arrays import Array
from ermakov.frames.base import StoredFrame
from ermakov.frames.matrix_base import MatrixFrame, sum_over_nodes
from ermakov.frames.panels import (
    compute_prefix_products,
    count_picard_iterations,
    require_bounded_width,
)
from ermakov.numerics import gauss_legendre
from ermakov.numerics.gauss_legendre import DOUBLE_INTEGRAL, NODE_COUNT, NODE_FRACTIONS, WEIGHTS
from ermakov.numerics.hermite_series import decompose_frame
from ermakov.problems.equations import Schrodinger

MIN_MODAL_DIMENSION = 16  # from this N on, a search for constant normal modes saves time
COMMUTATION_TOLERANCE = 4e-15  # relative; a smaller residual of an eigenvector is rounding error
_NODE_DOUBLE_INTEGRAL = DOUBLE_INTEGRAL[:, :-1].T.copy()  # acts on the nodes from the left
_END_DOUBLE_WEIGHTS = DOUBLE_INTEGRAL[:, -1]  # the weights of ∫∫ over a whole panel


class MatrixQuantumState(NamedTuple):
    """The affine map center + to_lab·η to the phase space (x, k = p/ħ), at several times.

    Here η is the point in the phase space of the Hermite series of the initial state.

    Attributes
    ----------
    center : ndarray, shape (times, 2N)
        (q, k).
    to_lab : ndarray, shape (times, 2N, 2N)
        The symplectic matrix [[Re Q, Im Q], [Re P, Im P]].
    action : ndarray, shape (times,)
        ∫(m q′²/2 − V(q, t)) dt / ħ.
    """

    center: Array
    to_lab: Array
    action: Array

    @property
    def Z(self) -> Array:
        """The complex matrix [Q; P], with shape (times, 2N, N)."""
        real, imaginary = np.split(self.to_lab, 2, axis=-1)
        return real + 1j * imaginary


class MatrixQuantumFrame(MatrixFrame[Schrodinger, MatrixQuantumState]):
    """The frame of a wavefunction in N dimensions, with the parameters of `Frame`.

    At t = 0 it is the frame of `problem.initial_series`.
    """

    @override
    def __call__(self, t: Array) -> MatrixQuantumState:
        return MatrixQuantumState(*self._evaluate_in_batches(self._evaluate_batch, t))

    def evaluate_with_angle(self, t: Array) -> tuple[MatrixQuantumState, Array]:
        """Return the state at the times `t`, and the continuous Θ = arg det Q, with Θ(0) = 0."""
        evaluate_batch = partial(self._evaluate_batch, with_angle=True)
        *fields, angle = self._evaluate_in_batches(evaluate_batch, t)
        state = MatrixQuantumState(*fields)
        # The accumulated angle only selects the branch; det U gives the accurate value on it.
        _, U, _ = decompose_frame(state.Z)
        determinant = np.linalg.det(U)
        return state, angle + np.angle(determinant * np.exp(-1j * angle))

    @override
    def get_edge_states(self, indices: slice) -> MatrixQuantumState:
        states = self._states[indices]
        return MatrixQuantumState(states[:, :-1, -1], states[:, :-1, :-1], self._action[indices])

    @override
    def export_state(self) -> dict[str, Array]:
        return {"edges": self.edges, "states": self._states, "action": self._action}

    @property
    @override
    def _state_size(self) -> int:
        return (2 * self.problem.dimension + 1) ** 2

    @property
    def _kappa(self) -> float:
        return self.problem.hbar / self.problem.mass

    @override
    def _compute_batch_rate(self, t: Array) -> Array:
        """Bound the frequencies by the square root of the maximum row sum of |Ω²|."""
        return np.sqrt(np.abs(self.schedule.values["omega2"](t)).sum(axis=-1).max(axis=-1))

    @override
    def _integrate_panels(self) -> None:
        self._require_state_memory()
        N = self.problem.dimension
        series = self.problem.initial_series
        states = self._states = np.empty((len(self.edges), 2 * N + 1, 2 * N + 1))
        states[0] = np.eye(2 * N + 1)
        states[0, :-1] = np.column_stack([series.to_lab, series.center])
        actions = [np.zeros(1)]
        with np.errstate(all="ignore"):
            for panels in self._iterate_batches(np.arange(len(self.edges) - 1)):
                flow, trap = self._compute_flow(panels)
                s = np.ones(len(panels))
                transfers = self._compute_transfer(panels, flow, s, WEIGHTS, _END_DOUBLE_WEIGHTS)
                states[panels + 1] = compute_prefix_products(transfers) @ states[panels[0]]
                actions.append(self._compute_lagrangian(panels, flow, trap) @ WEIGHTS)
            position_rows = states[:, :N, :-1]
            variances = np.vecdot(position_rows, position_rows)
        widths = np.sqrt(variances)
        require_bounded_width(self.edges, (widths / widths[0]).max(axis=1))
        self._action = np.cumsum(np.concatenate(actions))

    @override
    def _restore_edge_states(self, stored: StoredFrame) -> None:
        self._require_state_memory()
        self._states = stored["states"]
        self._action = stored["action"]

    @override
    def _solve_panels(self, h: Array, trap: list[Array]) -> Array:
        omega2, center, force = trap
        N = self.problem.dimension
        h_squared = h[:, None, None, None] ** 2
        stiffness = -h_squared * (omega2 + omega2.mT) / 2
        drive = h_squared * force[..., None] / self.problem.mass - stiffness @ center[..., None]
        modes = _find_common_modes(stiffness) if N >= MIN_MODAL_DIMENSION else None
        if modes is None:
            return _sum_picard_series(stiffness, drive)
        # The normal modes are uncoupled, so each is solved as a panel with N = 1.
        E, eigenvalues = modes
        mode_stiffness = eigenvalues.swapaxes(1, 2).reshape(-1, NODE_COUNT, 1, 1)
        mode_drive = (E.T @ drive).swapaxes(1, 2).reshape(-1, NODE_COUNT, 1, 1)
        mode_flow = _sum_picard_series(mode_stiffness, mode_drive).reshape(len(h), N, NODE_COUNT, 3)
        *undriven, driven = mode_flow.transpose(3, 0, 2, 1)
        # Transform each diagonal block back from the modes: E diag(diagonal) Eᵀ.
        scaled_modes = [E * diagonal[..., None, :] for diagonal in undriven]
        blocks = [np.tensordot(scaled, E, (-1, -1)) for scaled in scaled_modes]
        return np.concatenate([*blocks, E @ driven[..., None]], axis=-1)

    def _get_lengths(self, panels: Array) -> Array:
        return self.edges[panels + 1] - self.edges[panels]

    def _compute_transfer(
        self, panels: Array, flow: Array, s: Array, single_weights: Array, double_weights: Array
    ) -> Array:
        """Return the transfer matrices on (x, k, 1) up to the fraction `s` of each panel.

        The weights are ``compute_average_weights(s)``. A `flow` of one panel is broadcast.
        """
        N = self.problem.dimension
        s = s[:, None, None]
        # Assemble the transfer matrix minus I on (y, hy′, 1), and then rescale hy′ to k.
        transfer = np.zeros((len(panels), 2 * N + 1, 2 * N + 1))
        transfer[:, :N] = s**2 * sum_over_nodes(double_weights, flow)
        transfer[:, N:-1] = s * sum_over_nodes(single_weights, flow)
        transfer[:, :N, N:-1] += s * np.eye(N)
        velocity_scale = self._kappa * self._get_lengths(panels)[:, None, None]  # hy′/k
        transfer[:, N:-1] /= velocity_scale
        transfer[:, :, N:-1] *= velocity_scale
        return transfer + np.eye(2 * N + 1)

    def _compute_lagrangian(self, panels: Array, flow: Array, trap: list[Array]) -> Array:
        """Return h/ħ times the Lagrangian of the center, with shape (panels, nodes)."""
        omega2, center, force = trap
        h = self._get_lengths(panels)[:, None]
        q0, k0 = np.split(self._states[panels, None, :-1, -1], 2, axis=-1)
        # `dq0` and `acceleration` are derivatives with respect to the fraction of the panel.
        dq0: Array = self._kappa * h[..., None] * k0
        initial = np.concatenate([q0, dq0, np.ones_like(q0[..., :1])], axis=-1)
        acceleration: Array = (flow @ initial[..., None])[..., 0]
        velocity = (dq0 + gauss_legendre.SINGLE_INTEGRAL[:, :-1].T @ acceleration) / h[..., None]
        q = q0 + NODE_FRACTIONS[:, None] * dq0 + DOUBLE_INTEGRAL[:, :-1].T @ acceleration
        offset: Array = q - center
        quadratic_form: Array = np.vecdot(offset, (omega2 @ offset[..., None])[..., 0])
        speed_squared: Array = np.vecdot(velocity, velocity)
        lagrangian = self.problem.mass * (speed_squared - quadratic_form) / 2 + np.vecdot(force, q)
        return h * lagrangian / self.problem.hbar

    def _evaluate_batch(
        self, batch: Array, rows: Array, s: Array, with_angle: bool = False
    ) -> list[Array]:
        """Return the fields of the state, followed by the accumulated Θ if `with_angle`."""
        panels = batch[rows]
        flow, trap = self._compute_flow(batch)
        single_weights, double_weights = gauss_legendre.compute_average_weights(s)
        action = s * np.vecdot(single_weights, self._compute_lagrangian(batch, flow, trap)[rows])
        flow = flow if len(batch) == 1 else flow[rows]
        transfers = self._compute_transfer(panels, flow, s, single_weights, double_weights)
        states = transfers @ self._states[panels]
        fields = [states[:, :-1, -1], states[:, :-1, :-1], self._action[panels] + action]
        if with_angle:
            increments = self._compute_angle_increments(panels, flow, s, double_weights, states)
            fields.append(self._edge_angles[panels] + increments)
        return fields

    def _compute_angle_increments(
        self, panels: Array, flow: Array, s: Array, double_weights: Array, states: Array
    ) -> Array:
        """Return the change of Θ from the start of each panel to the `states` at its fraction `s`.

        Let B be the displacement that a unit initial velocity causes, divided by the elapsed time
        τ. Then X = Q(start)ᴴ B⁻¹ Q is a Hermitian matrix plus iκτI. The change of Θ is the sum of
        the arguments of its N eigenvalues, which lie between 0 and π however Q is squeezed.
        """
        N = self.problem.dimension
        B = np.eye(N) + s[:, None, None] * sum_over_nodes(double_weights, flow)[..., N:-1]
        Q0, Q = (M[:, :N, :N] + 1j * M[:, :N, N:-1] for M in (self._states[panels], states))
        X: Array = Q0.conj().mT @ np.linalg.solve(B, Q)
        real_parts: Array = np.linalg.eigvalsh(X + X.conj().mT) / 2
        imaginary_parts = self._kappa * (s * self._get_lengths(panels))[:, None]
        return np.arctan2(imaginary_parts, real_parts).sum(axis=1)

    @cached_property
    def _edge_angles(self) -> Array:
        increments = [np.zeros(1)]
        for panels in self._iterate_batches(np.arange(len(self.edges) - 1)):
            flow, _ = self._compute_flow(panels)
            s = np.ones(len(panels))
            states = self._states[panels + 1]
            change = self._compute_angle_increments(panels, flow, s, _END_DOUBLE_WEIGHTS, states)
            increments.append(change)
        return np.cumsum(np.concatenate(increments))


def _sum_picard_series(stiffness: Array, drive: Array) -> Array:
    """Return the flow of y″ = `stiffness`·y + `drive` on panels of length 1.

    The arguments have the shapes (panels, nodes, N, N) and (panels, nodes, N, 1).
    """
    term = np.concatenate([stiffness, NODE_FRACTIONS[:, None, None] * stiffness, drive], axis=-1)
    total = term.copy()
    for _ in range(count_picard_iterations(np.abs(stiffness).sum(axis=-1).max())):
        integral = _NODE_DOUBLE_INTEGRAL @ term.reshape(len(term), NODE_COUNT, -1)
        term = stiffness @ integral.reshape(term.shape)
        total += term
    return total


def _find_common_modes(matrices: Array) -> tuple[Array, Array] | None:
    """Diagonalize symmetric `matrices` of shape (panels, nodes, N, N) together, if they commute.

    The result is the eigenvectors in columns, and the eigenvalues with shape (panels, nodes, N).
    """
    # A generic combination of commuting matrices has their common eigenvectors.
    weights = np.sqrt(1 + np.arange(matrices[..., 0, 0].size)).reshape(matrices.shape[:2])
    _, E = np.linalg.eigh(np.tensordot(weights, matrices, 2))
    residual = matrices @ E
    eigenvalues = np.einsum("ij,...ij->...j", E, residual)
    residual -= E * eigenvalues[..., None, :]
    is_diagonal = np.abs(residual).max() <= COMMUTATION_TOLERANCE * np.abs(eigenvalues).max()
    return (E, eigenvalues) if is_diagonal else None
