"""Operations on the amplitudes of a series in the Fock basis, hₖ(η) = Πⱼ h_kⱼ(ηⱼ).

The amplitudes cₖ of a series in N dimensions form a tensor with N axes of one length, `count`. They
must be zero where the total level Σⱼ kⱼ is `count` or more. Neither a unitary map of the modes nor
diffusion raises the total level, so both are applied without truncation error.

hₙ is the Hermite function of *level* n, and each axis is one oscillator *mode*. A parameter named
`amplitudes` is one tensor. One named `batch` has an additional first axis, which indexes time.
"""

from functools import cache, reduce
from itertools import combinations
from math import prod

import numpy as np

from ermakov.core.arrays import Array

LEVELS_PER_GROUP = 8  # total levels whose matrices are padded to one size and multiplied together


def compute_total_levels(shape: tuple[int, ...]) -> Array:
    """Return the sum of the indices of each entry in an array of the given `shape`."""
    return reduce(np.add.outer, map(np.arange, shape), np.array(0))


def compute_level_norms(amplitudes: Array) -> Array:
    """Return the L2 norm of the `amplitudes` at each total level, from level 0 upward."""
    levels = compute_total_levels(amplitudes.shape).ravel()
    return np.sqrt(np.bincount(levels, np.abs(amplitudes.ravel()) ** 2))


def truncate_levels(amplitudes: Array, tolerance: float) -> tuple[Array, float]:
    """Remove the highest total levels of a series. Level 0 always remains.

    Parameters
    ----------
    amplitudes : ndarray, shape (count,) * N
    tolerance : float
        The largest relative L2 norm that the removed levels may have.

    Returns
    -------
    truncated : ndarray, shape (new_count,) * N
    error : float
        The relative L2 norm of the removed levels.
    """
    if amplitudes.ndim == 0:
        return amplitudes, 0.0
    level_norms = compute_level_norms(amplitudes)
    tail_norms = np.sqrt(np.cumsum(level_norms[::-1] ** 2))[::-1]
    errors = np.append(tail_norms / tail_norms[0], 0)  # indexed by the number of levels retained
    count = int(np.clip(np.count_nonzero(errors > tolerance), 1, len(amplitudes)))
    truncated = amplitudes[(slice(count),) * amplitudes.ndim]
    return truncated * (compute_total_levels(truncated.shape) < count), float(errors[count])


def apply_along_axis(axis: int, matrices: Array, batch: Array) -> Array:
    """Apply a real matrix to one axis of the tensor at each time.

    Parameters
    ----------
    axis : int
        The axis of the tensor, not counting the time axis.
    matrices : ndarray, shape (times, m, n)
    batch : ndarray, shape (times, ..., n, ...)
        Real or complex, in double precision. Its time axis broadcasts with that of `matrices`.

    Returns
    -------
    ndarray, shape (times, ..., m, ...)
    """
    leading_shape = batch.shape[1 : axis + 1]
    trailing_shape = batch.shape[axis + 2 :]
    if trailing_shape:
        stack = batch.reshape(len(batch), -1, batch.shape[axis + 1], prod(trailing_shape))
        result = (matrices[:, None] @ np.ascontiguousarray(stack).view(float)).view(batch.dtype)
    else:
        result = batch.reshape(len(batch), -1, batch.shape[-1]) @ matrices.mT
    return result.reshape(len(result), *leading_shape, matrices.shape[1], *trailing_shape)


def apply_unitary(batch: Array, W: Array) -> Array:
    """Transform the modes of a series by a†ⱼ → Σₗ W[l, j] a†ₗ.

    Givens rotations reduce W to a diagonal matrix. That writes it as a product of phase shifts and
    of beam splitters exp(iθσₓ), each of which mixes two axes.

    Parameters
    ----------
    batch : ndarray, shape (times,) + (count,) * N
    W : ndarray, shape (times, N, N)
        A unitary matrix at each time. A real one takes the series φ(η) to φ(Wᵀη).

    Returns
    -------
    ndarray, shape (times,) + (count,) * N
        Real if both arguments are real.
    """
    is_real = np.isrealobj(batch) and np.isrealobj(W)
    W = W + 0j  # a complex copy, which is reduced in place
    rotations = []
    for j, i in combinations(range(W.shape[1]), 2):
        theta = np.arctan2(abs(W[:, i, j]), abs(W[:, j, j]))
        phi = np.angle(W[:, i, j]) - np.angle(W[:, j, j]) - np.pi / 2
        diagonal = np.cos(theta)[:, None]
        off_diagonal = -1j * np.sin(theta)[:, None]
        upper_row = W[:, j].copy()
        lower_row = W[:, i] * np.exp(-1j * phi)[:, None]
        W[:, j] = diagonal * upper_row + off_diagonal * lower_row
        W[:, i] = off_diagonal * upper_row + diagonal * lower_row
        rotations.append((j, i, theta, phi))
    for axis in range(W.shape[1]):
        batch = _apply_phase_shift(batch, axis, np.angle(W[:, axis, axis]))
    for j, i, theta, phi in reversed(rotations):
        batch = _apply_phase_shift(_apply_beam_splitter(batch, j, i, theta), i, phi)
    return batch.real if is_real else batch


