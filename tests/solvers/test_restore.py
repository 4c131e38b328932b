"""`load` restores what the solver computed, and repeats none of its work."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors

import ermakov as ek
from ermakov.solutions.file_format import METADATA_KEY
from tests.problems.test_value_semantics import CASES, X, solve_case

VERSION_1 = Path(__file__).parents[1] / "data/v1/solutions"
EXPENSIVE_FUNCTIONS = [
    "problems.coefficients.schedule.Schedule.from_coefficients",
    "problems.coefficients.schedule.Schedule.add_probes",
    "problems.initial_states.sampled_state.sample_profile",
    "problems.initial_states.equilibrium.compute_stationary_state",
    "problems.initial_states.hermite_state.project_profile",
    "frames.quantum.propagate_across_panels",
    "frames.diffusive.propagate_across_panels",
    "frames.matrix_base.MatrixFrame._compute_flow",
    "solvers.exact.levels.LevelExpansion.from_problem",
    "solvers.grid.stepper.extrapolate_trials",
    "solvers.grid.porous.integrate_cells",
    "solvers.neural.error_estimate.estimate_errors",
    "solvers.neural.time_slabs.fit_output_layer",
    "solvers.neural.planar_slabs.PlanarSlabNetwork._fit_slab",
]


@pytest.mark.parametrize("name", CASES)
def test_load_repeats_no_step_of_the_solve(name, monkeypatch, tmp_path):
    solution = solve_case(name)
    solution.save(tmp_path / "solution")
    for function in EXPENSIVE_FUNCTIONS:
        # The frame of a stepped solution is not stored: it costs less than one step a panel.
        if (name, function) != ("potential in the frame", "frames.quantum.propagate_across_panels"):
            monkeypatch.setattr(f"ermakov.{function}", None)
    assert ek.load(tmp_path / "solution").error_estimate == solution.error_estimate


@pytest.mark.parametrize(
    "path", sorted(VERSION_1.glob("*.safetensors")), ids=lambda path: path.stem
)
def test_version_1_solution_is_saved_again_in_version_2(path, tmp_path):
    solution = ek.load(path)
    solution.save(tmp_path / "solution")
    with safetensors.safe_open(tmp_path / "solution", "np") as file:
        assert json.loads(file.metadata()[METADATA_KEY])["format_version"] == 2
    loaded = ek.load(tmp_path / "solution")
    assert repr(loaded) == repr(solution)
    np.testing.assert_array_equal(loaded.observables([0.3, 1]), solution.observables([0.3, 1]))


def test_version_1_function_is_solved_in_few_steps():
    """Its rounding noise once set 16,384 steps, which took four minutes."""
    assert len(ek.load(VERSION_1 / "auto-potential-function.safetensors").trajectory.times) < 100


def test_loaded_function_is_rejected_past_the_horizon(tmp_path):
    problem = ek.FokkerPlanck(D=1, drift=lambda x, t: -(x**3), initial=ek.Gaussian(0, 1), T=0.1)
    ek.solve(problem).save(tmp_path / "solution")
    with pytest.raises(ValueError, match="drift: a function is saved only up to T"):
        ek.load(tmp_path / "solution")(X, 0.2)


def test_loaded_function_gives_no_level_outside_its_saved_range(tmp_path):
    problem = ek.Schrodinger(
        omega2=0.01, potential=lambda x, t: 1e-6 * x**2, initial=ek.Gaussian(0, 1), T=0.1
    )
    solution = ek.solve(problem)
    solution.save(tmp_path / "solution")
    assert solution.populations(0.1, 200).sum() == pytest.approx(1)
    with pytest.raises(ValueError, match="now known only from x = "):
        ek.load(tmp_path / "solution").populations(0.1, 200)


def test_loaded_finite_well_keeps_its_highest_level(tmp_path):
    problem = ek.Schrodinger(
        omega2=0,
        potential=lambda x, t: -10 * np.exp(-(x**2) / 8),
        initial=ek.Eigenstate(0, omega2=1),
        T=1,
    )
    solution = ek.solve(problem)
    solution.save(tmp_path / "solution")
    populations = ek.load(tmp_path / "solution").populations(1)
    assert np.isfinite(populations).all()
    np.testing.assert_allclose(populations, solution.populations(1), atol=1e-9)


def test_inaccurate_solution_warns_when_it_is_loaded(tmp_path):
    with pytest.warns(ek.AccuracyWarning):
        ek.solve(ek.FokkerPlanck(D=1, initial="abs(x) < 1", T=1)).save(tmp_path / "solution")
    with pytest.warns(ek.AccuracyWarning, match="has an edge"):
        ek.load(tmp_path / "solution")
