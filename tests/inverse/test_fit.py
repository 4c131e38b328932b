"""The accuracy, the input validation and the command of `invert`, and its result `Fit`."""

import json
import pickle
import warnings
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis.strategies import floats
from numpy.testing import assert_allclose, assert_array_equal
from scipy import constants

import ermakov as ek
from ermakov.experiments.project2.wells import (
    BENCHMARK_WELLS,
    GRID,
    NEAR_SQUARE_WELL,
    Well,
    generate_random_wells,
)
from tests.support import ROOT, run_python

pytestmark = pytest.mark.filterwarnings("error::ermakov.DoubtfulFitWarning")

HARMONIC = BENCHMARK_WELLS["harmonic"]
MORSE = BENCHMARK_WELLS["morse"]
DRAW = MORSE.sample_data("low", 0)


def score_draws(well, noise, draw_count):
    """Return the median error and the mean coverage."""
    fits = [ek.invert(*well.sample_data(noise, seed)) for seed in range(draw_count)]
    errors = [well.compute_error(fit.potential(GRID)) for fit in fits]
    return np.median(errors), np.mean([well.compute_coverage(*fit.band(GRID)) for fit in fits])


def replace_entry(array, index, value):
    array = array.copy()
    array[index] = value
    return array


def assert_recovers(well, fit, max_error):
    assert well.compute_error(fit.potential(GRID)) < max_error
    assert well.compute_coverage(*fit.band(GRID)) > 0.75


@pytest.mark.parametrize("well", BENCHMARK_WELLS.values(), ids=BENCHMARK_WELLS)
@pytest.mark.parametrize(("noise", "max_error"), [("original", 0.075), ("low", 0.035)])
def test_invert_meets_error_and_coverage_targets(well, noise, max_error):
    error, coverage = score_draws(well, noise, draw_count=25)
    assert error <= max_error
    assert coverage >= 0.93


@pytest.mark.parametrize("noise", ["original", "low"])
def test_band_covers_near_square_well(noise):
    assert score_draws(NEAR_SQUARE_WELL, noise, draw_count=12)[1] >= 0.9


def test_invert_recovers_random_wells():
    for seed, well in enumerate(islice(generate_random_wells(3), 36)):
        fit = ek.invert(*well.sample_data("low", seed))
        assert well.compute_coverage(*fit.band(GRID)) > 0.6, well.name
        assert well.compute_error(fit.potential(GRID)) < 0.3, well.name


@pytest.mark.parametrize(("barrier", "state_count"), [(4, 3), (16, 3), (8, 2), (8, 4)])
def test_invert_recovers_nearly_degenerate_levels(barrier, state_count):
    well = Well("deep", lambda x: barrier * (x**2 / 4 - 1) ** 2, state_count)
    assert_recovers(well, ek.invert(*well.sample_data("low", 1)), 0.05)


@pytest.mark.parametrize("state_count", [1, 2, 6, 10])
def test_invert_accepts_any_state_count(state_count):
    well = Well("stiff", lambda x: x**2 + 0.05 * x**4, state_count)
    fit = ek.invert(*well.sample_data("low", 0))
    assert_recovers(well, fit, 0.05)
    assert_allclose(fit.energies, well.energies, atol=0.04)


def sample_log_uniform(min_exponent, max_exponent):
    return floats(min_exponent, max_exponent).map(lambda exponent: 10.0**exponent)


@given(
    length=sample_log_uniform(-10, 3),
    mass=sample_log_uniform(-27, 3),
    hbar=sample_log_uniform(-34, 1),
    offset=floats(-50, 50),
)
def test_invert_is_invariant_to_units_order_and_normalization(length, mass, hbar, offset):
    energy = (hbar / length) ** 2 / mass
    counts = np.array([[1e4], [3], [1e-9]])
    x = length * (GRID + offset)
    fit = ek.invert(
        x[::-1],
        counts * DRAW.densities[:, ::-1],
        energy * (DRAW.energies - offset),
        counts[:, 0] * DRAW.density_noise,
        energy * DRAW.energy_noise,
        mass,
        hbar,
    )
    is_interior = abs(GRID) < 2
    assert_allclose(
        fit.potential(x)[is_interior] / energy + offset,
        ek.invert(*DRAW).potential(GRID)[is_interior],
        atol=1e-4,
    )


