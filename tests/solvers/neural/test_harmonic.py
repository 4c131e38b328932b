"""The network solver for a harmonic trap, against the grid solver and closed forms."""

import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.strategies import integers
from numpy.testing import assert_allclose, assert_array_equal

import ermakov as ek
from ermakov.cli.command import run_app
from ermakov.cli.main import app
from ermakov.experiments.extensions.job import compute_max_error
from ermakov.experiments.extensions.random_problems import create_random_problem
from ermakov.solvers.neural import error_estimate, growth, harmonic
from ermakov.solvers.options import SolverOptions
from tests.support import ROOT, run_python

X = np.linspace(-9, 9, 181)
TWO_PEAKS = "exp(-(x - 0.8)^2/0.18) + 2*exp(-(x + 0.8)^2/0.3)"
SUPERPOSITION = "exp(-x^2/2)*(0.2 + x^2)"


def create_density_problem():
    return ek.FokkerPlanck(D="1 + sin(5*t)/2", gamma=2, center="t", initial=TWO_PEAKS, T=1)


def create_wave_problem():
    def evaluate_initial_state(x):
        return 3 * np.exp(-((x - 1) ** 2) + 0.3j * x**2) + np.exp(-((x + 1) ** 2) + 1j * x)

    return ek.Schrodinger(
        omega2="1 + sin(3*t)/2",
        center="t/2",
        force=0.3,
        mass=2,
        hbar=1.5,
        initial=evaluate_initial_state,
        T=2,
    )


def solve_by_network(problem, **options):
    return ek.solve(problem, "net", progress=False, **options)


@pytest.fixture(
    scope="module", params=[create_density_problem, create_wave_problem], ids=["density", "wave"]
)
def solution(request):
    return solve_by_network(request.param())


def test_solution_agrees_with_grid_solver_within_its_estimate(solution):
    t = solution.problem.T * np.array([0, 0.001, 0.1, 0.5, 1])
    reference = ek.solve(solution.problem, "grid")
    expected = reference(X, t)
    errors = np.linalg.norm(solution(X, t) - expected, axis=1) / np.linalg.norm(expected, axis=1)
    assert errors.max() <= solution.error_estimate <= min(100 * errors.max(), 1.1e-8)
    for name, column in reference.columns(t).items():
        assert_allclose(solution.columns(t)[name], column, rtol=1e-6, atol=1e-6, err_msg=name)
    assert_allclose(solution.covariance(t), reference.covariance(t), atol=1e-6)


def test_solution_is_accurate_past_the_horizon_and_zero_in_the_far_tails(solution):
    assert compute_max_error(solution.problem, solution, 1, 10) <= solution.error_until(20) < 2e-8
    assert_array_equal(solution([-1e300, 1e6], 1), 0)


@settings(max_examples=6)
@given(integers(0, 10**6))
def test_estimate_brackets_the_error_at_each_network_size(index):
    problem = create_random_problem(seed=1, index=index)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(growth, "MAX_STAGE_COUNT", 1 + index % 3)
        solution = harmonic.solve_problem(problem, SolverOptions(seed=index))
    error = compute_max_error(problem, solution, 0, 1)
    assert error <= solution.error_estimate <= 100 * error


def test_ground_state_acquires_its_dynamical_phase():
    solution = solve_by_network(ek.Schrodinger(omega2=1, initial=ek.Eigenstate(0), T=np.pi))
    assert_allclose(solution(X, np.pi), -1j * np.pi**-0.25 * np.exp(-(X**2) / 2), atol=1e-8)
    assert_allclose(solution.populations(1, levels=2), [1, 0], atol=1e-8)


def test_solve_accepts_si_units_without_rescaling():
    problem = ek.FokkerPlanck(D=4.3e-13, gamma=100, initial=ek.Gaussian(1e-7, 4e-16), T=0.05)
    expected = 4.3e-15 + (4e-16 - 4.3e-15) * np.exp(-10)
    variance = solve_by_network(problem).covariance(0.05)[0, 0]
    assert variance == pytest.approx(expected, rel=1e-6, abs=0)


def test_transfer_solves_other_schedules_and_warns_for_another_initial_state():
    solution = solve_by_network(create_density_problem())
    other_problem = ek.FokkerPlanck(D="3*t", gamma=-0.5, initial=TWO_PEAKS, T=2)
    assert compute_max_error(other_problem, solution.transfer(other_problem), 0, 1) < 1e-8
    with pytest.warns(ek.AccuracyWarning, match="another initial state"):
        solution.transfer(ek.FokkerPlanck(D=1, initial="exp(-x^2)", T=1))


