"""The estimate of the noise of a density."""

import numpy as np
from numpy.testing import assert_allclose

from ermakov.inverse.noise import estimate_noise


def test_estimate_noise_matches_poisson_std():
    x = np.linspace(-3, 3, 4000)
    rng = np.random.default_rng(0)
    mean = 50 + 1000 * np.exp(-(x**2))
    assert_allclose(estimate_noise(x, rng.poisson(mean), mean, order=4), np.sqrt(mean), rtol=0.2)
