"""The baseline solvers are correct, and the comparisons with them run and report true errors."""

from functools import partial

import numpy as np
import pytest

import ermakov as ek
from benchmarks import comparison, coupled_speed, frame_gain, load_speed, solver_speed
from benchmarks.comparison import ConfiguredSolver, TunableBaseline, compare_solvers


@pytest.fixture(autouse=True)
def _time_each_solver_once(monkeypatch):
    monkeypatch.setattr(comparison, "ROUND_COUNT", 1)
    monkeypatch.setattr(comparison, "TUNING_REPEAT_COUNT", 1)
    monkeypatch.setattr(load_speed, "REPEAT_COUNT", 1)


def assert_target_error_reached(result, entry_count):
    assert len(result.entries) == entry_count
    assert all(entry.error <= result.target_error for entry in result.entries), result


def compare_constant_solvers(offsets):
    """Compare solvers of the reference value 1, where the baseline errs by one of `offsets`."""
    solvers = {"exact": ConfiguredSolver("", partial(np.ones, 1))}
    baseline = TunableBaseline(lambda offset: partial(np.full, 1, 1 + offset), {"offset": offsets})
    return compare_solvers("constant", 0.2, np.ones(1), solvers, {"inexact": baseline})


def test_comparison_selects_settings_that_reach_target_error():
    entries = compare_constant_solvers([0.5, 0.125, 0.25]).entries
    actual = [(entry.solver_name, entry.settings, entry.error) for entry in entries]
    assert actual == [("exact", "", 0), ("inexact", "offset 0.125", 0.125)]


def test_comparison_raises_if_no_settings_reach_target_error():
    with pytest.raises(ValueError, match=r"inexact does not reach target_error=0\.2 on 'constant'"):
        compare_constant_solvers([0.5])


@pytest.mark.parametrize(
    ("create_case", "solver_name", "settings"),
    [
        (solver_speed.create_driven_case, "split-step", {"points": 160, "longest_step": 0.03}),
        (solver_speed.create_expansion_case, "split-step", {"points": 2048, "longest_step": 0.143}),
        (solver_speed.create_breathing_case, "Fourier collocation", {"tolerance": 1e-7}),
    ],
    ids=["driven", "expansion", "breathing"],
)
def test_baseline_reaches_target_error_at_archived_settings(create_case, solver_name, settings):
    case = create_case()
    baseline = case.baselines[solver_name]
    first_settings = {name: values[0] for name, values in baseline.candidates.items()}
    solve_baseline = baseline.create_solver(**first_settings | settings)
    for create_problem in (case.create_from_formulas, case.create_from_functions):
        expected = ek.solve(create_problem())(case.task.x, case.task.t)
        assert comparison.measure_error(solve_baseline, expected) < case.target_error


def test_scalar_comparison_reaches_target_error():
    case = solver_speed.create_breathing_case()
    result = solver_speed.compare_case(case._replace(baselines={}))
    assert_target_error_reached(result, entry_count=3)


def test_scaling_case_is_finite_and_reports_its_allocation():
    quantity, size, call = next(solver_speed.iterate_scaling_cases())
    values = call()
    assert values.shape == (41, 201)
    assert np.isfinite(values).all()
    assert solver_speed.measure_scaling(quantity, size, call).megabytes > values.nbytes / 1e6


def test_planar_comparison_reaches_target_error():
    x = np.linspace(-4, 4, 9)
    t = np.linspace(0, 0.1, 3)
    omega2 = [[1.2, "0.3*cos(t)"], ["0.3*cos(t)", 0.9]]
    create_problem = partial(
        ek.Schrodinger, omega2=omega2, center=[0.2, 0], initial=ek.Eigenstate(0), T=t[-1]
    )
    grid = {"points": [32], "spacing": [0.44]}
    result = coupled_speed.compare_on_grid("plane", create_problem, x, t, grid, step_counts=[2])
    assert_target_error_reached(result, entry_count=5)


def test_ion_chain_comparison_reaches_target_error():
    assert_target_error_reached(coupled_speed.compare_ion_chain(3), entry_count=3)


def test_matrix_solver_matches_scalar_solver():
    assert_target_error_reached(coupled_speed.compare_scalar_with_matrix(), entry_count=3)


def test_fixed_steps_in_frame_and_lab_match_free_expansion():
    ground_state = ek.Eigenstate(0, omega2=1)
    problem = ek.Schrodinger(omega2=1e-4, initial=ground_state, T=frame_gain.END_TIME)
    expected = ek.solve(problem)(frame_gain.OUTPUT_POSITIONS, problem.T)
    for in_frame, settings in ((True, "32 points, 3 steps"), (False, "2,560 points, 6 steps")):
        candidates = frame_gain.iterate_candidates(problem, in_frame)
        calls = [candidate.call for candidate in candidates if candidate.settings == settings]
        error = min(comparison.measure_error(call, expected) for call in calls)
        assert error < frame_gain.TARGET_ERROR


def test_load_benchmark_reports_size_of_saved_solution(tmp_path):
    cases = {case[0]: case for case in load_speed.iterate_cases()}
    name, problem, method = cases["ψ by a network"]
    path = tmp_path / "solution.safetensors"
    assert load_speed.time_case(name, problem, method, path).megabytes == path.stat().st_size / 1e6
    assert ek.load(path).method == method