@pytest.mark.parametrize(
    "x",
    [
        np.random.default_rng(0).uniform(-5, 5, 250),
        np.linspace(-5, 5, 100_000),
        np.linspace(-11, 11, 500),
        np.linspace(-2.2, 2.2, 200),
        np.linspace(-5, 5, 50),
    ],
    ids=["uneven", "large", "wide", "truncated", "coarse"],
)
def test_invert_estimates_noise_on_other_grids(x):
    assert_recovers(MORSE, ek.invert(*MORSE.sample_data("low", 0, x)[:3]), 0.08)


@pytest.mark.parametrize(
    ("add_noise", "max_error"),
    [
        (lambda rho, rng: rho, 0.003),
        (lambda rho, rng: rng.poisson(1000 * rho), 0.05),
        (lambda rho, rng: rho * rng.normal(1, 0.03, rho.shape), 0.03),
        (lambda rho, rng: np.maximum(rng.normal(rho, 0.02), 0), 0.12),
    ],
    ids=["none", "counting", "gain", "clipped"],
)
def test_invert_accepts_other_noise_models(add_noise, max_error):
    densities = add_noise(MORSE.evaluate_densities(), np.random.default_rng(0))
    assert_recovers(MORSE, ek.invert(GRID, densities, MORSE.energies), max_error)


def test_band_widens_where_densities_vanish():
    """This well is a parabola on the support of the states, and constant outside it."""
    well = Well("capped", lambda x: np.minimum(x**2 / 2, 9))
    fit = ek.invert(*well.sample_data("low", 0))
    x = np.array([-30, -5, -1, 0, 1, 5, 30])
    lower, upper = fit.band(x)
    assert fit.determined(x).tolist() == [False, False, True, True, True, False, False]
    assert ((lower < well.potential(x)) & (well.potential(x) < upper))[[1, 5]].all()
    assert np.isfinite([lower, upper]).all()


@pytest.mark.parametrize(
    ("well", "x"),
    [
        (
            Well("dimple", lambda x: 0.1 * x**2 - 8 * np.exp(-(x**2) / 0.02)),
            np.linspace(-9, 9, 800),
        ),
        (HARMONIC, np.linspace(0, 5, 128)),
        (HARMONIC, np.linspace(-1.5, 1.5, 200)),
        (MORSE, np.linspace(-1, 5, 128)),
    ],
    ids=["narrow dimple", "half of the well", "middle of the well", "one wall not measured"],
)
def test_error_is_within_five_standard_deviations(well, x):
    fit = ek.invert(*well.sample_data("low", 1, x))
    assert (abs(fit.potential(x) - well.potential(x)) < 5 * fit.uncertainty(x)).all()


def test_invert_accepts_square_root_of_counts_as_noise():
    counts = np.random.default_rng(0).poisson(2000 * MORSE.evaluate_densities())
    assert_recovers(MORSE, ek.invert(GRID, counts, MORSE.energies, np.sqrt(counts)), 0.05)


def test_warning_locates_outlier():
    with pytest.warns(ek.DoubtfulFitWarning, match=r"state 1 is missed near x = 0\.[45]"):
        ek.invert(*DRAW._replace(densities=replace_entry(DRAW.densities, (1, 140), 0.65)))


def test_understated_noise_warns_and_widens_band():
    with pytest.warns(ek.DoubtfulFitWarning, match="χ²"):
        fit = ek.invert(*DRAW._replace(density_noise=DRAW.density_noise / 3))
    assert fit.chi2 == pytest.approx(9, rel=0.15)
    assert_recovers(MORSE, fit, 0.05)


def test_invert_warns_for_small_mass_error():
    with pytest.warns(ek.DoubtfulFitWarning, match="energy"):
        ek.invert(*DRAW, mass=1.1)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"densities": DRAW.densities.T}, "transpose"),
        ({"energies": [1, 2]}, "3 densities but 2 energies"),
        ({"x": GRID[:, None]}, "x must be one-dimensional"),
        ({"x": replace_entry(GRID, 9, GRID[4])}, r"x\[4\] and x\[9\]"),
        ({"densities": replace_entry(DRAW.densities, (1, 7), np.nan)}, r"densities\[1, 7\] is nan"),
        ({"densities": DRAW.densities + 0j}, "real"),
        ({"energies": ["a", "b", "c"]}, "energies must be an array of numbers"),
        ({"densities": replace_entry(DRAW.densities, 2, 0)}, "state 2 is nowhere positive"),
        ({"density_noise": 0}, "density_noise must be positive"),
        ({"density_noise": [1, 2]}, "density_noise must be one number"),
        ({"density_noise": 50}, "does not rise above its noise"),
        ({"density_noise": 1e300}, r"density_noise reaches 1e\+300 for state 0"),
        ({"mass": -1}, "mass must be positive"),
        ({"method": "splines"}, "spline, net"),
        ({"x": GRID[:9], "densities": DRAW.densities[:, :9]}, "16 to"),
        ({"energies": DRAW.energies[::-1]}, "energies must ascend"),
        ({"densities": DRAW.densities[::-1]}, "no potential was found"),
        ({"mass": 3}, "no potential was found"),
        ({"mass": 1e30}, "not in the same units"),
        ({"hbar": 1e-200}, "not in the same units"),
        ({"densities": replace_entry(DRAW.densities, (1, 0), -999)}, "outlier -999 at x = -5"),
        ({"hbar": 1e30}, "no potential was found"),
    ],
)
def test_invert_reports_cause_of_invalid_input(changes, cause):
    with pytest.raises(ValueError, match=cause):
        ek.invert(**DRAW._asdict() | changes)


