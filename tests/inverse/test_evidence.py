"""The evidence scans of the priors on the spline coefficients."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis.strategies import integers
from numpy.testing import assert_allclose

from ermakov.inverse.evidence import AMPLITUDES, PriorScan, scan_priors
from ermakov.inverse.priors import create_difference_prior, create_smooth_priors
from ermakov.numerics.least_squares import LinearSystem

SIZE = 12


def sample_system(seed):
    rng = np.random.default_rng(seed)
    return LinearSystem(rng.normal(size=(SIZE, SIZE)), rng.normal(size=SIZE))


@given(seed=integers(0, 99), order=integers(1, 3))
def test_prior_scan_matches_dense_posterior(seed, order):
    R, y = system = sample_system(seed)
    prior = create_difference_prior(SIZE, order)
    scan = PriorScan(system, prior)
    index = 14
    C = prior.trend @ prior.trend.T + AMPLITUDES[index] ** 2 * prior.kernel @ prior.kernel.T
    S = R @ C @ R.T + np.eye(SIZE)
    gain = C @ R.T @ np.linalg.inv(S)
    covariance = (scan.directions * scan.variances[index]) @ scan.directions.T
    assert_allclose(scan.means[index], gain @ y, atol=1e-6)
    assert_allclose(covariance, C - gain @ R @ C, atol=1e-4)
    expected = -(y @ np.linalg.solve(S, y) + np.linalg.slogdet(S)[1]) / 2
    assert scan.log_evidence[index] == pytest.approx(expected)


def test_scans_with_shared_trends_match_separate_scans():
    system = sample_system(0)
    for scan in scan_priors(system, (1, 2, 3, 4), (1, 2), create_smooth_priors(SIZE)):
        assert_allclose(scan.log_evidence, PriorScan(system, scan.prior).log_evidence)