def _apply_phase_shift(batch: Array, axis: int, angle: Array) -> Array:
    """Apply exp(i·angle·a†a) to the mode `axis`."""
    phases = np.exp(1j * np.outer(angle, np.arange(batch.shape[1])))
    return batch * np.expand_dims(phases, [n for n in range(1, batch.ndim) if n != axis + 1])


def _apply_beam_splitter(batch: Array, j: int, i: int, theta: Array) -> Array:
    """Apply exp(iθG), with G = a†ⱼaᵢ + a†ᵢaⱼ, in the eigenbasis of G.

    G conserves the number m of quanta in the two modes. On the m + 1 states |k, m − k⟩ its
    eigenvalues are −m, 2 − m, …, m.
    """
    time_count, count = batch.shape[:2]
    by_levels = np.moveaxis(batch, (j + 1, i + 1), (0, 1))
    # There is a row for each pair of levels, and a last one that the padding reads and writes.
    rows = np.zeros((count**2 + 1, time_count, by_levels[0, 0, 0].size), complex)
    rows[:-1] = by_levels.reshape(count**2, time_count, -1)
    offset = count + LEVELS_PER_GROUP
    phases = np.exp(1j * np.outer(np.arange(-offset, 2 * offset), theta))  # by eigenvalue + offset
    for first_level in range(0, count, LEVELS_PER_GROUP):
        V = _compute_splitter_eigenvectors(first_level)[: count - first_level]
        m = first_level + np.arange(len(V))[:, None]
        k = np.arange(V.shape[1])
        indices = np.where(k <= m, k * count + m - k, -1)  # the row of |k, m − k⟩, or the padding
        flat_shape = (*indices.shape, -1)
        full_shape = (*indices.shape, time_count, -1)
        components = (V.mT @ rows[indices].reshape(flat_shape).view(float)).view(complex)
        components = components.reshape(full_shape) * phases[2 * k - m + offset, :, None]
        mixed = (V @ components.reshape(flat_shape).view(float)).view(complex)
        rows[indices] = mixed.reshape(full_shape)
    return np.moveaxis(rows[:-1].reshape(by_levels.shape), (0, 1), (j + 1, i + 1))


@cache
def _compute_splitter_eigenvectors(first_level: int) -> Array:
    """Return the eigenvectors of G for each m in one group of levels, padded with zeros."""
    size = first_level + LEVELS_PER_GROUP
    V = np.zeros((LEVELS_PER_GROUP, size, size))
    for m, block in enumerate(V, start=first_level):
        k = np.arange(1, m + 1)
        lower_triangle = np.diag(np.sqrt(k * (m + 1 - k)), -1)
        block[: m + 1, : m + 1] = np.linalg.eigh(lower_triangle).eigenvectors
    return V