def test_transfer_rejects_anharmonic_problem():
    solution = solve_by_network(create_density_problem(), tolerance=0.1)
    with pytest.raises(ValueError, match="must have a harmonic trap; got one with drift"):
        solution.transfer(ek.FokkerPlanck(D=1, drift="-x^3", initial=TWO_PEAKS, T=1))


def test_immediate_timeout_warns_and_keeps_a_valid_estimate():
    problem = ek.Schrodinger(omega2=1, initial=f"{SUPERPOSITION}*cos(3*x)", T=30)
    with pytest.warns(ek.AccuracyWarning, match="raise max_seconds"):
        solution = solve_by_network(problem, max_seconds=1e-6)
    assert solution.error_estimate >= compute_max_error(problem, solution, 0, 1) > 1e-4


def test_no_step_starts_that_would_exceed_max_seconds(monkeypatch):
    """The clock is replaced by the total work of the completed steps."""
    step_costs = []
    iterate_networks = growth.iterate_networks

    def iterate_and_count(reduced, layout, device):
        for net in iterate_networks(reduced, layout, device):
            step_costs.append(layout.relative_cost)
            yield net

    monkeypatch.setattr(growth, "iterate_networks", iterate_and_count)
    monkeypatch.setattr(time, "perf_counter", lambda: sum(step_costs))
    with pytest.warns(ek.AccuracyWarning, match="training timed out"):
        solve_by_network(ek.Schrodinger(omega2=1, initial=ek.Eigenstate(60), T=1), max_seconds=1000)
    assert 200 < sum(step_costs) <= 1000


def test_keyboard_interrupt_returns_the_best_network(monkeypatch):
    profiles = []
    estimate_errors = error_estimate.estimate_errors

    def estimate_or_interrupt(*arguments):
        if len(profiles) == 5:
            raise KeyboardInterrupt
        profiles.append(estimate_errors(*arguments))
        return profiles[-1]

    monkeypatch.setattr(error_estimate, "estimate_errors", estimate_or_interrupt)
    with pytest.warns(ek.AccuracyWarning, match="interrupted"):
        solution = solve_by_network(create_density_problem())
    assert solution.errors.max_errors[-1] == min(profile.max_errors[-1] for profile in profiles)


def test_initial_state_beyond_the_largest_network_warns(monkeypatch):
    monkeypatch.setattr(growth, "MAX_MEGABYTES", 1)
    problem = ek.Schrodinger(omega2=1, initial=ek.Eigenstate(200), T=1)
    with pytest.warns(ek.AccuracyWarning, match="largest network"):
        assert solve_by_network(problem).error_estimate >= 1


def test_seed_determines_the_network_also_in_a_process_without_torch():
    global_random_state = np.random.get_state()[1].copy()  # noqa: NPY002
    problem = ek.Schrodinger(omega2=1, initial=SUPERPOSITION, T=1)
    values = [complex(solve_by_network(problem, seed=seed)(0.5, 1)) for seed in (7, 7, 0, 1, 2)]
    assert values[0] == values[1]
    assert len(set(values)) == 4
    assert_array_equal(np.random.get_state()[1], global_random_state)  # noqa: NPY002

    script = f"""import sys, ermakov as ek
problem = ek.Schrodinger(omega2=1, initial={SUPERPOSITION!r}, T=1)
print(complex(ek.solve(problem, "net", seed=7)(0.5, 1)), "torch" in sys.modules)"""
    result = run_python("-c", script)
    assert result.stdout == f"{values[0]} False\n"
    assert "units and" in result.stderr


def test_load_restores_the_weights_without_training(solution, tmp_path, monkeypatch):
    solution.save(tmp_path / "solution")
    monkeypatch.setattr(growth, "iterate_networks", None)
    loaded = ek.load(tmp_path / "solution")
    assert_array_equal(loaded(X, [0, 0.4, 1]), solution(X, [0, 0.4, 1]))
    assert loaded.method == "net"
    assert loaded.error_estimate == solution.error_estimate


def test_solve_command_passes_method_and_seed(tmp_path, capsys):
    problem_path = str(ROOT / "examples/breathing_trap.toml")
    run_app(app, ["solve", problem_path, "--method", "net", "--seed", "3", "--out", str(tmp_path)])
    assert "method 'net'" in capsys.readouterr().out
    assert ek.load(tmp_path / "solution.safetensors").training.seed == 3


@pytest.mark.parametrize(
    ("name", "value"), [("seed", -1), ("seed", 0.5), ("max_seconds", 0), ("max_seconds", np.nan)]
)
def test_solve_names_the_invalid_option(name, value):
    with pytest.raises(ValueError, match=name):
        solve_by_network(create_density_problem(), **{name: value})
