"""The derivatives of the forward model."""

import numpy as np
import pytest

import ermakov as ek
from ermakov.experiments.project2.wells import BENCHMARK_WELLS
from ermakov.inverse.forward import ForwardModel, SplineModel
from ermakov.inverse.measurement import validate_measurement
from ermakov.inverse.observations import prepare_observations
from ermakov.inverse.optimization import linearize_misfit


@pytest.mark.filterwarnings("error::ermakov.DoubtfulFitWarning")
def test_jacobian_matches_finite_difference_of_residuals():
    draw = BENCHMARK_WELLS["morse"].sample_data("low", 0)
    data = prepare_observations(validate_measurement(*draw, 1, 1))
    forward = ForwardModel(SplineModel(60, data.x), data, level_tolerance=1e-3)
    prediction = forward.predict(ek.invert(*draw).estimate.coefficients)
    step = 1e-3 * np.sin(forward.model.centers * 2)
    perturbed = forward.predict(prediction.coefficients + step, prediction.states)
    linear_change = linearize_misfit(forward, prediction).jacobian @ step
    expected = linear_change.reshape(prediction.residuals.shape)[:, : len(data.x) + 1]
    actual = (prediction.residuals - perturbed.residuals)[:, : len(data.x) + 1]
    assert np.linalg.norm(actual - expected) < 0.02 * np.linalg.norm(expected)
