"""The ablation in two dimensions: one network and one training method, under three embeddings.

The embeddings use the lab coordinates, a frame for each axis, or the full matrix frame. [0, T] is
divided into *time slabs*, consecutive intervals that each have their own time branch and mixing
matrix, and share the space branch (see `solvers.neural.two_branch_network`).
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from ermakov.core.arrays import Array
from ermakov.frames.matrix_quantum import MatrixQuantumFrame
from ermakov.nn.mlp import Layer
from ermakov.problems.equations import Schrodinger
from ermakov.problems.initial_states.named import Eigenstate, Gaussian
from ermakov.solutions.file_format import StoredState
from ermakov.solvers.neural.planar import DEFAULT_TOLERANCE
from ermakov.solvers.neural.planar_embedding import (
    EmbeddingState,
    PlanarEmbedding,
    create_frame_embedding,
)
from ermakov.solvers.neural.planar_slabs import PlanarSlabModel, PlanarSlabNetwork
from ermakov.solvers.neural.training import TimeSlab
from ermakov.solvers.neural.two_branch_network import NetworkBranch, create_space_branch
from ermakov.solvers.solve import solve

SCORING_AXIS = np.linspace(-9, 9, 73)  # the positions on each axis at which errors are measured
SCORING_TIME_COUNT = 32


def _create_lab_embedding(problem: Schrodinger) -> PlanarEmbedding:
    """Use x and t, with x scaled to the ground state of the mean trap, which the envelope fits."""
    trap = problem.schedule(np.linspace(0, problem.T, 201))
    omega2, center, force = (coefficient.mean(axis=0) for coefficient in trap)
    ground_state = Eigenstate(0, omega2=omega2, center=center, force=force)
    series = Schrodinger(omega2=omega2, initial=ground_state, **problem.constants).initial_series

    def evaluate_embedding(t: Array) -> EmbeddingState:
        q = np.tile(series.q, (len(t), 1))
        L = np.tile(series.L, (len(t), 1, 1))
        return EmbeddingState.from_coefficients(q, L, 0j * t, 0j * q, 0j * L, t[:, None])

    return evaluate_embedding


def _create_per_axis_embedding(problem: Schrodinger) -> PlanarEmbedding:
    """Use the frame of the trap and the initial state without their couplings."""
    identity = np.eye(problem.dimension)
    trap = problem.schedule.values
    _, mean, covariance = problem.initial.moments
    units = np.repeat([1, problem.hbar / problem.mass], problem.dimension)
    # The tiled identity removes the covariances between different axes.
    same_axis_factors = np.tile(identity, (2, 2)) * np.outer(units, units)
    uncoupled_problem = Schrodinger(
        omega2=lambda t: trap["omega2"](t) * identity,
        center=trap["center"],
        force=trap["force"],
        initial=Gaussian(units * mean, same_axis_factors * covariance),
        **problem.constants,
    )
    frame_embedding = _create_full_embedding(uncoupled_problem)

    def evaluate_embedding(t: Array) -> EmbeddingState:
        # The coupling still depends on t, so t becomes another clock input.
        state = frame_embedding(t)
        return state._replace(clock=np.column_stack([state.clock, t]))

    return evaluate_embedding


def _create_full_embedding(problem: Schrodinger) -> PlanarEmbedding:
    return create_frame_embedding(MatrixQuantumFrame(problem, problem.T))


PLANAR_VARIANTS = {
    "pinn": _create_lab_embedding,
    "per-axis": _create_per_axis_embedding,
    "full-frame": _create_full_embedding,
}


def train_network(problem: Schrodinger, variant: str, levels: int, seed: int) -> PlanarSlabNetwork:
    """Train a two-branch network of fixed size on [0, T].

    Parameters
    ----------
    problem : Schrodinger
        A problem in matrix form.
    variant : str
        A key of `PLANAR_VARIANTS`, which selects the embedding.
    levels : int
        The number of oscillator levels for which the space branch is created.
    seed : int
        The seed of the space branch.

    Returns
    -------
    PlanarSlabNetwork
    """
    space_branch = create_space_branch(problem.dimension, levels, np.random.default_rng(seed))
    network = PlanarSlabNetwork(problem, PLANAR_VARIANTS[variant](problem), levels, space_branch)
    network.train_slabs(problem.schedule, DEFAULT_TOLERANCE, step=problem.T / levels)
    return network


def collect_weights(network: PlanarSlabNetwork) -> dict[str, Array]:
    """Return the parameters of `network` as real arrays, numbered in order."""
    models = [slab.model for slab in network.slabs]
    branches = [network.space_branch, *(model.time_branch for model in models)]
    arrays = [array for branch in branches for layer in branch for array in layer]
    arrays += [model.mixing for model in models]
    return {str(i): np.ascontiguousarray(array).view(float) for i, array in enumerate(arrays)}


def export_network(network: PlanarSlabNetwork) -> StoredState:
    """Return the branches and the time slabs of `network` under their stored keys."""
    slabs = [
        [start, end, model.time_branch, model.mixing, model.error]
        for start, end, model in network.slabs
    ]
    return {"levels": network.level_count, "space": network.space_branch, "slabs": slabs}


def restore_network(problem: Schrodinger, variant: str, state: StoredState) -> PlanarSlabNetwork:
    """Rebuild the network of `variant` for `problem` from `state`, a result of `export_network`."""
    slabs = [
        TimeSlab(start, end, PlanarSlabModel(_restore_branch(layers), mixing, error))
        for start, end, layers, mixing, error in state["slabs"]
    ]
    space_branch = _restore_branch(state["space"])
    embedding = PLANAR_VARIANTS[variant](problem)
    return PlanarSlabNetwork(problem, embedding, state["levels"], space_branch, slabs)


def _restore_branch(layers: list[list[Array]]) -> NetworkBranch:
    return NetworkBranch(*(Layer(weight, bias) for weight, bias in layers))


def compute_max_planar_error(problem: Schrodinger, psi: Callable[[Array, Array], Array]) -> float:
    """Return the largest relative L2 error of `psi` on [0, T], from `problem`'s grid solution."""
    x, t, reference = _compute_reference(problem)
    distances = np.linalg.norm(psi(x, t) - reference, axis=1)
    return float((distances / np.linalg.norm(reference, axis=1)).max())


@cache
def _compute_reference(problem: Schrodinger) -> tuple[Array, Array, Array]:
    x = np.stack(np.meshgrid(SCORING_AXIS, SCORING_AXIS), axis=-1).reshape(-1, 2)
    t = np.linspace(0, problem.T, SCORING_TIME_COUNT)
    return x, t, solve(problem, "grid")(x, t)
