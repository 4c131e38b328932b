"""The network solver for problems in matrix form, against the exact solver and closed forms."""

import numpy as np
import pytest

import ermakov as ek
from ermakov.experiments.extensions import coupled_cases, planar_ladder
from ermakov.solvers.neural.planar_slabs import PlanarSlabNetwork
from tests.packets import (
    compute_max_error,
    create_mesh,
    sample_gaussian_sum,
    sample_matrix_function,
    sample_vector_function,
)

AXIS = np.linspace(-7, 7, 36)
POINTS = create_mesh(AXIS, AXIS).reshape(-1, 2)
TWO_PEAKS = "exp(-(x - 1)^2 - y^2) + 0.5*exp(-(x + 0.8)^2 - (y - 0.5)^2)"


def solve_by_network(problem, tolerance=1e-3, **options):
    return ek.solve(problem, "net", tolerance=tolerance, progress=False, **options)


@pytest.fixture(scope="module")
def solution():
    """A wavefunction with two peaks in the coupled test trap."""
    return solve_by_network(coupled_cases.create_planar_problem(), max_seconds=300)


def test_wavefunction_is_within_its_estimate_before_and_after_the_horizon(solution):
    exact = ek.solve(solution.problem)
    t = np.linspace(0, 6, 14)
    assert compute_max_error(solution(POINTS, t), exact(POINTS, t)) < solution.error_estimate < 1e-3
    late_error = compute_max_error(solution(POINTS, [6.5]), exact(POINTS, [6.5]))
    assert late_error < solution.error_until(6.5)
    assert compute_max_error(solution.marginal(AXIS, t), exact.marginal(AXIS, t)) < 1e-3
    assert np.allclose(solution.observables(t), exact.observables(t), rtol=0, atol=1e-3)
    # The invariants are measured on the network, so they vary with its error.
    assert np.ptp(solution.invariants(t), axis=0).min() > 1e-9


def test_loaded_solution_has_the_same_values(solution, tmp_path):
    solution.save(tmp_path / "solution")
    loaded = ek.load(tmp_path / "solution")
    assert np.array_equal(loaded(POINTS, [0, 2, 6]), solution(POINTS, [0, 2, 6]))
    assert loaded.method == "net"
    assert loaded.error_estimate == solution.error_estimate


@pytest.mark.parametrize("dimension", [1, 2])
def test_density_matches_its_closed_form(dimension):
    rng = np.random.default_rng(dimension)
    initial_state = sample_gaussian_sum(rng, dimension, False)
    D = np.diag([0.4, 0][:dimension])
    gamma = sample_matrix_function(rng, dimension, 0.3, symmetric=False)
    center = sample_vector_function(rng, dimension)
    problem = ek.FokkerPlanck(D=D, gamma=gamma, center=center, initial=initial_state, T=2)
    solution = solve_by_network(problem)
    x = 2 * rng.normal(size=(400, dimension))
    t = np.array([0, 0.01, 0.7, 2])
    expected = initial_state.evolve_density(lambda _: D, gamma, center, x, t)
    assert compute_max_error(solution(x, t), expected) < solution.error_estimate < 1e-3
    assert np.allclose(solution.covariance(t), ek.solve(problem).covariance(t), atol=0.01)


def test_estimate_covers_a_pulse_between_the_time_nodes():
    D = "0.01 + 300*exp(-((t - 1.234)/0.0002)^2)"
    problem = ek.FokkerPlanck(D=D, gamma=np.diag([0.1, 0.2]), initial=TWO_PEAKS, T=3)
    solution = solve_by_network(problem, tolerance=0.05)
    t = [1.2, 1.234, 1.3, 3]
    error = compute_max_error(solution(POINTS, t), ek.solve(problem)(POINTS, t))
    assert error < solution.error_estimate


def test_each_embedding_variant_improves_on_the_previous_and_bounds_its_error():
    problem = coupled_cases.create_planar_problem()
    errors = []
    for variant in planar_ladder.PLANAR_VARIANTS:
        network = planar_ladder.train_network(problem, variant, levels=10, seed=100)
        errors.append(planar_ladder.compute_max_planar_error(problem, network))
        assert errors[-1] < network.get_model(problem.T).error
    assert errors[0] > 2 * errors[1] > 4 * errors[2]


def test_keyboard_interrupt_returns_the_last_complete_network(monkeypatch):
    fit_slab = PlanarSlabNetwork._fit_slab

    def fit_or_interrupt(network, *arguments):
        if network.level_count > 10:
            raise KeyboardInterrupt
        return fit_slab(network, *arguments)

    monkeypatch.setattr(PlanarSlabNetwork, "_fit_slab", fit_or_interrupt)
    with pytest.warns(ek.AccuracyWarning, match="interrupted"):
        assert solve_by_network(coupled_cases.create_planar_problem()).error_estimate < 0.05


def test_solve_rejects_three_dimensions():
    with pytest.raises(ValueError, match="up to 2 dimensions"):
        solve_by_network(coupled_cases.create_3d_problem())


def test_solve_rejects_mixed_initial_state():
    thermal_state = ek.Gaussian([0, 0], np.eye(4))
    with pytest.raises(ValueError, match="mixed state"):
        solve_by_network(coupled_cases.create_planar_problem(thermal_state))


def test_solve_raises_on_timeout_before_the_first_network():
    with pytest.raises(ValueError, match="training timed out"):
        solve_by_network(coupled_cases.create_planar_problem(), max_seconds=1e-4)
