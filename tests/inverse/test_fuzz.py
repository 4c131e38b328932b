"""Densities with an outlier give a finite potential or an `InputError`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ermakov as ek
from ermakov.inverse.datafile import read_densities
from ermakov.inverse.forward import SplineModel
from ermakov.inverse.initial_guesses import solve_weak_form
from ermakov.inverse.measurement import validate_measurement
from ermakov.inverse.observations import prepare_observations
from tests.fuzzing import call_or_reject

POINT_COUNT = 40
GRID = np.linspace(-4, 4, POINT_COUNT)
GROUND_DENSITY = np.exp(-(GRID**2))
FACTORS = [0, -1, 1e3, 1e-310, 1e100, 1e300]


@settings(max_examples=15)
@given(
    column=st.integers(0, 2),
    rows=st.integers(0, POINT_COUNT - 1) | st.just(slice(None)),
    factor=st.sampled_from(FACTORS),
)
def test_scaled_cell_or_column_gives_fit_or_input_error(tmp_path_factory, column, rows, factor):
    table = np.column_stack([GRID, GROUND_DENSITY, GRID**2 * GROUND_DENSITY])
    table[rows, column] *= factor
    path = tmp_path_factory.mktemp("densities") / "densities.csv"
    np.savetxt(path, table)
    fit = call_or_reject(lambda: ek.invert(*read_densities(path), energies=[0.5, 1.5]))
    assert fit is None or np.isfinite(fit.potential(fit.as_dict()["x"])).all()


@pytest.mark.parametrize(("outlier", "message"), [(-1949, "-1949 lies far"), (-9.9e37, "unevenly")])
def test_outlier_in_x_is_reported(outlier, message):
    with pytest.raises(ek.InputError, match=message):
        ek.invert([*GRID[:15], outlier, *GRID[16:]], GROUND_DENSITY, 0.5)


def test_initial_guess_is_finite_across_wide_gap_in_x():
    x = np.append(GRID - 24, GRID + 24)
    density = np.exp(-((abs(x) - 24) ** 2))
    observations = prepare_observations(validate_measurement(x, density, 0.5, None, None, 1, 1))
    assert np.isfinite(
        solve_weak_form(SplineModel(60, observations.x), observations, width=0.05)
    ).all()
