"""The exact solution of the reduced Schrödinger equation: φ = Σ cₙ exp(−i(n + ½)θ) hₙ(ξ).

hₙ is the Hermite function of *level* n. The amplitudes cₙ = ⟨hₙ|φ(θ = 0)⟩ are computed once, by the
trapezoidal rule. X and K bound the initial state in position and wavenumber (see `Extent`).
"""

from typing import NamedTuple

import numpy as np

from ermakov.core.arrays import Array, iterate_chunks
from ermakov.frames.quantum import FrameInitialConditions, QuantumState
from ermakov.numerics.fourier import resample_periodic
from ermakov.numerics.hermite import TAIL_WIDTH, compute_support_radius, iterate_hermite_blocks
from ermakov.numerics.hermite_series import compute_unit_phasor
from ermakov.problems.equations import Schrodinger
from ermakov.problems.initial_states.samples import Samples
from ermakov.solvers.extent import compute_extent

MAX_PHASE_SPACE_AREA = 2**14  # X·K, which is about the number of levels; limits the run time
LEVEL_MARGIN = 8  # extra levels past the corner of the box, in units of (X·K)^(1/3); empirical
WORKSPACE_SIZE = 2**14  # points whose Hermite recurrence fits in the CPU cache
ERROR_FACTOR = 9.0  # three truncations (in x, in k and in n), times a safety factor of 3


class LevelExpansion(NamedTuple):
    """The expansion of an initial wavefunction in the oscillator levels of a frame.

    Attributes
    ----------
    frame_conditions : FrameInitialConditions
    amplitudes : ndarray, shape (levels,)
        The cₙ.
    error : float
        An estimate of the relative L2 norm that the expansion omits.
    """

    frame_conditions: FrameInitialConditions
    amplitudes: Array
    error: float

    @classmethod
    def from_problem(cls, problem: Schrodinger) -> LevelExpansion:
        """Expand the initial state of `problem` in the frame that needs the fewest levels."""
        conditions, dephased, X, K, tail_fraction = compute_extent(problem, MAX_PHASE_SPACE_AREA)
        rho = conditions.rho
        length = dephased.length
        corner_level = ((X / rho) ** 2 + (K * rho) ** 2) / 2  # the oscillator's energy at (X, K)
        level_count = int(corner_level + LEVEL_MARGIN * (X * K) ** (1 / 3))
        # The quadrature is exact if it resolves the highest wavenumber of the product hₙφ.
        max_k = (compute_support_radius(level_count) - TAIL_WIDTH / 2) / rho + K
        point_count = int(length * max_k / (2 * np.pi)) + 1
        # Drop the wavenumbers above K: length·K/π samples resolve it, and 4 more are a margin.
        filtered = resample_periodic(dephased.values, int(length * K / np.pi) + 4)
        values = resample_periodic(filtered, point_count)
        fine = Samples(dephased.origin, length / point_count, values)
        offsets = fine.compute_offsets(conditions.q)
        is_inside = np.abs(offsets) <= X + 2 * problem.initial_samples.spacing
        xi = offsets[is_inside] / rho
        phi = values[is_inside]
        amplitudes = _project_on_levels(xi, phi, fine.spacing / rho, level_count, tail_fraction)
        tail_norms = np.sqrt(np.cumsum(np.abs(amplitudes[::-1]) ** 2))[::-1]
        kept_count = np.count_nonzero(tail_norms > tail_fraction * tail_norms[0])
        return cls(conditions, np.sqrt(rho) * amplitudes[:kept_count], ERROR_FACTOR * tail_fraction)

    def __call__(self, state: QuantumState, x: Array) -> Array:
        """Return ψ with shape (times, points), for the frame's `state` and the positions `x`."""
        psi = np.empty((len(state.q), len(x)), complex)
        for rows in iterate_chunks(len(state.q), WORKSPACE_SIZE // max(len(x), 1)):
            chunk_state = QuantumState(*(field[rows, None] for field in state))
            for columns in iterate_chunks(len(x), WORKSPACE_SIZE):
                psi[rows, columns] = self._evaluate_chunk(chunk_state, x[columns])
        return psi

    def _evaluate_chunk(self, state: QuantumState, x: Array) -> Array:
        """Return ψ for a `state` whose fields have shape (times, 1)."""
        level_count = len(self.amplitudes)
        xi = state.compute_xi(x)
        angle = np.remainder(state.theta, 4 * np.pi)  # the period of φ
        phi = np.zeros(xi.shape, complex)
        for levels, block, scale in iterate_hermite_blocks(xi, level_count):
            n = np.arange(levels.start, levels.stop)
            evolved = self.amplitudes[levels] * np.exp(-1j * (n + 0.5) * angle) / np.sqrt(state.rho)
            sums = block.transpose(1, 2, 0) @ evolved[..., None].view(float)  # in real arithmetic
            phi += scale * sums.view(complex)[..., 0]
        # Farther out φ is negligible, and the phase could overflow.
        max_offset = state.rho * 2 * compute_support_radius(level_count)
        phase = state.compute_phase(np.clip(x, state.q - max_offset, state.q + max_offset))
        phasor = compute_unit_phasor(phase)
        return phi * phasor


def _project_on_levels(xi: Array, phi: Array, step: float, count: int, tolerance: float) -> Array:
    """Return ⟨hₙ|φ⟩ for up to `count` levels, until they reproduce `phi` within `tolerance`."""
    real_phi = phi[:, None].view(float)  # the real and imaginary parts in two columns
    residual = real_phi.copy()
    max_residual = tolerance * np.linalg.norm(real_phi)
    amplitudes = []
    for _, block, scale in iterate_hermite_blocks(xi, count):
        scaled_phi: Array = scale[:, None] * real_phi
        block_amplitudes: Array = (step * block) @ scaled_phi
        amplitudes.append(block_amplitudes)
        block_sum: Array = block.T @ block_amplitudes
        residual -= scale[:, None] * block_sum
        if np.linalg.norm(residual) < max_residual:
            break
    return np.concatenate(amplitudes).view(complex)[:, 0]
