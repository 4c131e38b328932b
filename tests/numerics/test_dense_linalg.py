"""Dense factorizations give the same results on arrays and on CPU tensors."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from ermakov.core.backend import to_numpy
from ermakov.numerics import dense_linalg

J = np.random.default_rng(0).normal(size=(8, 4))
RHS = np.arange(4.0)

pytestmark = pytest.mark.parametrize("convert", [np.array, torch.tensor], ids=["numpy", "torch"])


def test_damped_normal_equations_match_dense_solve(convert):
    matrix = dense_linalg.add_identity(dense_linalg.compute_gram_matrix(convert(J)), 0.5)
    actual = dense_linalg.factorize_cholesky(matrix, lower=True)(convert(RHS))
    assert_allclose(to_numpy(actual), np.linalg.solve(J.T @ J + 0.5 * np.eye(4), RHS))


def test_cholesky_reads_only_upper_triangle_by_default(convert):
    actual = dense_linalg.factorize_cholesky(convert(np.triu(J.T @ J)))(convert(RHS))
    assert_allclose(to_numpy(actual), np.linalg.solve(J.T @ J, RHS))


def test_cholesky_raises_linalg_error_for_indefinite_matrix(convert):
    with pytest.raises(np.linalg.LinAlgError):
        dense_linalg.factorize_cholesky(convert(np.diag([1.0, -1.0])))


def test_add_identity_does_not_modify_argument(convert):
    matrix = convert(np.eye(2))
    dense_linalg.add_identity(matrix, 1.0)
    assert_array_equal(to_numpy(matrix), np.eye(2))


def test_qr_solves_least_squares_with_complex_target(convert):
    target = np.exp(1j * np.arange(8.0))[:, None]
    Q, R = dense_linalg.factorize_qr(convert(J))
    actual = dense_linalg.solve_triangular_system(R, convert(to_numpy(Q).T @ target))
    assert_allclose(to_numpy(actual), np.linalg.lstsq(J, target)[0])
