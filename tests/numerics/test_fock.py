"""Operations in the Fock basis, against their action on functions and on moments."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import ortho_group, unitary_group

from ermakov.numerics import fock
from ermakov.numerics.hermite import tabulate_hermite

LEVEL_COUNT = 11  # more than one group of levels


def draw_amplitudes(N):
    """Return random real amplitudes that are dominated by the ground state."""
    shape = (LEVEL_COUNT,) * N
    amplitudes = 0.01 * np.random.default_rng(N).normal(size=shape)
    amplitudes.flat[0] = 1
    return amplitudes * (fock.compute_total_levels(shape) < LEVEL_COUNT)


def evaluate_series(amplitudes, point):
    for coordinate in point[::-1]:
        amplitudes = amplitudes @ tabulate_hermite(np.array([coordinate]), LEVEL_COUNT)[:, 0]
    return amplitudes


@pytest.mark.parametrize("N", [2, 3])
def test_orthogonal_map_rotates_coordinates(N):
    amplitudes = draw_amplitudes(N)
    matrices = ortho_group.rvs(N, size=3, random_state=0)
    batch = fock.apply_unitary(np.stack([amplitudes] * 3), matrices)
    point = np.array([0.7, -1.1, 1.6])[:N]
    assert np.isrealobj(batch)
    for rotated, W in zip(batch, matrices, strict=True):
        expected = evaluate_series(amplitudes, W.T @ point)
        assert evaluate_series(rotated, point) == pytest.approx(expected, abs=1e-13)


@pytest.mark.parametrize("N", [2, 3])
def test_unitary_maps_compose_and_preserve_level_norms(N):
    batch = draw_amplitudes(N)[None]
    U, V = unitary_group.rvs(N, size=2, random_state=0)[:, None]
    actual = fock.apply_unitary(fock.apply_unitary(batch, V), U)
    assert_allclose(actual, fock.apply_unitary(batch, U @ V), atol=1e-13)
    expected_norms = fock.compute_level_norms(batch[0])
    assert_allclose(fock.compute_level_norms(actual[0]), expected_norms, atol=1e-13)


def test_balanced_beam_splitter_shows_hong_ou_mandel_interference():
    batch = np.zeros((1, 3, 3))
    batch[0, 1, 1] = 1
    W = np.array([[[1, 1j], [1j, 1]]]) / np.sqrt(2)
    expected = 1j / np.sqrt(2) * np.array([[0, 0, 1], [0, 0, 0], [1, 0, 0]])
    assert_allclose(fock.apply_unitary(batch, W)[0], expected, atol=1e-15)


def test_diffusion_transforms_moments_as_ornstein_uhlenbeck_process():
    amplitudes = draw_amplitudes(2)
    E = np.array([[0.6, 0.3], [-0.1, 0.4]])
    mass, mean, covariance = fock.compute_density_moments(amplitudes)
    diffused = fock.apply_diffusion(amplitudes[None], E[None])[0]
    new_mass, new_mean, new_covariance = fock.compute_density_moments(diffused)
    assert new_mass == pytest.approx(mass, rel=1e-13)
    assert_allclose(new_mean, E @ mean, atol=1e-13)
    assert_allclose(new_covariance, E @ covariance @ E.T + np.eye(2) - E @ E.T, atol=1e-13)


def test_moment_integrals_match_quadrature():
    eta, spacing = np.linspace(-15, 15, 301, retstep=True)
    expected = spacing * eta ** np.arange(3)[:, None] @ tabulate_hermite(eta, LEVEL_COUNT).T
    assert_allclose(fock.compute_moment_integrals(LEVEL_COUNT), expected, atol=1e-11)


def test_coherent_state_has_displaced_vacuum_moments():
    alpha = 0.6 - 0.8j
    amplitudes = np.cumprod(np.append(1, alpha / np.sqrt(np.arange(1, 30))))
    squared_norm, mean, covariance = fock.compute_wavefunction_moments(amplitudes)
    assert squared_norm == pytest.approx(np.exp(abs(alpha) ** 2), rel=1e-13)
    assert_allclose(mean, np.sqrt(2) * np.array([alpha.real, alpha.imag]), atol=1e-13)
    assert_allclose(covariance, np.eye(2) / 2, atol=1e-13)


@pytest.mark.parametrize(("tolerance", "expected_count"), [(0, 3), (1e-3, 2), (0.5, 1), (2, 1)])
def test_truncation_returns_norm_of_removed_levels(tolerance, expected_count):
    amplitudes = np.array([[1, 0.1, 0], [0, 1e-4, 0], [0, 0, 0]])
    truncated, error = fock.truncate_levels(amplitudes, tolerance)
    assert truncated.shape == (expected_count, expected_count)
    removed = amplitudes - np.pad(truncated, (0, 3 - expected_count))
    assert error == pytest.approx(np.linalg.norm(removed) / np.linalg.norm(amplitudes))
