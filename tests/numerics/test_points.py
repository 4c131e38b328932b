"""Point sets, and Hermite series summed on them, against direct summation."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ermakov.numerics import points
from ermakov.numerics.hermite import tabulate_hermite
from ermakov.numerics.points import PointSet, sum_hermite_series

LEVEL_COUNT = 5
AMPLITUDES = np.random.default_rng(0).normal(size=(LEVEL_COUNT, 2 * LEVEL_COUNT)).view(complex)
SCATTERED_POINTS = np.random.default_rng(1).normal(size=(9, 2))
GRID_POINTS = np.array(list(product([1, -1, 0.5], [0.2, -2, 0, 3])))[1:]  # unsorted and incomplete


@pytest.mark.parametrize(("x", "is_grid"), [(GRID_POINTS, True), (SCATTERED_POINTS, False)])
@pytest.mark.parametrize("workspace_size", [1, points.WORKSPACE_SIZE])
def test_sheared_series_matches_direct_sum(x, is_grid, workspace_size, monkeypatch):
    monkeypatch.setattr(points, "WORKSPACE_SIZE", workspace_size)
    point_set = PointSet(x)
    assert point_set.is_grid == is_grid
    first, second = point_set.axes
    actual = point_set.gather_rows(sum_hermite_series(AMPLITUDES, [first, second + first / 2]))
    first_table = tabulate_hermite(x[:, 0], LEVEL_COUNT)
    second_table = tabulate_hermite(x[:, 1] + x[:, 0] / 2, LEVEL_COUNT)
    expected = np.einsum("jk,jp,kp->p", AMPLITUDES, first_table, second_table)
    assert_allclose(actual, expected, atol=1e-14)


def test_squared_series_is_integrated_over_omitted_coordinate():
    eta = np.array([-1, 0.3, 2])
    y, spacing = np.linspace(-10, 10, 101, retstep=True)
    values = tabulate_hermite(eta, LEVEL_COUNT).T @ AMPLITUDES @ tabulate_hermite(y, LEVEL_COUNT)
    expected = spacing * np.sum(abs(values) ** 2, axis=1)
    assert_allclose(sum_hermite_series(AMPLITUDES, [eta], squared=True), expected, rtol=1e-12)
