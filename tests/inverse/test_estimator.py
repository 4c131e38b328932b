"""`invert` on draws that have spurious local minima, on a wrong x and on skipped states."""

import re
import warnings
from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ermakov as ek
from benchmarks.invert_robustness import WRONG_X_GENERATORS
from benchmarks.well_draws import sample_draw, solve_reference
from ermakov.experiments.project2.wells import BENCHMARK_WELLS, GRID
from ermakov.inverse import estimator

pytestmark = pytest.mark.filterwarnings("error::ermakov.DoubtfulFitWarning")

MORSE = BENCHMARK_WELLS["morse"]
DRAW = MORSE.sample_data("low", 0)
REGRESSION_SEEDS = {
    "weakly bound state of a Gaussian well": 35,
    "side well at the end of the window": 38,
    "barrier at the end of the window": 68,
    "truncated finite well": 77,
    "lattice truncated at both ends": 108,
    "coarse grid": 177,
    "unoccupied well in a tail": 295,
    "single state in a lattice": 548,
    "plateau past the data": 637,
    "spurious level in the posterior mean": 689,
    "steep wall outside the window": 4,
    "false well inside a barrier": 304733,
    "false well in every fit": 403533,
    "SVD that does not converge": 603756,
    "extra node in a barrier that resembles a skipped state": 602473,
    "extra node in the tail of a weakly bound state": 603557,
}
RESTART_SEEDS = {
    "truncated double well": 700193,
    "exchanged tunneling pair": 704238,
    "relative depth of separate wells": 708378,
    "parity of a single state in two wells": 704823,
}


def test_reference_solver_matches_poschl_teller_levels():
    energies, _ = solve_reference(lambda x: -10 / np.cosh(x) ** 2, 3)
    assert_allclose(energies, [-8, -4.5, -2], atol=1e-3)


@pytest.mark.parametrize("seed", REGRESSION_SEEDS.values(), ids=REGRESSION_SEEDS)
def test_invert_fits_valid_draw(seed):
    draw = sample_draw(seed)
    fit = ek.invert(**draw.arguments)
    error = (fit.potential(draw.arguments["x"]) - draw.potential) / draw.level_spacing
    assert fit.chi2 < 1.3
    assert np.average(np.abs(error), weights=draw.mean_density) < 0.15
    assert_allclose(fit.energies, draw.arguments["energies"], 0, 0.05 * draw.level_spacing)


@pytest.mark.parametrize("seed", RESTART_SEEDS.values(), ids=RESTART_SEEDS)
def test_ensemble_restart_fits_draw_without_other_guesses(seed, monkeypatch):
    generate_guesses = estimator._generate_initial_guesses
    monkeypatch.setattr(
        estimator, "_generate_initial_guesses", lambda *args: islice(generate_guesses(*args), 1)
    )
    monkeypatch.setattr(estimator, "REFINEMENT_FACTORS", (1,))
    assert ek.invert(**sample_draw(seed).arguments).chi2 < 1.3


def test_invert_accepts_time_stamp_with_spacing_of_true_x():
    """A time stamp that is x plus an offset, to within 1%, is a valid position."""
    draw = sample_draw(600003)
    x = draw.arguments["x"]
    time_stamps = WRONG_X_GENERATORS["time stamp"](x, draw.arguments["densities"])
    assert_allclose(np.diff(time_stamps), np.diff(x), rtol=0.01)
    fit = ek.invert(**draw.arguments | {"x": time_stamps})
    error = (fit.potential(time_stamps) - draw.potential) / draw.level_spacing
    assert np.average(np.abs(error), weights=draw.mean_density) < 0.05


@pytest.mark.parametrize("name", WRONG_X_GENERATORS)
@pytest.mark.parametrize("well_name", ["harmonic", "morse", "double-well"])
def test_invert_rejects_wrong_x_before_fitting(name, well_name, monkeypatch):
    monkeypatch.setattr(estimator, "_fit_from_guess", lambda *_: pytest.fail("a fit was started"))
    draw = BENCHMARK_WELLS[well_name].sample_data("low", 0)
    x = WRONG_X_GENERATORS[name](draw.x, draw.densities)
    cause = "x is not the position" if name == "density column" else "row index or a time stamp"
    with pytest.raises(ValueError, match=cause):
        ek.invert(x, draw.densities, draw.energies)


def test_invert_rejects_truncated_density_as_x():
    draw = MORSE.sample_data("low", 0, np.linspace(-2.5, 0.5, 200))
    with pytest.raises(ValueError, match="sorting the rows by x makes the density"):
        ek.invert(draw.densities[1], draw.densities, draw.energies)


@pytest.mark.parametrize("factor", [1e-3, 1.25, 10])
def test_scale_error_reports_factor_of_x(factor):
    with pytest.raises(ValueError, match="as if x were") as error:
        ek.invert(*DRAW._replace(x=factor * GRID))
    reported_factor = float(re.search(r"as if x were (\S+)", str(error.value))[1])
    assert reported_factor == pytest.approx(factor, rel=0.05)


def test_invert_accepts_scan_out_and_back():
    x = np.concatenate([GRID[::2], GRID[::-2]])
    draw = MORSE.sample_data("low", 0, x)
    fit = ek.invert(*draw._replace(x=x + 5))
    assert MORSE.compute_error(fit.potential(GRID + 5)) < 0.05


@pytest.mark.parametrize("well_name", ["morse", "double-well"])
@pytest.mark.parametrize("seed", range(4))
def test_invert_rejects_skipped_state(well_name, seed):
    draw = BENCHMARK_WELLS[well_name].sample_data("low", seed)
    with pytest.raises(ValueError, match="no potential was found"):
        ek.invert(GRID, draw.densities[::2], draw.energies[::2])


@pytest.mark.parametrize("seed", [101443, 102193, 206733])
def test_invert_fits_single_state_with_dip_between_two_wells(seed):
    draw = sample_draw(seed)
    fit = ek.invert(**draw.arguments)
    lower, upper = fit.band(draw.arguments["x"])
    is_covered = (lower <= draw.potential) & (draw.potential <= upper)
    assert fit.chi2 < 1.3
    assert np.average(is_covered, weights=draw.mean_density) > 0.9


def test_invert_fits_low_density_that_continues_into_another_well():
    with warnings.catch_warnings(action="ignore", category=ek.DoubtfulFitWarning):
        assert ek.invert(**sample_draw(404018).arguments).chi2 < 1.3


def test_invert_rejects_single_excited_state():
    with pytest.raises(ValueError, match="no potential was found"):
        ek.invert(GRID, DRAW.densities[1:2], DRAW.energies[1:2])