def test_invert_does_not_modify_arguments():
    draw = MORSE.sample_data("low", 0)
    ek.invert(*draw)
    assert all(map(np.array_equal, draw, MORSE.sample_data("low", 0), strict=True))


def test_network_method_recovers_harmonic_well():
    draw = HARMONIC.sample_data("original", 0)
    with warnings.catch_warnings(action="ignore", category=ek.DoubtfulFitWarning):
        fit = ek.invert(2 * GRID, draw.densities, draw.energies / 4 - 7, method="net")
    assert HARMONIC.compute_error(4 * (fit.potential(2 * GRID) + 7)) < 0.15
    assert HARMONIC.compute_coverage(*(4 * (np.array(fit.band(2 * GRID)) + 7))) > 0.9


def test_invert_command_writes_files_and_requires_overwrite(tmp_path):
    example = ROOT / "examples" / "double_well.csv"
    energies = ("-2.448", "-1.933", "-1134e-3")
    command = ("-m", "ermakov", "invert", example, "--energies", *energies, "--out", tmp_path)
    result = json.loads(run_python(*command, "--json").stdout)
    x = np.array(result["x"])
    V = np.array(result["potential"])
    assert BENCHMARK_WELLS["double-well"].compute_error(V + 3, x) < 0.02
    assert (np.array(result["lower"]) < V).all()
    assert_allclose(np.loadtxt(tmp_path / "potential.csv", delimiter=",", skiprows=1)[:, 1], V)
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")

    repeated = run_python(*command)
    assert (repeated.returncode, repeated.stderr.count("\n")) == (1, 1)
    assert "--overwrite" in repeated.stderr
    assert "reduced χ²" in run_python(*command, "--overwrite").stdout


def test_importing_invert_does_not_load_torch():
    code = (
        "import sys, ermakov as ek, ermakov.cli.main, pod; ek.invert; print('torch' in sys.modules)"
    )
    assert run_python("-c", code).stdout.strip() == "False"


def test_invert_requires_hbar_with_si_mass():
    mass = 1.44e-25
    length_unit = 1e-6
    energy_unit = (constants.hbar / length_unit) ** 2 / mass
    arguments = (length_unit * GRID, DRAW.densities, energy_unit * DRAW.energies)
    with pytest.raises(ValueError, match=r"mass=1\.44e-25 needs hbar"):
        ek.invert(*arguments, mass=mass)
    fit = ek.invert(*arguments, mass=mass, hbar=constants.hbar)
    assert MORSE.compute_error(fit.potential(length_unit * GRID) / energy_unit) < 0.05


@pytest.mark.parametrize("seed", [1.7, "1", None])
def test_invert_rejects_non_integer_seed(seed):
    with pytest.raises(ValueError, match=f"seed must be an integer of at least 0; got {seed!r}"):
        ek.invert(*DRAW, seed=seed)


@pytest.mark.parametrize("method", ["spline", "net"])
def test_invert_rejects_negative_seed(method):
    with pytest.raises(ek.InputError, match="seed must be an integer of at least 0; got -1"):
        ek.invert(*DRAW, method=method, seed=-1)


def test_fit_shares_no_array_with_caller():
    arguments = [np.array(value) for value in (*DRAW, 1.0, 1.0)]
    fit = ek.invert(*arguments)
    expected = (fit.as_dict(), repr(fit))
    for array in (*arguments, fit.x, fit.energies):
        array *= 2
    fit.doubts.append("added by the caller")
    assert (fit.as_dict(), repr(fit)) == expected


def test_fit_survives_pickle():
    fit = ek.invert(*DRAW)
    restored = pickle.loads(pickle.dumps(fit))
    assert restored.as_dict() == fit.as_dict()
    assert_array_equal(restored.band([-20, 0.123]), fit.band([-20, 0.123]))
