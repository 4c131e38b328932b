"""The panel rules are exact for polynomials of the stated degree."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ermakov.numerics import gauss_legendre
from ermakov.numerics.gauss_legendre import NODE_COUNT, NODE_FRACTIONS

DEGREES = np.arange(NODE_COUNT)[:, None]
MONOMIALS = NODE_FRACTIONS**DEGREES  # a row of nodal values for each degree
FRACTIONS = np.array([0, 1e-12, 0.3, 1])


@pytest.mark.parametrize("degree", [0, 1, 16, 2 * NODE_COUNT - 1])
def test_composite_quadrature_is_exact(degree):
    edges = np.array([0, 0.5, 2])
    nodes = gauss_legendre.compute_nodes(edges[:-1], edges[1:])
    integral = np.diff(edges) @ nodes**degree @ gauss_legendre.WEIGHTS
    assert integral == pytest.approx(2 ** (degree + 1) / (degree + 1), rel=1e-13)


def test_integration_matrices_are_exact():
    s = np.append(NODE_FRACTIONS, 1)
    single = s ** (DEGREES + 1) / (DEGREES + 1)
    double = s * single / (DEGREES + 2)
    assert_allclose(MONOMIALS @ gauss_legendre.SINGLE_INTEGRAL, single, atol=1e-14)
    assert_allclose(MONOMIALS @ gauss_legendre.DOUBLE_INTEGRAL, double, atol=1e-14)


def test_interpolation_is_exact():
    weights = gauss_legendre.compute_interpolation_weights(FRACTIONS)
    assert_allclose(MONOMIALS @ weights.T, FRACTIONS**DEGREES, atol=1e-13)


def test_chebyshev_values_convert_to_gauss_values():
    nodes = gauss_legendre.compute_chebyshev_nodes(np.array([0.0, 1.0]))
    assert_allclose(nodes**DEGREES @ gauss_legendre.FROM_CHEBYSHEV_NODES, MONOMIALS, atol=1e-13)


def test_average_weights_are_exact_down_to_zero_fraction():
    single_weights, double_weights = gauss_legendre.compute_average_weights(FRACTIONS)
    expected = FRACTIONS**DEGREES / (DEGREES + 1)
    assert_allclose(MONOMIALS @ single_weights.T, expected, atol=1e-13)
    assert_allclose(MONOMIALS @ double_weights.T, expected / (DEGREES + 2), atol=1e-13)


def test_interior_times_exclude_endpoints():
    times = gauss_legendre.compute_interior_times(1.0, 2.0, np.array([0, 0.5, 1]))
    assert_array_equal(times, [np.nextafter(1, 2), 1.5, np.nextafter(2, 1)])


def test_find_panel_assigns_edges_to_right_panel():
    indices = gauss_legendre.find_panel(np.array([0, 1, 3]), np.array([-1, 0, 0.5, 1, 3, 4]))
    assert_array_equal(indices, [0, 0, 0, 1, 1, 1])
