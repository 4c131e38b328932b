"""Fourier resampling and summation, against trigonometric polynomials."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ermakov.numerics.fourier import FourierSum, compute_wavenumbers, resample_periodic


def sample_modes(modes, count):
    angles = 2 * np.pi * np.arange(count) / count
    return sum(np.exp(1j * (mode * angles + 0.3)) for mode in modes)


@pytest.mark.parametrize(("old_count", "new_count"), [(8, 8), (8, 21), (7, 32), (32, 7), (21, 8)])
@pytest.mark.parametrize("convert", [np.real, np.asarray], ids=["real", "complex"])
def test_resampling_preserves_resolved_modes(old_count, new_count, convert):
    modes = [0, 1, -2, 3, -3]
    actual = resample_periodic(convert(sample_modes(modes, old_count)), new_count)
    assert_allclose(actual, convert(sample_modes(modes, new_count)), atol=1e-13, strict=True)


def test_downsampling_drops_unresolved_modes_without_aliasing():
    actual = resample_periodic(sample_modes([1, 4, -4, 9], 32), 8)
    assert_allclose(actual, sample_modes([1], 8), atol=1e-13)


def test_wavenumbers_give_spectral_derivative():
    x = 0.25 * np.arange(16)
    spectrum = 1j * compute_wavenumbers(16, 0.25) * np.fft.fft(np.sin(np.pi * x))
    assert_allclose(np.fft.ifft(spectrum), np.pi * np.cos(np.pi * x), atol=1e-13)


@pytest.mark.parametrize("count", [1, 2, 7, 64])
def test_fourier_sum_matches_direct_sum(count):
    rng = np.random.default_rng(0)
    coefficients = rng.normal(size=count) + 1j * rng.normal(size=count)
    angles = rng.uniform(-10, 10, (3, 20))
    expected = np.exp(-1j * angles[..., None] * (np.arange(count) - count // 2)) @ coefficients
    assert_allclose(FourierSum(coefficients)(angles), expected, rtol=0, atol=2e-12)


@pytest.mark.parametrize(("old_count", "new_count"), [(1, 4), (2, 4), (4, 1), (4, 2)])
def test_resampling_preserves_constant_on_one_or_two_points(old_count, new_count):
    assert_allclose(resample_periodic(np.full(old_count, 3.0), new_count), np.full(new_count, 3.0))
