"""The evidence scan and the square-root least squares, against dense Gaussian formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ermakov.numerics.bayesian_regression import (
    EvidenceScan,
    MarginalSystem,
    compute_mixture_covariance,
    select_best_scan,
)
from ermakov.numerics.least_squares import LinearSystem, compress_factor, compute_matrix_root

AMPLITUDES = np.array([0.01, 1, 30])
SIZE = 8


def draw_problem(row_count=12, kernel_rank=5):
    rng = np.random.default_rng(0)
    system = LinearSystem(rng.normal(size=(row_count, SIZE)), rng.normal(size=row_count))
    return system, rng.normal(size=(SIZE, 2)), rng.normal(size=(SIZE, kernel_rank))


def compute_dense_posterior(system, fixed_factor, kernel_factor):
    """Return the log evidence, the mean and the covariance."""
    R, y = system
    prior = fixed_factor @ fixed_factor.T + kernel_factor @ kernel_factor.T
    S = R @ prior @ R.T + np.eye(len(y))
    gain = prior @ R.T @ np.linalg.inv(S)
    log_evidence = -(y @ np.linalg.solve(S, y) + np.linalg.slogdet(S)[1]) / 2
    return log_evidence, gain @ y, prior - gain @ R @ prior


@pytest.mark.parametrize("row_count", [3, 12])
@pytest.mark.parametrize("kernel_rank", [1, SIZE])
def test_scan_matches_dense_posterior(row_count, kernel_rank):
    system, fixed_factor, kernel = draw_problem(row_count, kernel_rank)
    scan = EvidenceScan(MarginalSystem(system, fixed_factor), kernel, AMPLITUDES, log_prior=-2)
    for index, amplitude in enumerate(AMPLITUDES):
        expected = compute_dense_posterior(system, fixed_factor, amplitude * kernel)
        log_evidence, mean, covariance = expected
        assert scan.log_evidence[index] == pytest.approx(log_evidence - 2)
        assert_allclose(scan.means[index], mean, atol=1e-8)
        actual = (scan.directions * scan.variances[index]) @ scan.directions.T
        assert_allclose(actual, covariance, atol=1e-7)


def test_mixture_covariance_includes_offsets_from_center():
    system, fixed_factor, kernel = draw_problem()
    marginal = MarginalSystem(system, fixed_factor)
    scans = [EvidenceScan(marginal, part, AMPLITUDES) for part in (kernel[:, :2], kernel)]
    weights = np.array([[0.1, 0.2, 0.1], [0.3, 0.05, 0.25]])
    center = np.linspace(0, 1, SIZE)
    expected = 0
    for (row, column), weight in np.ndenumerate(weights):
        kernel_factor = AMPLITUDES[column] * scans[row].kernel
        _, mean, covariance = compute_dense_posterior(system, fixed_factor, kernel_factor)
        expected += weight * (covariance + np.outer(mean - center, mean - center))
    assert_allclose(compute_mixture_covariance(scans, weights, center), expected, atol=1e-7)


def test_evidence_selects_generating_kernel_and_amplitude():
    system, fixed_factor, kernel = draw_problem()
    signal = system.R @ kernel[:, 0] * AMPLITUDES[2]
    marginal = MarginalSystem(LinearSystem(system.R, system.y + signal), fixed_factor)
    scans = [EvidenceScan(marginal, kernel[:, [column]], AMPLITUDES) for column in (1, 0, 2)]
    assert select_best_scan(scans) is scans[1]
    assert scans[1].best_index == 2


def test_triangular_system_keeps_least_squares_solution():
    (matrix, target), _, _ = draw_problem()
    R, y = LinearSystem.from_matrix(matrix, target)
    assert_allclose(np.linalg.solve(R, y), np.linalg.lstsq(matrix, target)[0])


def test_factorizations_drop_null_directions():
    _, factor, _ = draw_problem()
    matrix = factor @ factor.T
    root, pivots = compute_matrix_root(matrix)
    compressed = compress_factor(np.hstack([0.6 * factor, 0.8 * factor]))
    assert root.T.shape == compressed.shape == factor.shape
    assert_allclose(root.T @ root, matrix, atol=1e-12)
    assert_allclose(compressed @ compressed.T, matrix, atol=1e-12)
    assert not np.tril(root[:, pivots], -1).any()
