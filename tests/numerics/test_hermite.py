"""Hermite functions, against SciPy at low levels and their orthonormality at high levels."""

from math import factorial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import eval_hermite

from ermakov.numerics.hermite import (
    compute_support_radius,
    evaluate_hermite,
    iterate_hermite_blocks,
    tabulate_hermite,
)


@pytest.mark.parametrize("level", [0, 1, 15, 16, 17, 40])
def test_hermite_functions_match_scipy(level):
    xi = np.linspace(-10, 10, 24).reshape(4, 6)
    normalization = np.sqrt(2.0**level * factorial(level) * np.sqrt(np.pi))
    expected = eval_hermite(level, xi) * np.exp(-(xi**2) / 2) / normalization
    assert_allclose(evaluate_hermite(level, xi), expected, atol=1e-13)
    assert_allclose(tabulate_hermite(xi, level + 1)[level], expected, atol=1e-13)


def test_hermite_functions_are_orthonormal():
    radius = compute_support_radius(100)
    xi, spacing = np.linspace(-radius, radius, 501, retstep=True)
    table = tabulate_hermite(xi, 100)
    assert_allclose(spacing * table @ table.T, np.eye(100), atol=1e-13)


def test_high_level_is_normalized_where_ground_state_underflows():
    radius = compute_support_radius(2000)
    xi, spacing = np.linspace(-radius, radius, 4001, retstep=True)
    values = evaluate_hermite(2000, xi)
    assert spacing * values @ values == pytest.approx(1, abs=1e-11)
    assert abs(values[[0, -1]]).max() < 1e-16


def test_blocks_match_table_including_distant_points():
    xi = np.array([-1e100, -3, 0, 0.5, 8, 1e3])
    actual = np.full((37, len(xi)), np.nan)
    for levels, block, scale in iterate_hermite_blocks(xi, 37):
        actual[levels] = scale * block
    assert_allclose(actual, tabulate_hermite(xi, 37), atol=1e-14)
