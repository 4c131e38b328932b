"""The bases in time: their derivatives, and the band structure that they promise."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ermakov.nn.heads import HarmonicBasis, PolynomialBasis, RelaxationBasis
from ermakov.numerics.banded_linalg import solve_banded_least_squares

HEADS = [
    HarmonicBasis(7, 2 * np.pi),
    HarmonicBasis(4, 3),
    RelaxationBasis(9, 40, 0.2),
    PolynomialBasis(6, 2),
]


def create_banded_problem(head):
    """Return S, T and the target of a random least-squares problem Σᵢ Sᵢ C Tᵢ ≈ target."""
    rng = np.random.default_rng(0)
    theta, weights = head.compute_nodes()
    b, b_theta = head(theta)
    unit = 1j if np.iscomplexobj(b) else 1
    S = rng.normal(size=(2, 12, 5))
    T = np.array([b, b_theta * unit]) * np.sqrt(weights)
    return S, T, rng.normal(size=(12, len(theta))).astype(b.dtype)


@pytest.mark.parametrize("head", HEADS, ids=repr)
def test_derivative_matches_finite_difference(head):
    theta = np.array([0.1, 0.9, 1.7])
    step = 1e-6
    expected = (head(theta + step)[0] - head(theta - step)[0]) / (2 * step)
    assert_allclose(head(theta)[1], expected, atol=1e-6)


@pytest.mark.parametrize("head", HEADS, ids=repr)
def test_banded_solution_matches_dense_solution(head):
    S, T, target = create_banded_problem(head)
    C, residual = solve_banded_least_squares(S, T, target, head.neighbor_count)
    matrix = sum(np.kron(s, t.T) for s, t in zip(S, T, strict=True))
    assert_allclose(C.ravel(), np.linalg.lstsq(matrix, target.ravel())[0], atol=1e-9)
    assert_allclose(residual.ravel(), matrix @ C.ravel() - target.ravel(), atol=1e-12)
