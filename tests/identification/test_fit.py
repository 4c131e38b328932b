"""`identify` on records from the independent solver in benchmarks/trap_records.py."""

import json
import pickle
import shutil
from itertools import islice

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ermakov as ek
from benchmarks.identify_study import compare_with_baselines, score_record
from benchmarks.trap_records import (
    OTHER_RECORDS,
    SQUEEZED,
    TEST_TRAP,
    SyntheticRecord,
    generate_random_records,
)
from ermakov.cli.command import run_app
from ermakov.cli.main import app
from ermakov.experiments.extensions import coupled_cases
from ermakov.identification.fit import OUTPUT_FILENAMES
from tests.support import ROOT

pytestmark = pytest.mark.filterwarnings("error::ermakov.DoubtfulFitWarning")

EXAMPLE_PATH = ROOT / "examples" / "coupled_covariances.csv"
RECORDS = {record.name: record for record in OTHER_RECORDS}
T = TEST_TRAP.times
COVARIANCES = TEST_TRAP.draw_covariances(2_000, 0)


def evaluate_rotating_trap(t):
    rotation = np.array([[np.cos(0.6 * t), -np.sin(0.6 * t)], [np.sin(0.6 * t), np.cos(0.6 * t)]])
    return rotation @ np.diag([1, 3]) @ rotation.T