def apply_diffusion(batch: Array, E: Array) -> Array:
    """Map the density of η to that of Eη + z, where z is Gaussian with covariance I − EEᵀ.

    This Ornstein-Uhlenbeck transition leaves the Gaussian h₀ invariant. The singular value
    decomposition of E splits it into two rotations and a contraction e along each axis, which adds
    √((k + 2j)!/k!)/j! · eᵏ((1 − e²)/2)ʲ times the amplitude of level k + 2j to level k.

    Parameters
    ----------
    batch : ndarray, shape (times,) + (count,) * N
        The real amplitudes of the density.
    E : ndarray, shape (times, N, N)
        Real matrices. Singular values above 1 are taken as 1.

    Returns
    -------
    ndarray, shape (times,) + (count,) * N
    """
    left_rotation, singular_values, right_rotation = np.linalg.svd(E)
    batch = apply_unitary(batch, right_rotation)
    count = batch.shape[1]
    levels = np.arange(count)
    half_levels = np.arange((count + 1) // 2)
    log_factorial = np.append(0, np.cumsum(np.log(levels[1:])))
    k, j = np.nonzero(levels[:, None] + 2 * half_levels < count)
    factors = np.exp((log_factorial[k + 2 * j] - log_factorial[k]) / 2 - log_factorial[j])
    for axis, e in enumerate(np.minimum(singular_values, 1).T[..., None]):
        noise_powers = ((1 - e**2) / 2) ** half_levels
        matrices = np.zeros((len(E), count, count))
        matrices[:, k, k + 2 * j] = factors * (e**levels)[:, k] * noise_powers[:, j]
        batch = apply_along_axis(axis, matrices, batch)
    return apply_unitary(batch, left_rotation)


def compute_moment_integrals(count: int) -> Array:
    """Return ∫ηᵖ hₖ dη for p = 0, 1, 2 and k < `count`, with shape (3, count)."""
    size = count + 2  # η² couples levels that are two apart
    k = np.arange(2, size, 2)
    ratios = np.sqrt(np.append(1, (k - 1) / k))
    # ∫hₖ dη is zero for odd k, and √((k − 1)/k) times ∫hₖ₋₂ dη for even k.
    zeroth = np.zeros(size)
    zeroth[::2] = np.sqrt(2) * np.pi**0.25 * np.cumprod(ratios)
    lowering = _build_lowering_matrix(size)
    eta = lowering + lowering.T
    return np.array([zeroth, eta @ zeroth, eta @ eta @ zeroth])[:, :count]


def _build_lowering_matrix(count: int) -> Array:
    """Return the matrix of a/√2. Its sum with its transpose is the matrix of η."""
    return np.diag(np.sqrt(np.arange(1, count) / 2), 1)


def compute_density_moments(amplitudes: Array) -> tuple[float, Array, Array]:
    """Compute the moments of the density Σ cₖ hₖ(η).

    Parameters
    ----------
    amplitudes : ndarray, shape (count,) * N
        The real cₖ.

    Returns
    -------
    mass : float
        The integral of the density. The other moments are divided by it.
    mean : ndarray, shape (N,)
    covariance : ndarray, shape (N, N)
    """
    integrals = compute_moment_integrals(len(amplitudes))[None]
    raw_moments = amplitudes[None]
    for axis in range(amplitudes.ndim):
        raw_moments = apply_along_axis(axis, integrals, raw_moments)
    # raw_moments[0, p₁, …, p_N] is now the integral of the density times Πⱼ ηⱼ^pⱼ.
    first_powers = np.eye(amplitudes.ndim, dtype=int)
    second_powers = first_powers[:, None] + first_powers[..., None]
    mass = raw_moments.flat[0]
    mean = raw_moments[0, *first_powers] / mass
    return mass, mean, raw_moments[0, *second_powers] / mass - np.outer(mean, mean)


def compute_wavefunction_moments(amplitudes: Array) -> tuple[float, Array, Array]:
    """Compute the moments of η and of the wavenumber −i∂/∂η in the wavefunction Σ cₖ hₖ(η).

    Parameters
    ----------
    amplitudes : ndarray, shape (count,) * N

    Returns
    -------
    squared_norm : float
        Σ |cₖ|². The other moments are divided by it.
    mean : ndarray, shape (2N,)
        The N positions, followed by the N wavenumbers.
    covariance : ndarray, shape (2N, 2N)
        Symmetrized, in the same order.
    """
    N = amplitudes.ndim
    state = np.pad(amplitudes, (0, 1))[None]  # each operator raises the level by at most 1
    squared_norm = np.vdot(state, state).real
    a = _build_lowering_matrix(state.shape[1])[None]
    positions = [apply_along_axis(axis, a + a.mT, state) for axis in range(N)]
    wavenumbers = [-1j * apply_along_axis(axis, a - a.mT, state) for axis in range(N)]
    vectors = np.reshape([state, *positions, *wavenumbers], (2 * N + 1, -1)).view(float)
    inner_products = vectors @ vectors.T / squared_norm
    mean = inner_products[0, 1:]
    return squared_norm, mean, inner_products[1:, 1:] - np.outer(mean, mean)
