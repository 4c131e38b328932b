"""Solutions that are read from a trajectory, by an integrator or by networks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ermakov as ek
import run_beyond
from tests.solvers.grid.comparison import compute_max_error

X = np.linspace(-12, 12, 481)


@pytest.mark.parametrize(
    ("potential", "tolerance"),
    [("0.1*x^4*(1 + t)", 0), (lambda x, t: np.cos(x - t) + 0.1 * x**4, 1e-7)],
    ids=["formula", "function"],
)
def test_loaded_solution_keeps_its_values_and_can_be_plotted(potential, tolerance, tmp_path):
    initial = ek.Equilibrium(center=1, g=0)
    problem = ek.Schrodinger(omega2=1, potential=potential, g="1 + t", initial=initial, T=1)
    solution = ek.solve(problem)
    solution.save(tmp_path / "solution")
    loaded = ek.load(tmp_path / "solution")
    assert_allclose(loaded(X, [0.3, 1]), solution(X, [0.3, 1]), rtol=0, atol=tolerance)
    assert_allclose(loaded.observables([0, 1]), solution.observables([0, 1]), atol=1e-6)
    assert_array_equal(loaded.error_estimate, solution.error_estimate)
    loaded.animate(tmp_path / "animation.gif", frames=2)
    assert len(loaded.plot().axes) >= 5


@pytest.mark.parametrize("name", ["condensate", "tilted-well", "porous"])
def test_network_trajectory_is_within_estimate_and_can_be_saved(name, tmp_path):
    task = run_beyond.TIME_SLAB_PROBLEMS[name]
    arguments = task.coefficients | task.constants | {"initial": task.initial, "T": task.T / 8}
    problem = type(task)(**arguments, **({"drift": task.field} if task.field else {}))
    tolerance = 5e-2 if name == "porous" else 1e-3
    t = problem.T * np.array([0, 0.3, 1, 1.2])
    network = ek.solve(problem, "net", tolerance=tolerance, progress=False)
    reference = ek.solve(problem)
    error = compute_max_error(network(X, t[:3]), reference(X, t[:3]))
    assert error <= network.error_estimate <= tolerance
    assert_allclose(network.observables(t), reference.observables(t), atol=tolerance)
    network.save(tmp_path / "solution")
    assert_array_equal(ek.load(tmp_path / "solution")(X, t[:3]), network(X, t[:3]))


@pytest.mark.filterwarnings("ignore::ermakov.AccuracyWarning")
def test_network_error_estimate_includes_thin_barrier():
    barrier = "5*exp(-(x - 0.3)^2/0.0002)"
    problem = ek.FokkerPlanck(D=1, gamma=1, drift=barrier, initial=ek.Gaussian(0, 1), T=0.5)
    network = ek.solve(problem, "net", tolerance=1e-2, progress=False)
    reference = ek.solve(problem, tolerance=1e-4)
    assert compute_max_error(network(X, 0.5), reference(X, 0.5)) <= network.error_estimate