def scale_covariances(covariances, x, v):
    scale = np.repeat([x, v], covariances.shape[1] // 2)
    return covariances * np.outer(scale, scale)


def replace_entries(index, value):
    covariances = COVARIANCES.copy()
    covariances[index] = value
    return covariances


def assert_recovers(record, fit, tolerance):
    assert record.compute_error(fit.omega2(record.scoring_times)) < tolerance
    assert record.compute_coverage(*fit.band(record.scoring_times)) > 0.8  # a single draw varies


@pytest.fixture(scope="module")
def fit():
    return ek.identify(T, COVARIANCES, 2_000)


def test_records_match_closed_form_and_schrodinger_solver():
    record = RECORDS["constant"]
    c = np.cos(2 * record.times)
    s = np.sin(2 * record.times)
    assert_allclose(record.exact_covariances[:, 0, 0], c**2 + 0.2 * c * s + s**2 / 8, atol=1e-9)
    assert_allclose(
        TEST_TRAP.exact_covariances,
        ek.solve(coupled_cases.create_planar_problem()).covariance(T),
        atol=1e-6,
    )


@pytest.mark.parametrize(("samples", "error"), [(2_000, 0.08), (20_000, 0.03)])
def test_identify_recovers_test_trap_within_band(samples, error):
    comparison = compare_with_baselines(TEST_TRAP, samples, draw_count=3)
    score = comparison.score
    assert score.worst_error < error
    assert score.median_error < comparison.least_squares_error < comparison.pointwise_error
    assert score.coverage >= 0.9
    assert score.half_width < error  # an arbitrarily wide band would also cover
    assert not score.doubtful_count


@pytest.mark.parametrize(
    "record",
    [
        *map(RECORDS.get, ["1-D", "3-D", "ground state", "expulsive", "jump", "random times"]),
        SyntheticRecord(
            "rotating",
            evaluate_rotating_trap,
            np.diag([0.5, 0.29, 0.5, 0.87]),
            np.linspace(0, 15, 151),
        ),
        SyntheticRecord(
            "log times", lambda t: 1 + 3 / (1 + t**2), SQUEEZED, np.geomspace(0.01, 10, 80)
        ),
    ],
    ids=lambda record: record.name,
)
def test_identify_recovers_other_traps(record):
    score = score_record(record, 2_000, draw_count=1)
    assert score.worst_error < 0.08
    assert score.coverage >= 0.9
    assert not score.doubtful_count


def test_band_has_nominal_coverage_for_marginally_detectable_step():
    record = SyntheticRecord(
        "weak step", lambda t: 1 + 0.8 * (t > 1.2), SQUEEZED, np.linspace(0, 2, 25)
    )
    fits = [
        ek.identify(record.times, record.draw_covariances(2_000, seed), 2_000) for seed in range(10)
    ]
    assert (
        np.mean([record.compute_coverage(*fit.band(record.scoring_times)) for fit in fits]) >= 0.95
    )


def test_exact_covariances_give_four_digits():
    assert_recovers(TEST_TRAP, ek.identify(T, TEST_TRAP.exact_covariances), 1e-4)


def test_selected_prior_adapts_to_constant_and_driven_traps():
    steady = RECORDS["constant"]
    driven = RECORDS["fast drive"]
    assert_recovers(steady, ek.identify(T, steady.draw_covariances(2_000, 0), 2_000), 0.01)
    assert_recovers(driven, ek.identify(T, driven.draw_covariances(2_000, 0), 2_000), 0.08)


def test_fit_is_invariant_to_units_time_origin_and_order(fit):
    omega = 2 * np.pi * 2e6
    length = 1e-8
    order = np.random.default_rng(0).permutation(len(T))
    times = 1e-3 + T / omega
    covariances = scale_covariances(COVARIANCES, length, length * omega)[order]
    original = covariances.copy()
    si_fit = ek.identify(times[order], covariances, np.full(len(T), 2_000))
    assert_allclose(np.divide(si_fit.band(times), omega**2), fit.band(T), atol=1e-6)
    assert_array_equal(covariances, original)


def test_noise_is_estimated_without_samples(fit):
    estimated = ek.identify(T, COVARIANCES)
    assert (estimated.chi2, fit.chi2) == (None, pytest.approx(1, abs=0.15))
    assert np.mean(estimated.uncertainty(T) / fit.uncertainty(T)) == pytest.approx(1, abs=0.15)


def test_repeated_times_are_weighted_by_sample_count(fit):
    covariances = np.concatenate([COVARIANCES, TEST_TRAP.draw_covariances(50, 1)])
    combined = ek.identify(np.tile(T, 2), covariances, np.repeat([2_000, 50], len(T)))
    assert combined.chi2 == pytest.approx(1, abs=0.15)
    assert np.all(np.abs(combined.omega2(T) - fit.omega2(T)) < 2 * fit.uncertainty(T))


def test_band_covers_trap_for_heavy_tailed_state():
    samples = np.random.default_rng(0).laplace(size=(len(T), 4, 2_000))
    covariances = [
        np.cov(points) for points in np.linalg.cholesky(TEST_TRAP.exact_covariances) @ samples
    ]
    assert_recovers(TEST_TRAP, ek.identify(T, covariances, 2_000), 0.08)


def test_noise_at_random_times_passes_kinematic_test():
    # Nearly stationary, and in this draw X′ = M + Mᵀ is violated by 2σ in the longest window.
    record = next(islice(generate_random_records(50_000), 29, None))
    assert_recovers(
        record, ek.identify(record.times, record.draw_covariances(2_000, 50_001), 2_000), 0.08
    )


def test_output_shapes_and_infinite_band_outside_record(fit):
    assert fit.omega2(1).shape == fit.band(1)[0].shape == (2, 2)
    assert fit.omega2([1, 2, 3]).shape == fit.uncertainty([1, 2, 3]).shape == (3, 2, 2)
    assert_array_equal(fit.omega2(7), fit.omega2(6))
    assert np.isinf(fit.band([-0.1, 6.1])).all()
    assert np.abs(fit.covariances - TEST_TRAP.exact_covariances).max() < 0.05


@pytest.mark.parametrize(
    "covariances",
    [
        np.sqrt(COVARIANCES[:, 0, 0]),
        np.sqrt(COVARIANCES[:, [0, 1], [0, 1]]),
        COVARIANCES[:, :1, :1],
        COVARIANCES[:, :2, :2],
        COVARIANCES * np.eye(4),
        replace_entries(np.s_[:, 2:, 2:], np.nan),
    ],
    ids=["a width", "two widths", "1 × 1", "positions", "variances", "no velocities"],
)
def test_identify_rejects_position_widths(covariances):
    with pytest.raises(ValueError, match="widths alone cannot determine the trap"):
        ek.identify(T, covariances)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((T[1:], COVARIANCES), r"shape \(120, 2N, 2N\)"),
        ((T[:, None], COVARIANCES), "one dimension"),
        ((T[:4], COVARIANCES[:4]), "at least 5 distinct times"),
        ((T, COVARIANCES + 0j), "must be real"),
        ((T, replace_entries(20, np.nan)), r"t = 1 \(index 20\) is not finite"),
        ((T, replace_entries((20, 0, 1), 0)), "not symmetric"),
        ((T, replace_entries(20, 1)), "not positive definite"),
        ((T, np.tile(np.eye(14), (len(T), 1, 1))), "up to 6 axes"),
        ((np.arange(20_001), np.tile(np.eye(2), (20_001, 1, 1))), "up to 20,000 times"),
        ((T, COVARIANCES, 5), "samples must be at least"),
        ((T, COVARIANCES, [2_000, 2_000]), "one for each of 121 times"),
        ((T, scale_covariances(COVARIANCES, 1, 1e-25)), r"e\+2[45].*p was given in place of v"),
        ((1e6 * T, COVARIANCES), "different units"),
        ((T, COVARIANCES[:, [0, 2, 1, 3]][:, :, [0, 2, 1, 3]]), "interleaved"),
    ],
)
def test_identify_rejects_invalid_input_with_cause(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        ek.identify(*arguments)


@pytest.mark.parametrize(
    ("times", "covariances", "cause"),
    [
        (T, COVARIANCES * np.exp(-T / 10)[:, None, None], "shrinks.*damping"),
        (T, COVARIANCES[:, ::2, ::2], "an axis that was left out"),
        (T, replace_entries(40, 3 * COVARIANCES[40]), "t = 2 is missed"),
        (T[::24], COVARIANCES[::24], "too sparse"),
    ],
    ids=["damped", "one axis of two", "outlier", "sparse"],
)
def test_doubtful_fit_warns_and_returns_result(times, covariances, cause):
    with pytest.warns(ek.DoubtfulFitWarning, match=cause):
        assert "doubtful" in repr(ek.identify(times, covariances, 2_000))


def test_fit_is_unchanged_by_mutation_of_inputs_and_outputs():
    record = RECORDS["1-D"]
    inputs = record.times.copy(), record.draw_covariances(2_000, 0), np.full(121, 2_000.0)
    expected = ek.identify(*(array.copy() for array in inputs))
    fit = ek.identify(*inputs)
    for array in (*inputs, fit.times, fit.covariances):
        array *= 2
    fit.doubts.append("added by the caller")
    assert fit.as_dict() == expected.as_dict()
    assert_array_equal(fit.covariances, expected.covariances)
    assert_array_equal(fit.diagnosis.data.covariances, expected.diagnosis.data.covariances)


def test_fit_survives_pickle(fit):
    restored = pickle.loads(pickle.dumps(fit))
    assert restored.as_dict() == fit.as_dict()
    assert repr(restored) == repr(fit)


def test_warning_points_at_caller_and_plot_shows_first_doubt():
    damped = RECORDS["1-D"].draw_covariances(2_000, 0) * np.exp(-T / 10)[:, None, None]
    with pytest.warns(ek.DoubtfulFitWarning) as caught:
        fit = ek.identify(T, damped, 2_000)
    assert caught[0].filename == __file__
    assert fit.plot().get_suptitle().startswith(f"Doubtful fit: {fit.doubts[0][:30]}")


def test_command_fits_example_and_requires_overwrite_flag(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLE_PATH, "lab.csv")
    run_app(app, ["identify", "lab.csv"])
    output_directory = tmp_path / "runs" / "lab"
    assert {path.name for path in output_directory.iterdir()} == set(OUTPUT_FILENAMES)
    table = pd.read_csv(output_directory / "omega2.csv")
    expected = TEST_TRAP.evaluate_omega2(T)[:, 0, 1]
    assert np.mean((table.lower_12 < expected) & (expected < table.upper_12)) > 0.8
    assert_allclose(table.omega2_12, expected, atol=0.1)

    (output_directory / "trap.json").write_text("existing content")
    with pytest.raises(SystemExit, match="give --overwrite"):
        run_app(app, ["identify", "lab.csv", "--out", str(output_directory)])
    with pytest.raises(SystemExit, match="has a samples column"):
        run_app(app, ["identify", "lab.csv", "--samples", "9"])
    assert (output_directory / "trap.json").read_text() == "existing content"
    run_app(app, ["identify", "lab.csv", "--out", str(output_directory), "--overwrite"])
    assert json.loads((output_directory / "trap.json").read_text())["doubts"] == []


def test_identify_command_reads_output_of_solve(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pair.toml").write_text(
        'equation = "schrodinger"\nomega2 = [[1, "0.3*cos(t)"], ["0.3*cos(t)", 2]]\n'
        'mass = 2.5\ninitial = "exp(-(x - 1)^2 - y^2/2)"\nT = 3\n'
    )
    (tmp_path / "covariances.csv").write_text("existing content")
    with pytest.raises(SystemExit, match=r"covariances\.csv exists"):
        run_app(app, ["solve", "pair.toml", "--out", "."])
    run_app(app, ["solve", "pair.toml", "--times", "31", "--points", "11"])
    capsys.readouterr()
    run_app(app, ["identify", "runs/pair/covariances.csv", "--json"])
    result = json.loads(capsys.readouterr().out)
    expected = [[[1, c], [c, 2]] for c in 0.3 * np.cos(result["t"])]
    assert_allclose(result["omega2"], expected, atol=1e-4)
    assert [path.name for path in (tmp_path / "runs").iterdir()] == ["pair"]
