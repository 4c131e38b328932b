"""Banded least squares on arrays and CPU tensors, against a dense solve."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from ermakov.core.backend import to_numpy
from ermakov.numerics import banded_linalg
from ermakov.numerics.banded_linalg import solve_banded_least_squares

ROW_COUNT = 7  # of each temporal factor


def draw_problem(neighbor_count, dtype):
    """Return S, T and a target. Rows of T overlap only up to `neighbor_count` rows apart."""
    rng = np.random.default_rng(0)

    def draw_array(*shape):
        values = rng.normal(size=shape)
        return values + 1j * rng.normal(size=shape) if dtype is complex else values

    time_count = 2 * (ROW_COUNT + neighbor_count)
    offsets = np.arange(time_count) // 2 - np.arange(ROW_COUNT)[:, None]
    T = draw_array(2, ROW_COUNT, time_count) * ((offsets >= 0) & (offsets <= neighbor_count))
    return rng.normal(size=(2, 9, 4)), T, draw_array(9, time_count)


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy], ids=["numpy", "torch"])
@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("neighbor_count", [0, 2, ROW_COUNT - 1])
def test_single_pass_matches_dense_least_squares(convert, dtype, neighbor_count, monkeypatch):
    monkeypatch.setattr(banded_linalg, "BLOCK_SIZE", 8)
    monkeypatch.setattr(banded_linalg, "PASS_COUNT", 1)  # refinement could hide a wrong factor
    S, T, target = draw_problem(neighbor_count, dtype)
    C, residual = solve_banded_least_squares(*map(convert, (S, T, target)), neighbor_count)
    matrix = np.kron(S[0], T[0].T) + np.kron(S[1], T[1].T)
    expected = np.linalg.lstsq(matrix, target.ravel())[0]
    assert_allclose(to_numpy(C).ravel(), expected, atol=1e-11)
    assert_allclose(to_numpy(residual).ravel(), matrix @ expected - target.ravel(), atol=1e-11)


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy], ids=["numpy", "torch"])
def test_zero_column_raises_linalg_error(convert):
    S, T, target = draw_problem(1, float)
    S[..., 0] = 0
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        solve_banded_least_squares(*map(convert, (S, T, target)), 1)
