"""The embedding of a problem in matrix form, and its equation for the network's output.

An embedding maps each time to an affine change of coordinates, a Gaussian prefactor and a clock.
With the homogeneous coordinates e = (1, ξ),

    x = affine_map · e,    u(x, t) = exp(eᵀ · exponent · e / 2) F(ξ, clock).

The chain rule gives the equation for F from the time derivatives of the embedding, which are taken
by finite differences. Any embedding of this form can therefore be used, not only the exact frame.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ermakov.core.arrays import Array
from ermakov.frames.matrix_diffusive import MatrixDiffusiveFrame
from ermakov.frames.matrix_quantum import MatrixQuantumFrame
from ermakov.numerics.hermite_series import decompose_frame
from ermakov.problems.coefficients.schedule import Schedule
from ermakov.problems.equations import Problem, Schrodinger

# The central difference of fourth order for a first derivative.
STENCIL_OFFSETS = np.array([-2, -1, 1, 2])
STENCIL_WEIGHTS = np.array([1, -8, 8, -1]) / 12
STEPS_PER_NODE = 40  # keeps the stencil well within the time that a quadrature node represents


class EmbeddingState(NamedTuple):
    """An embedding at several times.

    Attributes
    ----------
    affine_map : ndarray, shape (times, N, N + 1)
        The matrix (q, L) that maps e = (1, ξ) to x = q + Lξ.
    exponent : ndarray, shape (times, N + 1, N + 1)
        The symmetric matrix in the prefactor exp(eᵀ · exponent · e / 2).
    clock : ndarray, shape (times, inputs)
        The inputs of the time branch.
    """

    affine_map: Array
    exponent: Array
    clock: Array

    @classmethod
    def from_coefficients(
        cls, q: Array, L: Array, a: Array, b: Array, C: Array, clock: Array
    ) -> EmbeddingState:
        """Assemble the state for x = q + Lξ and the prefactor exp(a + b·ξ + ξᵀCξ/2).

        Parameters
        ----------
        q, b : ndarray, shape (times, N)
        L, C : ndarray, shape (times, N, N)
        a : ndarray, shape (times,)
        clock : ndarray, shape (times, inputs)

        Returns
        -------
        EmbeddingState
        """
        corner = 2 * a[:, None, None]
        row = b[:, None]
        column = b[..., None]
        exponent = np.block([[corner, row], [column, C]])
        return cls(np.concatenate([q[..., None], L], axis=2), exponent, clock)

    def compute_xi(self, index: int, x: Array) -> Array:
        """Map the points `x`, of shape (points, N), to ξ at the time with this `index`."""
        affine_map = self.affine_map[index]
        return np.linalg.solve(affine_map[:, 1:], (x - affine_map[:, 0]).T).T

    def compute_prefactor(self, index: int, xi: Array) -> Array:
        """Return u/F at the points `xi`, of shape (points, N), at the time with this `index`."""
        e = to_homogeneous(xi)
        quadratic_form = np.vecdot(e, e @ self.exponent[index])
        return np.exp(quadratic_form / 2)


type PlanarEmbedding = Callable[[Array], EmbeddingState]  # its argument is t, of shape (times,)


def to_homogeneous(xi: Array) -> Array:
    """Return e = (1, ξ) for each row of `xi`."""
    return np.column_stack([np.ones(len(xi)), xi])


def create_frame_embedding(frame: MatrixQuantumFrame | MatrixDiffusiveFrame) -> PlanarEmbedding:
    """Return the embedding of a matrix `frame`, in which F depends on t only through the clock."""
    if isinstance(frame, MatrixDiffusiveFrame):
        return partial(_embed_density, frame)
    return partial(_embed_wave, frame)


def _embed_density(frame: MatrixDiffusiveFrame, t: Array) -> EmbeddingState:
    """Use the contraction E = L⁻¹·`to_lab` of the frame as the clock."""
    state = frame(t)
    q = state.center
    L = state.width
    E = np.linalg.solve(L, state.to_lab).reshape(len(t), -1)
    return EmbeddingState.from_coefficients(q, L, -_compute_log_determinant(L), 0 * q, 0 * L, E)


def _embed_wave(frame: MatrixQuantumFrame, t: Array) -> EmbeddingState:
    """Use the real and imaginary parts of the unitary matrix U as the clock."""
    state, theta = frame.evaluate_with_angle(t)
    L, U, chirp = decompose_frame(state.Z)
    q, k = np.split(state.center, 2, axis=1)
    a = 1j * (state.action - theta / 2) - _compute_log_determinant(L) / 2
    clock = np.hstack([U.real, U.imag]).reshape(len(t), -1)
    return EmbeddingState.from_coefficients(q, L, a, 1j * (k[:, None] @ L)[:, 0], 1j * chirp, clock)


def _compute_log_determinant(triangular: Array) -> Array:
    return np.log(triangular.diagonal(axis1=1, axis2=2)).sum(axis=1)


def differentiate_embedding(
    embedding: PlanarEmbedding, t: Array, durations: Array
) -> EmbeddingState:
    """Return the time derivative of `embedding` at the nodes `t` with the weights `durations`."""
    step = durations / STEPS_PER_NODE
    stencil_times = t + np.outer(STENCIL_OFFSETS, step)
    derivatives = []
    for values in embedding(stencil_times.ravel()):
        stencil_values = values.reshape(stencil_times.shape + values.shape[1:])
        difference = np.tensordot(STENCIL_WEIGHTS, stencil_values, 1)
        derivatives.append((difference.T / step).T)
    return EmbeddingState(*derivatives)


class EmbeddedEquation(NamedTuple):
    """The equation F_t = diffusion : ∇∇F + (drift · e)·∇F + (eᵀ · reaction · e) F.

    Attributes
    ----------
    diffusion : ndarray, shape (times, N, N)
    drift : ndarray, shape (times, N, N + 1)
    reaction : ndarray, shape (times, N + 1, N + 1)
    """

    diffusion: Array
    drift: Array
    reaction: Array


def transform_equation(
    problem: Problem, schedule: Schedule, t: Array, state: EmbeddingState, rate: EmbeddingState
) -> EmbeddedEquation:
    """Transform u_t = D : ∇∇u + (Γ(x − c))·∇u + (tr Γ + V/iħ) u into the equation for F.

    A density has V = 0. A wavefunction has D = iħ/2m and Γ = 0.

    Parameters
    ----------
    problem : Problem
        A problem in matrix form.
    schedule : Schedule
        Its coefficients, on an interval that contains `t`.
    t : ndarray, shape (times,)
    state, rate : EmbeddingState
        The embedding and its time derivative at `t`.

    Returns
    -------
    EmbeddedEquation
    """
    constant = np.eye(problem.dimension + 1)[0]  # constant · e = 1
    center = schedule.values["center"](t)[..., None]
    offset = state.affine_map - center * constant  # x − c
    if isinstance(problem, Schrodinger):
        omega2, _, force = schedule(t)
        force_term = constant[:, None] * (force[:, None] @ state.affine_map)
        V = problem.mass * offset.mT @ omega2 @ offset / 2 - force_term
        D = 0.5j * problem.hbar / problem.mass * np.eye(problem.dimension)
        gamma = 0 * omega2
        source = V / (1j * problem.hbar)
    else:
        D, gamma, _ = schedule(t)
        source = np.zeros(1)
    inverse_L = np.linalg.inv(state.affine_map[..., 1:])
    diffusion = inverse_L @ D @ inverse_L.mT
    gradient = state.exponent[:, 1:]  # gradient · e = ∇ log(prefactor)
    velocity = inverse_L @ (rate.affine_map + gamma @ offset)
    reaction = source - rate.exponent / 2 + gradient.mT @ (velocity + diffusion @ gradient)
    reaction[:, 0, 0] += np.trace(gamma + diffusion @ gradient[..., 1:], axis1=1, axis2=2)
    drift = velocity + 2 * diffusion @ gradient
    return EmbeddedEquation(diffusion, drift, (reaction + reaction.mT) / 2)
