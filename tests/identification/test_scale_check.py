"""The test of the scale of v in `identify`."""

import re

import numpy as np
import pytest
from scipy.stats import kstest

import ermakov as ek
from benchmarks.identify_scale import CASES, FACTOR_PATTERN, collect_messages, measure_record
from benchmarks.trap_records import OTHER_RECORDS, TEST_TRAP, SyntheticRecord

pytestmark = pytest.mark.filterwarnings("error::ermakov.DoubtfulFitWarning")

RECORDS = {record.name: record for record in OTHER_RECORDS}
MODULATED = SyntheticRecord(
    "modulated", lambda t: 1 + 0.3 * np.sin(t), np.diag([1.5, 1]), np.linspace(0, 12, 121)
)


def draw_scaled_covariances(record, scales, seed=0, samples=2_000):
    return record.draw_covariances(samples, seed) * np.outer(scales, scales)


def assert_names_factors(message, expected):
    pairs = FACTOR_PATTERN.search(message)[1].strip(", ").split(", ")
    factors, stds = np.array([pair.split(" ± ") for pair in pairs], float).T
    assert np.all(np.abs(factors - expected) < 3 * stds)
    assert np.all(stds < 0.04 * np.abs(expected))
    assert re.search("p was given in place of v.*different units", message)


@pytest.mark.parametrize("samples", [2_000, None])
@pytest.mark.parametrize("scale", [1.2, 1.1, 0.9])
def test_wrong_velocity_scale_warns_with_factor_and_band_covers(scale, samples):
    with pytest.warns(ek.DoubtfulFitWarning, match="scale of v") as caught:
        fit = ek.identify(MODULATED.times, draw_scaled_covariances(MODULATED, [1, scale]), samples)
    assert_names_factors(str(caught[0].message), 1 / scale)
    assert abs(fit.velocity_correction - 1 / scale) < 3 * fit.velocity_correction_std
    assert MODULATED.compute_coverage(*fit.band(MODULATED.scoring_times)) > 0.9


@pytest.mark.parametrize("scale", [-1, 3, 1e-25])
def test_gross_velocity_scale_raises_with_factor(scale):
    with pytest.raises(ValueError, match="no closed harmonic trap") as caught:
        ek.identify(MODULATED.times, draw_scaled_covariances(MODULATED, [1, scale]), 2_000)
    assert_names_factors(str(caught.value), 1 / scale)
    assert ("wrong sign" in str(caught.value)) == (scale < 0)


def test_wrong_time_scale_is_reported_as_velocity_factor():
    message = collect_messages(1.1 * MODULATED.times, MODULATED.draw_covariances(2_000, 0), 2_000)
    assert_names_factors(message, 1 / 1.1)


@pytest.mark.parametrize(
    ("scales", "expected"), [([1, 1, 1, 1.05], [1, 1 / 1.05]), ([1.05, 1, 1, 1], [1.05, 1])]
)
def test_wrong_scale_on_one_axis_is_attributed_to_that_axis(scales, expected):
    message = collect_messages(TEST_TRAP.times, draw_scaled_covariances(TEST_TRAP, scales), 2_000)
    assert_names_factors(message, expected)


def test_coupled_axes_in_different_units_warn():
    with pytest.warns(ek.DoubtfulFitWarning, match=r"after the first by 0\.9[012].*differ in unit"):
        ek.identify(TEST_TRAP.times, draw_scaled_covariances(TEST_TRAP, [1, 1.1, 1, 1.1]), 2_000)


def test_small_scale_error_is_detected_in_noiseless_data():
    covariances = draw_scaled_covariances(MODULATED, [1, 1.005], samples=None)
    assert_names_factors(collect_messages(MODULATED.times, covariances, None), 1 / 1.005)


def test_p_values_of_correct_records_are_uniform():
    record = SyntheticRecord(
        "short", MODULATED.trap, MODULATED.initial_covariance, np.linspace(0, 6, 41)
    )
    fits = [
        ek.identify(record.times, record.draw_covariances(2_000, seed), 2_000) for seed in range(30)
    ]
    assert kstest([fit.diagnosis.scale_test.p_value for fit in fits], "uniform").pvalue > 0.01


def test_strong_drive_is_not_attributed_to_velocity_scale():
    record = RECORDS["Paul trap"]
    fit = ek.identify(record.times, record.draw_covariances(2_000, 0), 2_000)
    assert abs(fit.velocity_correction - 1) < 3 * fit.velocity_correction_std < 0.02


def test_stationary_state_reports_undetermined_scale():
    record = RECORDS["ground state"]
    fit = ek.identify(record.times, draw_scaled_covariances(record, [1, 1.1]), 2_000)
    assert fit.velocity_correction_std > 0.3 * fit.velocity_correction


@pytest.mark.parametrize("case", CASES[:3], ids=lambda case: case.name)
def test_benchmark_flags_only_wrong_scales(case):
    outcome = measure_record(case, seed=1, index=0)
    assert outcome.flagged == (outcome.factor_z_score is not None) == (case.factors != (1,))
